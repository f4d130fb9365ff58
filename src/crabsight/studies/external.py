"""Detectors that were trained elsewhere, as YOLO ONNX files or as COCO results."""

import ast
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
import onnx

from crabsight.core.arrays import Array
from crabsight.core.detections import DetectionRecord, Detections
from crabsight.core.errors import CrabsightError, first_line, log
from crabsight.core.geometry import PADDING_GREY
from crabsight.core.photos import Photo
from crabsight.data.folder import read_text
from crabsight.data.formats.raw import MalformedError
from crabsight.evaluation.metrics import Evaluation
from crabsight.runtime.backends import OnnxRuntime
from crabsight.runtime.postprocess import nms
from crabsight.studies.folder import StudyFolder
from crabsight.studies.results import StudyResult, judge
from crabsight.studies.speed import frames_a_second

_NMS_IOU, _MOST_BOXES = 0.65, 300  # YOLOv7's, when it evaluates
_MOST_FINAL_ROWS = 1000  # an output with more rows than this has not been through NMS


def evaluate_external(path: Path, study: StudyFolder) -> StudyResult:
    if not path.is_file():
        raise CrabsightError(f"{path}: no such file. Give a YOLO model as ONNX, or COCO results as JSON.")
    return _judge_results(path, study) if path.suffix.lower() == ".json" else _judge_onnx(path, study)


class ExternalModel:
    """Takes RGB from 0 to 1 in a centred letterbox, as every YOLO since v5 does."""

    def __init__(self, path: Path, classes: Sequence[str]) -> None:
        self.path = path
        try:
            self.session = OnnxRuntime(path.read_bytes(), 0, cuda=False).session
            (self._input,) = self.session.get_inputs()
            batch, colours, height, width = self._input.shape
            names = self.session.get_modelmeta().custom_metadata_map.get("names")
            named = ast.literal_eval(names) if names else classes
            self.names = np.array([named[index] for index in range(len(named))], str)
        except Exception as error:  # ONNX Runtime has no base class for its errors
            raise CrabsightError(f"{path}: not a YOLO model in ONNX ({first_line(error)}). Export it again.") from None
        one_image = colours == 3 and (batch == 1 or not isinstance(batch, int))
        if not (
            one_image and self._input.type == "tensor(float)" and isinstance(height, int) and isinstance(width, int)
        ):
            raise CrabsightError(
                f"{path}: needs one float32 image of fixed size. Export it without half, dynamic or batch."
            )
        self.size = np.array([width, height])
        if not set(self.names) & set(classes):
            raise CrabsightError(
                f"{path}: knows none of the classes {', '.join(classes)}. Train it on the study's split."
            )

    def preprocess(self, photo: Photo) -> tuple[dict[str, Array], Array, Array]:
        """The input, and the (x, y) scale and shift from the full-size photo to it."""
        original = np.array([photo.width, photo.height])
        scaled = np.maximum(original * (self.size / original).min(), 1).round().astype(int)
        shift, view = (self.size - scaled) // 2, np.full((*self.size[::-1], 3), PADDING_GREY, np.uint8)
        view[shift[1] :, shift[0] :][: scaled[1], : scaled[0]] = cv2.resize(photo.pixels, scaled.tolist())
        return {self._input.name: view.transpose(2, 0, 1)[None] / np.float32(255)}, scaled / original, shift

    def predict(self, photo: Photo, min_score: float) -> Detections:
        inputs, scale, shift = self.preprocess(photo)
        boxes, scores, classes = self._decoded(self.session.run(None, inputs)[0], min_score)
        boxes = ((boxes - np.tile(shift, 2)) / np.tile(scale, 2)).clip(0, (photo.width, photo.height) * 2)
        return Detections.of(boxes, scores, self.names[classes])

    def _decoded(self, output: Array, min_score: float) -> tuple[Array, Array, Array]:
        count, shape = len(self.names), output.shape
        if output.ndim == 2 and shape[1] == 7:  # YOLOv7 with NMS in the graph: image, box, class, score
            output, shape = output[None, :, [1, 2, 3, 4, 6, 5]], (1, 0, 6)
        if len(shape) == 3 and shape[2] == 6 and shape[1] <= _MOST_FINAL_ROWS:  # YOLO26: box, score, class
            rows = output[0][output[0, :, 4] >= min_score]
            if (rows[:, 5] >= count).any():
                raise CrabsightError(
                    f"{self.path}: has more classes than the study and no names. Give its COCO results."
                )
            return rows[:, :4], rows[:, 4], rows[:, 5].astype(int)
        if len(shape) == 3 and shape[2] == 5 + count:  # YOLOR, v5 and v7: centre, size, objectness, classes
            rows = output[0]
            scores = rows[:, 4:5] * (rows[:, 5:] if count > 1 else 1)
        elif len(shape) == 3 and shape[1] == 4 + count:  # v8 and 11: centre, size, classes, with cells last
            rows = output[0].T
            scores = rows[:, 4:]
        else:
            raise CrabsightError(
                f"{self.path}: an output of shape {shape} is no YOLO layout for {count} classes. Export it with its "
                "boxes decoded, or give its COCO results instead."
            )
        at, classes = np.nonzero(scores >= min_score)
        boxes, scores = (
            np.hstack([rows[at, :2] - rows[at, 2:4] / 2, rows[at, :2] + rows[at, 2:4] / 2]),
            scores[at, classes],
        )
        apart = boxes + 4.0 * self.size.max() * classes[:, None]  # so that classes do not suppress one another
        kept = nms(apart.tolist(), scores.tolist(), 0, _NMS_IOU)[:_MOST_BOXES]
        return boxes[kept], scores[kept], classes[kept]


