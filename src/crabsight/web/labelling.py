"""Sets of photos that are labelled on the page, into ordinary Labelme files."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from crabsight.core.classes import tail_names
from crabsight.core.errors import CrabsightError
from crabsight.core.files import files_under
from crabsight.core.i18n import tr
from crabsight.core.photos import PHOTO_SUFFIXES, read_header
from crabsight.core.video import frames_folder
from crabsight.data.formats.labelme import UNCHECKED_FLAG, save_labelme
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.data.reader import read_dataset
from crabsight.labelling.propose import Proposal, label
from crabsight.runtime.detector import Detector
from crabsight.web.job_routes import Name, NewJob, job_routes
from crabsight.web.jobs import Job, Jobs, Running
from crabsight.web.models import Models
from crabsight.web.pictures import Point, Tap, crab_at, jpeg_response, shown_photo
from crabsight.web.refusals import existing
from crabsight.web.uploads import Uploads, within

Word = Annotated[str, Field(min_length=1, max_length=100)]


class NewLabelling(NewJob):
    model: Annotated[str | None, Field(description="Which proposes the labels.")] = None


class LabellingOptions(BaseModel):
    name: Name = ""
    classes: Annotated[list[Word], Field(max_length=50, description="Those of bodies.")] = []
    points: Annotated[list[Word], Field(max_length=50, description="Other than the hinge and the tip.")] = []


class Shape(BaseModel):
    label: Word
    outline: Annotated[list[Point], Field(min_length=2, description="Two opposite corners, or a polygon.")]
    points: dict[Word, Point] = {}
    group: Annotated[int | str | None, Field(description="Which a body shares with its parts.")] = None


class Labels(BaseModel):
    objects: Annotated[list[Shape], Field(max_length=3000)]
    unchecked: bool


def labelling_routes(jobs: Jobs, models: Models) -> APIRouter:
    def model_of(job: Job) -> str | None:
        """The default stands in for one that has been deleted."""
        wanted = jobs.describe(job)["model"]
        return wanted if any(model["id"] == wanted for model in models.listed()) else None

    def work(job: Job, running: Running) -> dict[str, Any]:
        doubts = jobs.describe(job).get("doubts", {})

        def note(fraction: float, proposals: list[Proposal]) -> None:
            doubts.update(
                {Path(own["photo"]).relative_to(job.result).as_posix(): own["doubt"] for own in proposals[-50:]}
            )
            running.report(fraction=fraction)

        try:
            if Uploads(job).names():
                label(job.uploads, Detector(models.path(model_of(job))), out=job.result, on_progress=note)
        finally:
            jobs.update(job, doubts=doubts)
        made = {path for photo in _photos(job) for path in (photo.with_suffix(""), photo.parent)}
        copies = ((name, within(job.result, name)) for name in Uploads(job).names())
        return {"unread": [name for name, copy in copies if not {copy.with_suffix(""), frames_folder(copy)} & made]}

    def photo_of(job: str, name: str) -> Path:
        return existing(within(jobs.find(job).result, name))

    router = job_routes(jobs, work, on_removed=_remove_labels)

    @router.post("", status_code=201)
    def create(options: NewLabelling) -> dict[str, Any]:
        """Then upload photos or videos and start it, as often as you like."""

        def fill(_: Job) -> dict[str, Any]:
            classes = models.detector(options.model).info.classes
            bodies = [known.name for known in classes if known.role != "part"] or ["crab"]
            return {"classes": bodies, "tail": [*tail_names(classes), "tail"][0], "points": []}

        return jobs.describe(jobs.create(options.model_dump(), fill))

    @router.patch("/{job}", status_code=204)
    def change(job: str, options: LabellingOptions) -> None:
        jobs.update(jobs.find(job), **options.model_dump(exclude_unset=True))

    @router.get("/{job}/photos")
    def photos(job: str) -> list[dict[str, Any]]:
        """Those with labels or proposals, the most useful first."""
        doubts = jobs.describe(found := jobs.find(job)).get("doubts", {})
        named = {path.relative_to(found.result).as_posix(): path for path in _photos(found)}
        ordered = sorted(named, key=lambda name: -doubts.get(name, 0))
        return [{"name": name, "unchecked": _is_unchecked(named[name])} for name in ordered]

    @router.get("/{job}/labels")
    def labels(job: str, name: str) -> dict[str, Any]:
        header, read = read_header(path := photo_of(job, name)), read_dataset(path.with_suffix(".json")).photos
        objects = [
            {"label": shape.label, "outline": shape.outline.tolist(), "points": shape.points, "group": shape.group}
            for photo in read
            for shape in photo.objects
        ]
        return {"width": header.width, "height": header.height, "objects": objects, "unchecked": _is_unchecked(path)}

    @router.post("/{job}/labels", status_code=204)
    def save(job: str, name: str, given: Labels) -> None:
        header = read_header(path := photo_of(job, name))
        objects = tuple(
            LabelledObject(own.label, np.array(own.outline), own.points, own.group) for own in given.objects
        )
        with jobs.lock:
            save_labelme(LabelledPhoto(path, header.width, header.height, objects, unchecked=given.unchecked), path)

    @router.post("/{job}/tap")
    def tap(job: str, where: Tap) -> list[Any]:
        """The detections of the crab at a point, if one can be read there."""
        detector = models.detector(model_of(jobs.find(job)))
        return crab_at(detector, photo_of(job, where.name), where).as_records()

    @router.get("/{job}/picture", response_class=Response)
    def picture(job: str, name: str) -> Response:
        return jpeg_response(shown_photo(photo_of(job, name)))

    @router.get("/{job}/download/labels.zip", response_class=FileResponse)
    def download(job: str) -> FileResponse:
        """The photos with their Labelme files."""
        folder = Path(tempfile.mkdtemp())
        archive = shutil.make_archive(str(folder / "labels"), "zip", jobs.find(job).result)
        return FileResponse(archive, filename="labels.zip", background=BackgroundTask(shutil.rmtree, folder))

    return router


def copy_checked(labelling: Job, folder: Path) -> None:
    """The photos that a person has accepted, with their labels."""
    if not (photos := [path for path in _photos(labelling) if not _is_unchecked(path)]):
        raise CrabsightError(tr("No photo has been accepted yet. Check some first."))
    for path in (own for photo in photos for own in (photo, photo.with_suffix(".json"))):
        (copy := folder / path.relative_to(labelling.result)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _remove_labels(job: Job, name: str) -> None:
    """With the copy of the photo, or the frames of the video."""
    copy = within(job.result, name)
    shutil.rmtree(frames_folder(copy), ignore_errors=True)
    for path in (copy.with_suffix(".json"), copy.with_suffix(".jpg"), copy):
        path.unlink(missing_ok=True)


def _photos(job: Job) -> Iterator[Path]:
    files = files_under(job.result)
    return (path for path in files if path.suffix.lower() in PHOTO_SUFFIXES and path.with_suffix(".json").exists())


def _is_unchecked(photo: Path) -> bool:
    return bool(json.loads(photo.with_suffix(".json").read_bytes())["flags"].get(UNCHECKED_FLAG))
