"""Teaching on the page. The model is taught again after every change to its classes, photos or crabs."""

import json
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from crabsight.core.classes import class_from_name
from crabsight.core.errors import CrabsightError
from crabsight.core.files import files_under, write_file
from crabsight.core.i18n import LANGUAGES, tr
from crabsight.core.photos import encode_jpeg
from crabsight.teaching.examples import Example, ExampleReader
from crabsight.teaching.model_file import BaseModelFile
from crabsight.teaching.report import TeachingSummary, cautions, findings
from crabsight.teaching.sources import ExampleSource, list_example_sources
from crabsight.teaching.teach import MOST_CLASSES, chosen_examples, fit, taught_classes
from crabsight.web.job_routes import JobId, Name, NewJob, job_routes
from crabsight.web.jobs import Job, Jobs, Running
from crabsight.web.labelling import copy_checked
from crabsight.web.models import MODEL_FILE
from crabsight.web.refusals import existing, for_the_page
from crabsight.web.uploads import within

_LABELLED, _CRABS_FILE = "labelled", "crabs.json"
ClassId = Annotated[str, Field(pattern=r"^[0-9a-z]{1,16}$")]


class TaughtClass(BaseModel):
    id: Annotated[ClassId, Field(description="The folder that its photos are uploaded into.")]
    name: Annotated[str, Field(max_length=100)]
    maturity: Literal["normal", "precocious"] | None = None


class TeachingOptions(BaseModel):
    name: Name = ""
    classes: Annotated[list[TaughtClass], Field(max_length=MOST_CLASSES)] = []


class NewTeaching(TeachingOptions, NewJob):
    labelling: Annotated[JobId, Field(description="A set of photos whose accepted labels give the classes.")] = None


def teaching_routes(jobs: Jobs, labellings: Jobs) -> APIRouter:
    def work(job: Job, running: Running) -> dict[str, Any]:
        stored, model = jobs.describe(job), job.result / MODEL_FILE
        reader = ExampleReader(job.folder / "cache", lambda fraction: running.report(fraction=fraction))
        try:
            found = reader.read(_example_sources(job, stored))
            _write_wall(job, found)
            summary = _taught(found, stored, reader, model)
        except CrabsightError as error:  # such as too few crabs, which is how every teaching begins
            jobs.update(job, figures=None)
            model.unlink(missing_ok=True)
            lacks = {each: [_named(text, stored)] for each, text in for_the_page(str(error), jobs.home).items()}
            return {"figures": None, "findings": None, "cautions": lacks}
        told: Any = summary | {"suspects": {}}  # the wall marks those
        return {
            "figures": summary,
            "findings": {each: findings(told, each) for each in LANGUAGES},
            "cautions": {each: [_named(text, stored) for text in cautions(told, each)] for each in LANGUAGES},
        }

    def forget_moves(job: Job, removed: str) -> None:
        """Or the next photo of that name would inherit them."""
        with jobs.lock:
            jobs.update(
                job, moves={crab: to for crab, to in job.read()["moves"].items() if crab.rpartition("#")[0] != removed}
            )

    router = job_routes(jobs, work, on_removed=forget_moves)

    @router.post("", status_code=201)
    def create(options: NewTeaching) -> dict[str, Any]:
        """Then upload each class's photos into the folder of its id, and start it."""

        def fill(job: Job) -> dict[str, Any]:
            if not options.labelling:
                return {"moves": {}, "labels": {}}
            copy_checked(labellings.find(options.labelling), job.folder / _LABELLED)
            names = sorted({label for own in _labelled(job) for _, _, label in own.boxes})
            meant = [known for known in map(class_from_name, names) if known.side != "shell-up"][:MOST_CLASSES]
            classes = [{"id": f"label{at}", "name": own.name, "maturity": own.maturity} for at, own in enumerate(meant)]
            return {"moves": {}, "labels": {own["name"]: own["id"] for own in classes}, "classes": classes}

        return jobs.describe(jobs.create(options.model_dump(), fill))

    @router.patch("/{job}", status_code=204)
    def change(job: str, options: TeachingOptions) -> None:
        jobs.update(found := jobs.find(job), **options.model_dump(include=options.model_fields_set))
        if "classes" in options.model_fields_set:
            jobs.start(found, work)

    @router.get("/{job}/crabs")
    def crabs(job: str) -> list[dict[str, str]]:
        """The `name`, `crop` and `class` of each underside that has been found, before any was moved."""
        with jobs.lock:
            return json.loads(path.read_bytes()) if (path := jobs.find(job).result / _CRABS_FILE).exists() else []

    @router.patch("/{job}/crabs", status_code=204)
    def move(job: str, classes_by_name: dict[str, ClassId | None]) -> None:
        """Move crabs to other classes, or with null leave them out."""
        with jobs.lock:
            jobs.update(found := jobs.find(job), moves=found.read()["moves"] | classes_by_name)
        jobs.start(found, work)

    @router.get("/{job}/download/{name:path}", response_class=FileResponse)
    def download(job: str, name: str) -> FileResponse:
        """model.onnx, or a crab's `crop`."""
        return FileResponse(existing(within(jobs.find(job).result, name)))

    return router


def _labelled(job: Job) -> list[ExampleSource]:
    return list_example_sources([job.folder / _LABELLED]) if (job.folder / _LABELLED).exists() else []


def _example_sources(job: Job, stored: dict[str, Any]) -> list[ExampleSource]:
    """Labelled with the ids of classes."""
    sources = [
        replace(own, boxes=[(frame, box, stored["labels"].get(label, "")) for frame, box, label in own.boxes])
        for own in _labelled(job)
    ]
    for own in stored["classes"]:
        for path in files_under(folder := job.uploads / own["id"]):
            inside = path.relative_to(folder)
            sources.append(ExampleSource(path, f"{own['id']}/{inside.as_posix()}", inside.as_posix(), own["id"]))
    return sources


def _write_wall(job: Job, found: Sequence[Example]) -> None:
    crabs = []
    for crab in found:
        crop = f"crops/{sha256(crab.upright.tobytes()).hexdigest()[:16]}.jpg"
        if not (job.result / crop).exists():
            write_file(job.result / crop, encode_jpeg(crab.upright, 85))
        crabs.append({"name": crab.name, "crop": crop, "class": crab.label})
    write_file(job.result / _CRABS_FILE, json.dumps(crabs))


def _taught(found: Sequence[Example], stored: dict[str, Any], reader: ExampleReader, model: Path) -> TeachingSummary:
    names = {own["id"]: " ".join(own["name"].split()) for own in stored["classes"]}
    if len({*names.values()} - {""}) < max(len(names), 2):
        raise CrabsightError(tr("Give each of at least two classes a name of its own."))
    roles = {
        names[own["id"]]: ",".join(filter(None, ["underside", class_from_name(own["name"]).sex, own["maturity"]]))
        for own in stored["classes"]
    }
    classes = taught_classes({*names.values()}, (base := BaseModelFile()).info, roles)
    moves = {crab.name: names.get(stored["moves"].get(crab.name, crab.label)) for crab in found}
    return fit(chosen_examples(found, moves, sorted(names.values())), classes, base, reader, model)


def _named(text: str, stored: dict[str, Any]) -> str:
    """With the name of each class where its folder stands."""
    for own in stored["classes"]:
        text = text.replace(f"{own['id']}/", f"{own['name']}/").replace(f"{own['id']}\\", f"{own['name']}/")
    return text
