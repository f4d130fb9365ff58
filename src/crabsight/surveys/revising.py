"""Changes to a finished survey that need its photos again: a crab that was missed, and another scale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from crabsight.core.errors import CrabsightError
from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.core.photos import Photo, encode_jpeg, read_photo
from crabsight.core.video import frames_at
from crabsight.runtime.detector import Detector
from crabsight.runtime.tracking import shows_whole
from crabsight.surveys.corrections import corrected
from crabsight.surveys.crabs import CrabCrop
from crabsight.surveys.files import crop_file
from crabsight.surveys.summary import CrabRecord, Survey, every_crab, summarised

_DECODE_SIDE = 1600


def pictures_of(survey: Survey) -> list[dict[str, Any]]:
    """The `source`, `frame` and `view` of each photo, and of each frame in which a crab showed best."""
    views = {(view["source"], None): at for at, view in enumerate(survey["views"]) if view["kind"] == "photo"}
    views |= {(crab["source"], crab["frame"]): crab["view"] for crab in every_crab(survey)}  # type: ignore[misc]
    return [{"source": source, "frame": frame, "view": view} for (source, frame), view in views.items()]


def with_crab(survey: Survey, folder: Path, sources: Path, missed: dict[str, Any], detector: Detector) -> Survey:
    """`missed` has a `source`, `frame`, `box` and `label`. Adding it again only sets its class."""
    crabs, place = every_crab(survey), {name: missed[name] for name in ("source", "frame", "box")}
    if same := next((crab for crab in crabs if place.items() <= crab.items()), None):
        return corrected(survey, {same["id"]: missed["label"]})
    shown = {"source": place["source"], "frame": place["frame"]}
    if not (picture := next((own for own in pictures_of(survey) if shown.items() <= own.items()), None)):
        raise CrabsightError(tr("This survey has no such photo."))
    number, scale = (
        max((crab["id"] for crab in crabs), default=0) + 1,
        survey["views"][picture["view"]].get("mm_per_pixel"),
    )
    said = {"id": number, "label": missed["label"], "model_label": None, "model_unsure": False, "unsure": False}
    crab = cast(CrabRecord, said | picture | {"score": 1, "box": place["box"]})
    ((_, photo),) = _with_photos([crab], sources)
    crab["size_mm"] = _size_mm(crab, photo, scale, detector) if scale else None
    write_file(crop_file(folder, number), encode_jpeg(CrabCrop.of(photo, np.array(crab["box"])).marked(), 80))
    scenes = [scene for scene in survey["scenes"] if not shown.items() <= scene.items()]
    others = [own for scene in survey["scenes"] if shown.items() <= scene.items() for own in scene["crabs"]]
    scenes.append(
        shown | {"crabs": [*others, {"id": number, "shapes": [{"label": crab["label"], "box": crab["box"]}]}]}
    )
    return corrected(survey | {"crabs": [*crabs, crab], "other_crabs": [], "scenes": scenes}, {number: crab["label"]})


def sizes_at(survey: Survey, sources: Path, mm_per_pixel: float, detector: Detector) -> dict[int, float | None]:
    """By crab."""
    shown = _with_photos(every_crab(survey), sources)
    return {crab["id"]: _size_mm(crab, photo, mm_per_pixel, detector) for crab, photo in shown}


def with_scale(survey: Survey, mm_per_pixel: float | None, sizes: dict[int, float | None]) -> Survey:
    crabs = [crab | {"size_mm": sizes.get(crab["id"])} for crab in every_crab(survey)]
    views = [view | {"mm_per_pixel": mm_per_pixel} for view in survey["views"]]
    notes = [note for note in survey["notes"] if note["kind"] != "no marker"]
    return summarised({**survey, "crabs": crabs, "other_crabs": [], "views": views, "notes": notes})


def can_change_mode(survey: Survey, mode: str) -> bool:
    """Without following its crabs anew."""
    kinds, listed = {view["kind"] for view in survey["views"]}, {crab["view"] for crab in every_crab(survey)}
    if any(view["crabs"] and at not in listed for at, view in enumerate(survey["views"])):
        return False  # of a tank, version 1 kept only the fullest view's crabs
    return kinds == {"belt"} if mode == "belt" else "belt" not in kinds if mode == "tank" else survey["mode"] != "belt"


def with_mode(survey: Survey, mode: str) -> Survey:
    notes = [note for note in survey["notes"] if note["kind"] not in {"one tank", "belt or pan"}]
    return summarised({**survey, "mode": mode, "notes": notes})


def _size_mm(crab: CrabRecord, photo: Photo, mm_per_pixel: float, detector: Detector) -> float | None:
    if not shows_whole(box := np.array([crab["box"]]), np.array([photo.width, photo.height])):
        return None
    return CrabCrop.of(photo, box[0]).width_mm(detector, mm_per_pixel)


def _with_photos(crabs: Sequence[CrabRecord], sources: Path) -> Iterator[tuple[CrabRecord, Photo]]:
    places: dict[str, dict[Any, list[CrabRecord]]] = defaultdict(lambda: defaultdict(list))
    for crab in crabs:
        places[crab["source"]][crab["frame"]].append(crab)
    for source, by_frame in places.items():
        for frame, photo in (
            [(None, read_photo(sources / source, _DECODE_SIDE))]
            if None in by_frame
            else ((index, Photo.of(pixels)) for index, pixels in frames_at(sources / source, by_frame))
        ):
            yield from ((crab, photo) for crab in by_frame[frame])
