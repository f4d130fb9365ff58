"""The metadata that makes an ONNX file a crabsight model. docs/model-file.md describes the format."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.classes import ObjectClass
from crabsight.core.detections import CLEAR_SHARE, ON_A_BODY, point_names_of
from crabsight.core.errors import CrabsightError, refuse_newer
from crabsight.core.i18n import joined, tr

FORMAT_VERSION = 4
MAX_DETECTIONS = 1000  # in one photo
METADATA_KEY = "crabsight"
# Each holds a further ONNX graph of a cascade, in base64.
READER, ALIGNER, VERIFIER = "crabsight.roi_network", "crabsight.aligner", "crabsight.verifier"
BUNDLED_FOLDER = Path(__file__).parent.parent / "bundled"
SHIPPED_RUNS = {"bundled": BUNDLED_FOLDER, "spsd": BUNDLED_FOLDER / "spsd"}  # which can be trained further
SHIPPED_MODELS = {"general": BUNDLED_FOLDER / "general.onnx"} | {
    name: run / "model.onnx" for name, run in SHIPPED_RUNS.items()
}

Precision = Literal["float32", "bfloat16", "int8"]


@dataclass(frozen=True)
class RoiRefinement:
    """The second look: a square crop about each part, or in a cascade about each proposed body."""

    size: int = 96  # side of the crop as the network sees it, in pixels
    context: float = 1.55  # side of the crop, in long sides of the object
    # The rest are a cascade's, whose crops go to a network of their own.
    strides: tuple[int, ...] | None = None  # of that network
    max_parts: int = 1  # of one class on one body
    fixed_side: float | None = None  # of every crop, in long sides of the photo, where size tells classes apart
    views: int = 1  # turns and flips of each crop that are averaged, up to 8; only for a model that learnt them all
    supersampling: int = 1  # as in `PreprocessConfig`


@dataclass(frozen=True)
class Tiling:
    """A photo of small objects is cut into overlapping squares of the input size."""

    photo_size: int  # long side to which the photo is scaled first
    margin: int  # pixels along a tile's inner edges that only give context


@dataclass(frozen=True)
class PreprocessConfig:
    """How a photo is shown to the network."""

    input_size: int  # long side of what the network sees: the whole photo, or a tile
    decode_size: int  # long side at which a photo still holds all the detail that the model uses
    strides: tuple[int, ...]  # cell size of each plane of outputs
    roi: RoiRefinement | None = None
    square: bool = False  # always padded to a square, for a network whose statistics depend on the padding
    tiling: Tiling | None = None
    glance_size: int | None = None  # long side of a smaller view that is tried first
    size_step: int = 16  # a view's sides are multiples of this
    supersampling: int = 1  # against aliasing, a view's pixel averages up to this many samples along each side
    alignment: RoiRefinement | None = None  # in a cascade: an upright crop of each tail, which is measured again
    verification: RoiRefinement | None = None  # in a cascade: a wide crop of each doubtful body, for a second opinion

    @property
    def is_cascade(self) -> bool:
        """Whether one network proposes bodies, and another reads each from its crop."""
        return bool(self.roi and self.roi.strides)

    @property
    def crop_networks(self) -> dict[str, RoiRefinement]:
        """The networks after the first, in order: the metadata key of each one's graph, and the crop that it sees."""
        crops = {READER: self.roi, ALIGNER: self.alignment, VERIFIER: self.verification} if self.is_cascade else {}
        return {key: roi for key, roi in crops.items() if roi}

    @property
    def photo_size(self) -> int:
        """The long side of a photo at the scale at which the network sees it."""
        return self.tiling.photo_size if self.tiling else self.input_size

    def describe(self) -> str:
        steps = [tr("{size} px", size=self.photo_size)]
        if self.tiling:
            steps.append(tr("in tiles of {size}", size=self.input_size))
        if self.glance_size:
            steps.append(tr("unless a glance at {size} px will do", size=self.glance_size))
        steps.append(tr("levels at strides {strides}", strides=", ".join(map(str, sorted(set(self.strides))))))
        if self.roi:
            what = tr("body") if self.is_cascade else tr("part")
            steps.append(tr("then a {size} px crop of each {what}", size=self.roi.size, what=what))
        if self.alignment:
            steps.append(tr("and one of {size} px of its tail", size=self.alignment.size))
        return joined(steps)


