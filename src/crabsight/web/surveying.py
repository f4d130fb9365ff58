"""Surveys: running, reviewing and downloading them."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from crabsight.core.files import files_under
from crabsight.core.i18n import LANGUAGES, tr
from crabsight.runtime.detector import Detector
from crabsight.runtime.sources import MEDIA_SUFFIXES, SURVEYED
from crabsight.surveys import revising
from crabsight.surveys.corrections import accepted, corrected, write_corrections
from crabsight.surveys.files import CSV_FILE, REPORT_FILE, crop_file, read_survey, save_survey, write_survey
from crabsight.surveys.summary import Survey, check_order, summarised
from crabsight.surveys.survey import MODES, survey
from crabsight.surveys.wording import cautions, count_table, findings, method_lines, verdict_lines
from crabsight.web.job_routes import JobId, Name, NewJob, job_routes
from crabsight.web.jobs import Job, Jobs, Running
from crabsight.web.models import Models
from crabsight.web.pictures import Box, Tap, crab_at, jpeg_response, shown_photo
from crabsight.web.refusals import RefusalError, existing, language_of
from crabsight.web.uploads import Uploads, within

_TOTALS = ("counts", "unsure", "total", "by_sex", "precocious_share", "verdict", "complete")


class SurveyOptions(BaseModel):
    name: Annotated[Name, Field(description="The batch.")] = ""
    model: str | None = None
    mode: Literal["samples", "tank", "belt"] | None = None
    limit: Annotated[float | None, Field(ge=0, le=100, description="The highest share that passes, in percent.")] = None
    mm_per_pixel: Annotated[float | None, Field(gt=0, lt=1000)] = None


class NewSurvey(SurveyOptions, NewJob):
    files: Annotated[
        list[str], Field(description="Names of the files to come, so that any that do not are noted.")
    ] = []
    survey: Annotated[JobId, Field(description="An earlier one, whose files are read again.")] = None


class Correction(BaseModel):
    label: Annotated[str | None, Field(description="One of the survey's classes, or null if it is no crab.")]


class MissedCrab(Correction):
    source: str
    frame: int | None = None
    box: Box


def survey_routes(jobs: Jobs, models: Models) -> APIRouter:
    def work(job: Job, running: Running) -> dict[str, Any]:
        stored = jobs.describe(job)
        shutil.rmtree(job.result, ignore_errors=True)  # of an attempt that was cut off
        if not Uploads(job).names():
            raise RefusalError(400, tr("No photo or video has arrived. Add some."))
        result = survey(
            job.uploads,
            Detector(models.path(stored["model"])),  # its own, so that nothing else waits for it
            out=job.result,
            **{name: stored[name] for name in ("mode", "limit", "mm_per_pixel")},
            batch=stored["name"],
            relative_to=job.uploads,
            on_progress=lambda fraction: running.report(fraction=fraction),
        )
        # `files` counts those that a program announced by name alone.
        if (missing := max(len(Uploads(job).missing()), stored["files"] - len(Uploads(job).names()))) > 0:
            notes = [{"kind": "not uploaded", "count": missing}, *result["notes"]]
            save_survey(job.result, result := summarised(result | {"complete": False, "notes": notes}))
        return _totals(result)

    def finished(name: str) -> Job:
        jobs.require(job := jobs.find(name), "done")
        return job

    def revise(name: str, request: Request, change: Callable[[Survey, Job], Survey]) -> dict[str, Any]:
        with jobs.lock:
            save_survey((job := finished(name)).result, changed := change(read_survey(job.result), job))
            jobs.update(job, **_totals(changed))
        return _for_review(changed, job, language_of(request))

    router = job_routes(jobs, work)

    @router.post("", status_code=201)
    def create(options: NewSurvey) -> dict[str, Any]:
        """Then upload its files and start it."""

        def fill(job: Job) -> dict[str, Any]:
            models.path(model := options.model or models.listed()[0]["id"])
            if not options.survey:
                return {
                    "model": model,
                    "files": sum(Path(own).suffix.lower() in MEDIA_SUFFIXES for own in options.files),
                }
            shutil.copytree((earlier := jobs.find(options.survey)).uploads, job.uploads, dirs_exist_ok=True)
            Uploads(job).announce(Uploads(earlier).missing())  # it is no more complete than that one
            return {"model": model, "files": jobs.describe(earlier)["files"]}

        return jobs.describe(jobs.create(options.model_dump(), fill))

    @router.patch("/{job}", status_code=204)
    def change(job: str, options: SurveyOptions, request: Request) -> None:
        """Of a finished survey, the model stays, and so does a mode that only reading its files again could change."""
        changes = options.model_dump(exclude_unset=True)
        if jobs.describe(found := jobs.find(job))["state"] == "done":
            changes.pop("model", None)
            scale = changes.get("mm_per_pixel")  # measuring is slow, so no lock is held for it
            sizes = (
                revising.sizes_at(read_survey(found.result), found.uploads, scale, models.detector("bundled"))
                if scale
                else {}
            )
            revise(job, request, lambda result, _: _with_options(result, changes, sizes))
        else:
            jobs.require_open(found)
        jobs.update(found, **changes)

    @router.get("/{job}/result")
    def result(job: str, request: Request) -> dict[str, Any]:
        """What `crabsight survey --json` writes, and its findings, cautions and table in words."""
        with jobs.lock:
            stored = read_survey((found := finished(job)).result)
        return _for_review(stored, found, language_of(request))

    @router.patch("/{job}/crabs/{crab}")
    def correct(job: str, crab: int, correction: Correction, request: Request) -> dict[str, Any]:
        """Set a crab's class, and return the result with its new totals."""
        return revise(job, request, lambda result, _: corrected(result, {crab: correction.label}))

    @router.post("/{job}/crabs")
    def add(job: str, missed: MissedCrab, request: Request) -> dict[str, Any]:
        """Add a crab that the model missed."""
        crab, detector = missed.model_dump(mode="json"), models.detector("bundled")
        return revise(
            job, request, lambda result, own: revising.with_crab(result, own.result, own.uploads, crab, detector)
        )

    @router.post("/{job}/accepted")
    def accept(job: str, crabs: list[int], request: Request) -> dict[str, Any]:
        """Take these crabs as the model leans."""
        return revise(job, request, lambda result, _: accepted(result, {*crabs}))

    @router.post("/{job}/tap")
    def tap(job: str, where: Tap) -> list[Any]:
        """The detections of the crab at a point, if one can be read there."""
        return crab_at(models.detector("general"), within(jobs.find(job).uploads, where.name), where).as_records()

    @router.get("/{job}/picture", response_class=Response)
    def picture(job: str, name: str, frame: int | None = None) -> Response:
        return jpeg_response(shown_photo(within(jobs.find(job).uploads, name), frame))

    @router.get("/{job}/crabs/{crab}.jpg", response_class=FileResponse)
    def crop(job: str, crab: int) -> FileResponse:
        return FileResponse(existing(crop_file(jobs.find(job).result, min(crab, 10**9))))

    @router.get("/{job}/video", response_class=FileResponse)
    def video(job: str, name: str) -> FileResponse:
        """One of the result's annotated `videos`."""
        path = existing(within(finished(job).result, name))
        return FileResponse(path, filename=path.name)

    @router.get("/{job}/download/{name}", response_class=Response)
    def download(
        job: str, name: Literal["report.html", "crabs.csv", "corrections.zip"], request: Request, inline: bool = False
    ) -> Response:
        """With the corrections so far. The zip holds the corrected photos and frames, with their Labelme files."""
        with jobs.lock:
            result = read_survey((found := finished(job)).result)
            if name in {REPORT_FILE, CSV_FILE}:
                write_survey(found.result, result, language_of(request))
                kind = "text/html" if name == REPORT_FILE else "text/csv"
                place = {} if inline else {"Content-Disposition": f'attachment; filename="{name}"'}
                return Response((found.result / name).read_bytes(), headers=place, media_type=kind)
        archive = write_corrections(result, found.uploads)
        return FileResponse(archive, filename=name, background=BackgroundTask(archive.unlink))

    return router