def _judge_onnx(path: Path, study: StudyFolder) -> StudyResult:
    model = ExternalModel(path, study.classes)
    side = 2 * int(model.size.max())
    result = judge(*(Evaluation.of(model.predict, part, side) for part in (study.photos.validation, study.test)))
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(path.read_bytes())).graph
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    shapes = {
        tensor.name: [side.dim_value or 1 for side in tensor.type.tensor_type.shape.dim] for tensor in graph.value_info
    }
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    parameters = sum(int(np.prod(weights.get(name, 0))) for node in convolutions for name in node.input[1:])
    adds = sum(
        np.prod(shapes.get(node.output[0], 0)) * np.prod(weights.get(node.input[1], [0, 0])[1:])
        for node in convolutions
    )
    blank = model.preprocess(Photo.of(np.zeros((8, 8, 3), np.uint8)))[0]
    result = replace(
        result, figures=result.figures | {"CPU FPS": frames_a_second([partial(model.session.run, None, blank)])}
    )
    return result.sized(parameters, float(2 * adds / 1e9))


def _judge_results(path: Path, study: StudyFolder) -> StudyResult:
    """Photos go by their ids in truth.json, or by their names."""
    photos, classes = study.held_out, dict(enumerate(study.classes, 1))
    known: dict[Any, list[int]] = defaultdict(list)
    for index, photo in enumerate(photos):
        for key in {index + 1, photo.name, PurePosixPath(photo.name).name, PurePosixPath(photo.name).stem}:
            known[key].append(index)
    rows: list[list[DetectionRecord]] = [[] for _ in photos]
    try:
        for entry in json.loads(read_text(path)):
            key, (x, y, width, height) = entry.get("file_name", entry["image_id"]), map(float, entry["bbox"])
            # Some tools write the photo 12.jpg as 12, which is also an id.
            if len({*known[key], *known[str(key)]}) != 1 or entry["category_id"] not in classes:
                raise MalformedError(f"no single photo {key!r} with a category {entry['category_id']!r}")
            rows[(known[key] or known[str(key)])[0]].append(
                DetectionRecord(
                    label=classes[entry["category_id"]], score=float(entry["score"]), box=[x, y, x + width, y + height]
                )
            )
    except (MalformedError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise CrabsightError(
            f"{path}: not COCO results for this study ({first_line(error)}). "
            f"Use the ids in {study.path / 'truth.json'}."
        ) from None
    found = [Detections.of_records(records) for records in rows]
    count = len(study.photos.validation)
    if not (validated := any(rows[:count])):
        log.warning(f"{path}: has no validation photos to choose a threshold on, so P, R and F1 count scores from 0.5.")
    validation = Evaluation(photos[:count], found[:count], 0.5) if validated else None
    return judge(validation, Evaluation(photos[count:], found[count:], 0.5))