@dataclass(frozen=True)
class PostprocessConfig:
    """How a network's outputs become detections. A model file holds all of it, so an upgrade changes no answer.

    Files of formats 1 and 2 hold none of it, and mean these defaults. So never change one: set it when training.
    """

    nms_iou: float = 0.55
    voting_reach: float = 0.6  # a cell whose box's edges are this far from the leader's in all, in sides, has no vote
    clear_share: float = CLEAR_SHARE  # a body whose class has less of the vote is uncertain
    max_detections: int = MAX_DETECTIONS
    max_cells: int = 10_000  # that enter NMS
    faint_score: float = 0.05  # fainter cells only fill the far end of a precision-recall curve,
    max_faint_cells: int = 500  # and enter NMS only up to this total
    min_roi_score: float = 0.1  # a weaker proposal gets no crop
    roi_centre: float = 0.3  # the cells of a crop that may lead lie this near its middle, in sides of the proposal
    roi_nms_iou: float = 0.4
    roi_class_weight: float = 0.8  # times a part's score: its crop's weight against the whole view on a body's class
    roi_full_vote: float = 0.25  # a crop whose body scores add up to less has that much less weight
    roi_coverage: float = ON_A_BODY  # a part's crop votes on the bodies that cover this share of the part
    reread_iou: float = 0.7  # in a cascade, a body that overlaps its proposal by less is cropped and read again
    max_proposals: int = 400
    # A cascade's score is a power mean of the crop's and the proposal's. Near 0 both must be sure, and at 2 either.
    score_power: float = 0.1
    proposal_weight: float = 0.2
    # A body that scores between these is verified.
    verified_from: float = 0.2
    verified_to: float = 0.7
    verification_gain: float = 1.5  # times the verifier's chance of a crab: the share of the way to 1 that it rises
    veto_chance: float = 1e-3  # below this it falls instead, by `veto` for each factor of ten
    veto: float = 0.08
    # The aligner's shares of a tail's points and of its box. The reader has the rest.
    aligned_points_weight: float = 0.75
    aligned_box_weight: float = 0.65
    glance_min_score: float = 0.25  # weaker objects are not held against a glance
    # The least score, and side in its pixels, at which a glance is trusted. A part needs less: its crop follows.
    glance_part_score: float = 0.5
    glance_part_side: float = 12
    glance_score: float = 0.6
    glance_side: float = 24


# For a new cascade. At a score of 0.1 a plain photo gets ten crops, and at 0.25 small crabs get none. Proposals of a
# small crab scatter, so at the default IoU each would get two crops.
CASCADE_POSTPROCESS = PostprocessConfig(min_roi_score=0.18, nms_iou=0.3)


@dataclass(frozen=True)
class TaughtHead:
    """What `teach` adds to `general`: a linear classifier on an underside's features, for each pair of classes."""

    base_classes: tuple[ObjectClass, ...]  # those that the networks give
    weights: str  # (pairs, features + 1) float32 in base64: the logit of a pair's first class, with the bias last


@dataclass(frozen=True)
class ModelInfo:
    classes: tuple[ObjectClass, ...]
    preprocess: PreprocessConfig
    threshold: float = 0.5  # chosen on validation photos
    precision: Precision = "float32"
    trained_on: dict[str, Any] = field(default_factory=dict)
    postprocess: PostprocessConfig = field(default_factory=PostprocessConfig)
    taught: TaughtHead | None = None

    @property
    def class_names(self) -> list[str]:
        return [object_class.name for object_class in self.classes]

    @cached_property
    def point_names(self) -> tuple[str, ...]:
        """In the order of the network's offsets."""
        return point_names_of(self.classes)

    @property
    def part_names(self) -> list[str]:
        return [object_class.name for object_class in self.classes if object_class.role == "part"]

    @cached_property
    def slots(self) -> Array:
        """For each class, which of a cell's boxes is its own. Where a model takes crops, parts have a second box."""
        apart = [object_class.role == "part" and self.preprocess.roi is not None for object_class in self.classes]
        return np.unique(apart, return_inverse=True)[1]

    def to_json(self) -> str:
        stored = asdict(self)
        stored["preprocess"]["close_up"] = stored["preprocess"].pop("roi")
        stored["framing"] = stored.pop("preprocess")
        return json.dumps({"format_version": FORMAT_VERSION, **stored})

    @classmethod
    def from_json(cls, text: str | None, path: Path) -> ModelInfo:
        if text is None:
            raise CrabsightError(
                tr("{path}: not a crabsight model. Use the model.onnx that `crabsight train` wrote.", path=path)
            )
        try:
            stored = json.loads(text)
            refuse_newer(version := stored.pop("format_version"), FORMAT_VERSION, path)
            if version == 3:  # whose verification was an output of the first graph, with next to no weight
                stored["framing"]["verification"] = None
                del stored["postprocess"]["verification_weight"], stored["postprocess"]["verification_class_weight"]
            classes = _classes_from(stored.pop("classes"))
            if head := stored.get("taught"):
                stored["taught"] = TaughtHead(_classes_from(head["base_classes"]), head["weights"])
            framing = stored.pop("framing")
            roi, tiling, alignment, verification = (
                framing.pop(name, None) for name in ("close_up", "tiling", "alignment", "verification")
            )
            preprocess = PreprocessConfig(
                **framing | {"strides": tuple(framing["strides"])},
                roi=roi and _roi_from(roi),
                alignment=alignment and _roi_from(alignment),
                verification=verification and _roi_from(verification),
                tiling=tiling and Tiling(**tiling),
            )
            return cls(
                classes, preprocess, **stored | {"postprocess": PostprocessConfig(**stored.get("postprocess", {}))}
            )
        except ValueError, KeyError, TypeError, AttributeError:
            raise CrabsightError(
                tr("{path}: its metadata is damaged. Copy or export the model again.", path=path)
            ) from None


def _classes_from(stored: list[Any]) -> tuple[ObjectClass, ...]:
    return tuple(ObjectClass(**entry | {"points": tuple(entry["points"])}) for entry in stored)


def _roi_from(stored: dict[str, Any]) -> RoiRefinement:
    return replace(RoiRefinement(**stored), strides=tuple(stored.get("strides") or ()) or None)
