"""Choose input size, tiles and levels from the sizes of the labelled objects."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.classes import ObjectClass
from crabsight.core.geometry import areas, centres, sides
from crabsight.data.labels import LabelledPhoto
from crabsight.models import aligner
from crabsight.models.proposer import STRIDES as PROPOSER_STRIDES
from crabsight.runtime.model_info import PreprocessConfig, RoiRefinement, Tiling
from crabsight.runtime.preprocess import round_up

ALIGNMENT = RoiRefinement(aligner.SIZE, aligner.CONTEXT, supersampling=2)
_SMALLEST_INPUT, _LARGEST_INPUT = 192, 640
_TILE_ABOVE = 1.75  # largest inputs: a photo that needs fewer pixels than this makes do with one view
_PIXELS_TO_PROPOSE = 16  # side that a small body needs in a cascade
_PIXELS_TO_FIND = 20  # side that a small part needs when a crop will measure it
_PIXELS_TO_MEASURE = 40  # side that a small object needs when the whole view is all there is
_PIXELS_TO_TELL = 64  # side that a small body needs for its class to show, when no crop of a part tells it
_PIXELS_AT_STRIDE_16 = 24  # median side that a class needs, to do without a level at stride 8
_BODY_PIXELS, _CONTEXT = 90, 1.25  # a body's side in its crop, and the crop's in bodies
_WIDE_BODY_PIXELS, _WIDE_CONTEXT = 68, 2.6  # the same with the claws. At 1.7, most drawn juvenile males are unsure.
_SIZE_IS_A_CUE = 1.5  # a narrower range of zooms means that size matters, so crops must not hide it
_SMALL_PERCENTILE, _LARGE_PERCENTILE = 10, 95


def choose_preprocess(
    photos: Sequence[LabelledPhoto],
    classes: Sequence[ObjectClass],
    input_size: int | None = None,
    fixed_strides: tuple[int, ...] | None = None,
    body_roi: RoiRefinement | None = None,
) -> PreprocessConfig:
    """The smallest scale at which the smaller objects still have enough pixels, and the levels that fit it.

    A network with `fixed_strides` is a published one: it looks once, at a square. With `body_roi`, it is a cascade.
    """
    boxes, labels = _relative_boxes(photos)
    sizes, large = np.sqrt(areas(boxes)), np.percentile(sides(boxes).max(axis=1), _LARGE_PERCENTILE)
    is_part = np.isin(labels, [object_class.name for object_class in classes if object_class.role == "part"])
    native = round_up(float(np.median([max(photo.width, photo.height) for photo in photos])), 32)
    small_parts, small_others = (
        np.percentile(sizes[chosen], _SMALL_PERCENTILE) if chosen.any() else np.inf for chosen in (is_part, ~is_part)
    )
    roi = body_roi or (RoiRefinement() if is_part.any() and not fixed_strides else None)
    must_tell = not roi and sum(object_class.role == "body" for object_class in classes) > 1
    needed = max(
        (_PIXELS_TO_FIND if roi else _PIXELS_TO_MEASURE) / small_parts,
        (_PIXELS_TO_TELL if must_tell else _PIXELS_TO_MEASURE) / small_others,
    )
    if body_roi:
        needed = _PIXELS_TO_PROPOSE / small_others

    wanted = min(round_up(needed, 32), native)
    input_size = input_size or max(_SMALLEST_INPUT, min(wanted, _LARGEST_INPUT))
    # A cell at the middle of a large object must see all of it, and margins may take half of a tile.
    tiled = min(wanted, int((input_size // 4 - 16) / (0.6 * large)) // 32 * 32)
    worth_tiling = tiled > _TILE_ABOVE * max(input_size, _LARGEST_INPUT)
    tiling = Tiling(tiled, round_up(0.6 * large * tiled + 16)) if worth_tiling else None
    shown = tiling.photo_size if tiling else input_size
    levels = {8: shown < 0.75 * needed, 16: True, 32: large * shown > 160}
    strides = (
        PROPOSER_STRIDES
        if body_roi
        else fixed_strides or tuple(stride for stride, is_needed in levels.items() if is_needed)
    )
    detail = roi.size / roi.context / (small_others if body_roi else small_parts) if roi else 0
    decode_size = round(max(shown if tiling else 1.5 * shown, min(detail, native)))
    return PreprocessConfig(input_size, decode_size, strides, roi, bool(fixed_strides), tiling)


def has_tiny_class(photos: Sequence[LabelledPhoto], classes: Sequence[ObjectClass], photo_size: int) -> bool:
    """One that is too rare to set the input size, as platelets are among blood cells. Parts have their crops."""
    boxes, labels = _relative_boxes(photos)
    of_classes = (np.sqrt(areas(boxes[labels == known.name])) for known in classes if known.role != "part")
    return any(np.median(own) * photo_size < _PIXELS_AT_STRIDE_16 for own in of_classes if len(own))


def choose_body_roi(
    photos: Sequence[LabelledPhoto], classes: tuple[ObjectClass, ...], scales: Sequence[float], strides: tuple[int, ...]
) -> RoiRefinement | None:
    """A cascade's crop, or None unless each class is a body or a part that lies on one."""
    truths = [photo.truth_as(classes) for photo in photos if photo.objects]
    is_part = np.array([object_class.role == "part" for object_class in classes])
    parents = np.concatenate([truth.parent[is_part[truth.class_id]] for truth in truths])
    if not all(object_class.role for object_class in classes) or np.count_nonzero(parents < 0) > 0.1 * len(parents):
        return None
    reaches, sizes, max_parts = [], [], 1
    for photo, truth in zip((photo for photo in photos if photo.objects), truths, strict=True):
        owner = np.where(truth.parent < 0, np.arange(len(truth)), truth.parent)
        long_sides = sides(truth.boxes[owner]).max(axis=1)
        distances = np.linalg.norm(truth.points - centres(truth.boxes[owner])[:, None], axis=2)
        reaches += (np.nan_to_num(distances).max(axis=1) / long_sides)[~is_part[truth.class_id[owner]]].tolist()
        sizes += (long_sides / max(photo.width, photo.height)).tolist()
        max_parts = max([max_parts, *Counter((row.parent, row.class_id) for row in truth if row.parent >= 0).values()])
    # Precocity shows in the claws, and so may any class that has no part to be told by. Key points may lie further out.
    has_parts = bool(is_part.any())
    needs_claws = any(object_class.maturity for object_class in classes) or (not has_parts and len(classes) > 1)
    context = float(np.clip(2.2 * np.percentile(reaches, 98), _WIDE_CONTEXT if needs_claws else _CONTEXT, 4))
    body_pixels = _WIDE_BODY_PIXELS if needs_claws and not has_parts else _BODY_PIXELS
    size = min(round_up(body_pixels * context - 8), 224)
    fixed_side = context * max(sizes) if scales[1] < _SIZE_IS_A_CUE * scales[0] else None
    return RoiRefinement(size, round(context, 2), strides, max_parts, fixed_side)


def seen_sizes(photos: Sequence[LabelledPhoto], scales: tuple[float, float]) -> dict[str, list[float]]:
    """For each class, the least and greatest size that training shows, in long sides of a photo."""
    boxes, labels = _relative_boxes(photos)
    return {
        name: (np.percentile(np.sqrt(areas(boxes[labels == name])), [5, 95]) * scales).round(4).tolist()
        for name in sorted({*labels.tolist()})
    }


def _relative_boxes(photos: Sequence[LabelledPhoto]) -> tuple[Array, Array]:
    """Of all objects, in long sides of their photos, and their labels."""
    boxes = np.concatenate([photo.truth.boxes / max(photo.width, photo.height) for photo in photos])
    return boxes, np.concatenate([photo.truth.labels for photo in photos])
