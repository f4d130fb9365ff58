"""Surveys: running, correcting and downloading them."""

import shutil
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from crabsight.core.files import files_under
from crabsight.core.video import VIDEO_SUFFIXES
from crabsight.runtime.detector import Detector
from crabsight.runtime.sources import MEDIA_SUFFIXES
from crabsight.surveys.corrections import corrected, write_corrections
from crabsight.surveys.files import CSV_FILE, REPORT_FILE, crop_file, read_survey, save_survey, write_survey
from crabsight.surveys.summary import Survey, summarised
from crabsight.surveys.survey import survey
from crabsight.surveys.wording import cautions, count_table, findings
from crabsight.web.guard import PHOTO_MEGABYTES, VIDEO_MEGABYTES
from crabsight.web.inspecting import Models
from crabsight.web.job_routes import job_routes
from crabsight.web.jobs import Job, Jobs, Running
from crabsight.web.wording import RefusalError, language_of

_TOTALS = ("counts", "unsure", "total", "by_sex", "precocious_share", "verdict", "complete")


class NewSurvey(BaseModel):
    name: Annotated[str, Field(max_length=200, description="The batch.")] = ""
    model: str | None = None
    mode: Literal["samples", "tank", "belt"] | None = None
    limit: Annotated[float | None, Field(ge=0, le=100, description="The highest share that passes, in percent.")] = None
    mm_per_pixel: Annotated[float | None, Field(gt=0, lt=1000)] = None
    files: Annotated[
        list[str], Field(description="Names of the files to come, so that any that do not are noted.")
    ] = []


class Correction(BaseModel):
    label: Annotated[str | None, Field(description="One of the survey's classes, or null if it is no crab.")]


def survey_routes(jobs: Jobs, models: Models) -> APIRouter:
    def work(job: Job, running: Running) -> dict[str, Any]:
        stored = job.read()
        shutil.rmtree(job.result, ignore_errors=True)  # of an attempt that was cut off
        result = survey(
            job.uploads,
            Detector(models.path(stored["model"])),  # its own, so that Inspect never waits for it
            out=job.result,
            **{name: stored[name] for name in ("mode", "limit", "mm_per_pixel")},
            batch=stored["name"],
            relative_to=job.uploads,
            on_progress=lambda fraction: running.report(fraction=fraction),
        )
        if (missing := stored["files"] - sum(1 for _ in files_under(job.uploads))) > 0:
            notes = [{"kind": "not uploaded", "count": missing}, *result["notes"]]
            save_survey(job.result, result := summarised(result | {"complete": False, "notes": notes}))
        return _totals(result)

    def finished(name: str) -> Job:
        jobs.require(job := jobs.find(name), "done")
        return job

    router = job_routes("surveys", jobs, work, _megabytes_for)

    @router.post("", status_code=201)
    def create(options: NewSurvey) -> dict[str, Any]:
        """Then upload its files and start it."""
        model = options.model or models.listed()[0]["id"]
        models.path(model)
        files = sum(Path(name).suffix.lower() in MEDIA_SUFFIXES for name in options.files)
        return jobs.describe(jobs.create(**options.model_dump() | {"model": model, "files": files}))

    @router.get("/{job}/result")
    def result(job: str, request: Request) -> dict[str, Any]:
        """What `crabsight survey --json` writes, and its findings, cautions and table in words."""
        return _in_words(read_survey(finished(job).result), language_of(request))

    @router.patch("/{job}/crabs/{crab}")
    def correct(job: str, crab: int, correction: Correction, request: Request) -> dict[str, Any]:
        """Set a crab's class, and return the result with its new totals."""
        with jobs.lock:
            changed = corrected(read_survey((found := finished(job)).result), {crab: correction.label})
            save_survey(found.result, changed)
            jobs.update(found, **_totals(changed))
        return _in_words(changed, language_of(request))

    @router.get("/{job}/crabs/{crab}.jpg", response_class=FileResponse)
    def crop(job: str, crab: int) -> FileResponse:
        if not (path := crop_file(jobs.find(job).result, min(crab, 10**9))).is_file():
            raise RefusalError("missing")
        return FileResponse(path)

    @router.get("/{job}/download/{name}", response_class=Response)
    def download(job: str, name: Literal["report.html", "crabs.csv", "corrections.zip"], request: Request) -> Response:
        """With the corrections so far. The zip holds the corrected photos and frames, with their Labelme files."""
        found = finished(job)
        if name not in {REPORT_FILE, CSV_FILE}:
            archive = write_corrections(read_survey(found.result), found.uploads)
            return FileResponse(archive, filename=name, background=BackgroundTask(archive.unlink))
        with jobs.lock:
            write_survey(found.result, read_survey(found.result), language_of(request))
            content = (found.result / name).read_bytes()
        return Response(
            content,
            headers={"Content-Disposition": f'attachment; filename="{name}"'},
            media_type="application/octet-stream",
        )

    return router


def _megabytes_for(name: str) -> int:
    if (suffix := Path(name).suffix.lower()) not in MEDIA_SUFFIXES:
        raise RefusalError("not media", name=name)
    return VIDEO_MEGABYTES if suffix in VIDEO_SUFFIXES else PHOTO_MEGABYTES


def _totals(result: Survey) -> dict[str, Any]:
    return {"totals": {name: value for name, value in result.items() if name in _TOTALS}}


def _in_words(result: Survey, language: str) -> dict[str, Any]:
    parts = {"findings": findings, "cautions": cautions, "table": count_table}
    return dict(result) | {name: part(result, language) for name, part in parts.items()}