def _with_options(result: Survey, changes: dict[str, Any], sizes: dict[int, float | None]) -> Survey:
    if mode := changes.get("mode"):
        if mode != result["mode"] and not revising.can_change_mode(result, mode):
            raise RefusalError(409, tr("For that, the crabs must be counted again, as a new survey."))
        result = revising.with_mode(result, mode)
    if "mm_per_pixel" in changes:
        result = revising.with_scale(result, changes["mm_per_pixel"], sizes)
    names = {"name": "batch", "limit": "limit_percent"}
    return summarised({**result, **{field: changes[name] for name, field in names.items() if name in changes}})


def _totals(result: Survey) -> dict[str, Any]:
    return {"totals": {name: value for name, value in result.items() if name in _TOTALS}}


def _for_review(result: Survey, job: Job, language: str) -> dict[str, Any]:
    parts = {"findings": findings, "cautions": cautions, "table": count_table}
    words = {"verdict": verdict_lines, "method": method_lines, "cautions": cautions}
    has_videos = any(view["kind"] != "photo" for view in result["views"])
    videos = [path for path in files_under(job.result) if path.stem.endswith(SURVEYED)] if has_videos else []
    return {
        **result,
        **{name: part(result, language) for name, part in parts.items()},
        "words": {each: {name: part(result, each) for name, part in words.items()} for each in LANGUAGES},
        "pictures": revising.pictures_of(result),
        "to_check": [crab["id"] for crab in check_order(result)],
        "other_modes": [mode for mode in MODES if revising.can_change_mode(result, mode)],
        "videos": [path.relative_to(job.result).as_posix() for path in videos],
    }
