"""Choose input size and levels from the sizes of the labelled objects."""

from collections.abc import Sequence

import numpy as np

from crabsight.core.classes import ObjectClass
from crabsight.core.geometry import areas, sides
from crabsight.data.labels import LabelledPhoto
from crabsight.runtime.model_info import CloseUp, Framing
from crabsight.runtime.preprocess import round_up

_SMALLEST_INPUT, _LARGEST_INPUT = 192, 640
_PIXELS_TO_FIND = 20  # side that a small part needs when a close-up will measure it
_PIXELS_TO_MEASURE = 40  # side that a small object needs when the whole view is all there is
_SMALL_PERCENTILE, _LARGE_PERCENTILE = 10, 95


def choose_framing(
    photos: Sequence[LabelledPhoto], classes: Sequence[ObjectClass], input_size: int | None = None
) -> Framing:
    """The smallest input at which the smaller objects still have enough pixels, and the levels that fit it."""
    # In long sides of their photos.
    boxes = np.concatenate([photo.truth.boxes / max(photo.width, photo.height) for photo in photos])
    labels = np.concatenate([photo.truth.labels for photo in photos])
    sizes = np.sqrt(areas(boxes))
    is_part = np.isin(labels, [one.name for one in classes if one.role == "part"])
    native = round_up(float(np.median([max(photo.width, photo.height) for photo in photos])), 32)
    small_parts, small_others = (
        np.percentile(sizes[chosen], _SMALL_PERCENTILE) if chosen.any() else np.inf for chosen in (is_part, ~is_part)
    )
    if input_size is None:
        wanted = round_up(max(_PIXELS_TO_FIND / small_parts, _PIXELS_TO_MEASURE / small_others), 32)
        input_size = max(_SMALLEST_INPUT, min(wanted, native, _LARGEST_INPUT))

    too_small = min(small_parts / _PIXELS_TO_FIND, small_others / _PIXELS_TO_MEASURE) * input_size < 0.75
    too_large = np.percentile(sides(boxes).max(axis=1), _LARGE_PERCENTILE) * input_size > 160
    strides = (*[8] * bool(too_small), 16, *[32] * bool(too_large))

    close_up = CloseUp() if is_part.any() else None
    detail = close_up.size / close_up.context / small_parts if close_up else 0
    return Framing(input_size, round(max(1.5 * input_size, min(detail, native))), strides, close_up)
