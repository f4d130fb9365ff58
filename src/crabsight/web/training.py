"""Checking labelled photos, and training on them in a process of its own."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from crabsight.core.errors import CrabsightError
from crabsight.core.files import files_under
from crabsight.core.i18n import tr, using_language
from crabsight.core.photos import PHOTO_SUFFIXES
from crabsight.core.scope import job_scope, remove_abandoned
from crabsight.data.audit import audit
from crabsight.data.stratify import set_validation_aside
from crabsight.web.guard import PHOTO_MEGABYTES, VIDEO_MEGABYTES
from crabsight.web.installing import can_train
from crabsight.web.job_routes import JobId, Name, NewJob, job_routes
from crabsight.web.jobs import FailedError, Job, Jobs, Running
from crabsight.web.labelling import copy_checked
from crabsight.web.refusals import RefusalError, existing, for_the_page, language_of
from crabsight.web.uploads import Uploads

EARLIER_RUN, PREVIEW_FILE = "earlier", "preview.jpg"
_LISTED_PROBLEMS = 200
_OTHER_ARCHIVES = {".rar", ".7z", ".tar", ".gz", ".tgz"}


class TrainingOptions(BaseModel):
    name: Annotated[Name, Field(description="What the model will be called.")] = ""
    minutes: Annotated[float, Field(gt=0, le=1440)] = 30
    language: Annotated[Literal["en", "zh"], Field(description="Of its report.")] = "en"


class NewTraining(TrainingOptions, NewJob):
    labelling: Annotated[JobId, Field(description="A set of photos whose accepted labels it trains on.")] = None
    training: Annotated[JobId, Field(description="A finished one, which it goes on from, on the same photos.")] = None


def training_routes(jobs: Jobs, labellings: Jobs) -> APIRouter:
    changes = Counter[Job]()  # to its files, so that a check is kept only for the files that it saw

    def forget_check(job: Job) -> None:
        with jobs.lock:
            changes[job] += 1
            if job.read().get("check"):
                jobs.update(job, check=None)

    router = job_routes(jobs, _train, _megabytes_for, forget_check)

    @router.post("", status_code=201)
    def create(options: NewTraining) -> dict[str, Any]:
        """Then upload a labelled folder file by file, or as one zip, check it, and start it."""

        def fill(job: Job) -> dict[str, Any]:
            if options.labelling:
                copy_checked(labellings.find(options.labelling), job.uploads)
            if options.training:
                jobs.require(earlier := jobs.find(options.training), "done")
                shutil.copytree(earlier.uploads, job.uploads, dirs_exist_ok=True)
                shutil.copytree(earlier.result, job.folder / EARLIER_RUN, dirs_exist_ok=True)
            return {}

        return jobs.describe(jobs.create(options.model_dump(), fill))

    @router.patch("/{job}", status_code=204)
    def change(job: str, options: TrainingOptions) -> None:
        """Once it has begun, only its name can change."""
        with jobs.lock:
            begun = (found := jobs.find(job)).result.exists() or jobs.describe(found)["state"] in {"queued", "running"}
            jobs.update(found, **options.model_dump(include={"name"} if begun else None, exclude_unset=True))

    @router.post("/{job}/check")
    def check(job: str) -> dict[str, Any]:
        """Its `check`: the photos, objects and first 200 problems, and any `obstacle` to training."""
        jobs.require_open(found := jobs.find(job))
        seen, checked = changes[found], _checked(found, jobs.home)
        with jobs.lock:
            if seen == changes[found]:
                jobs.update(found, check=checked)
        return jobs.describe(found)

    @router.get("/{job}/download/{name}", response_class=FileResponse)
    def download(
        job: str, name: Literal["check.html", "preview.jpg", "report.html", "model.onnx"], request: Request
    ) -> FileResponse:
        found = jobs.find(job)
        path = (found.folder if name in {"check.html", PREVIEW_FILE} else found.result) / name
        if name == "check.html":
            from crabsight.labelling.check import check_data  # matplotlib would delay the server's start

            with using_language(language_of(request)):
                check_data(_data_of(found), report=path)
        return FileResponse(existing(path), filename=name if name == "model.onnx" else None)

    return router


def _megabytes_for(name: str) -> int:
    if (suffix := Path(name).suffix.lower()) in _OTHER_ARCHIVES:
        raise RefusalError(415, tr("{name} is no zip. Unpack it, and choose its folder.", name=name))
    return PHOTO_MEGABYTES if suffix in PHOTO_SUFFIXES else VIDEO_MEGABYTES


def _data_of(job: Job) -> Path:
    files = list(files_under(job.uploads))
    return files[0] if len(files) == 1 and files[0].suffix.lower() == ".zip" else job.uploads


def _require_whole(job: Job) -> None:
    if missing := Uploads(job).missing():
        raise CrabsightError(
            tr("{count} files have not arrived. Choose them again, or go on without them.", count=len(missing))
        )


@job_scope()
def _checked(job: Job, home: Path) -> dict[str, Any]:
    photos, problems, obstacle = [], [], None
    try:
        _require_whole(job)
        photos, problems = (checked := audit(_data_of(job))).photos, checked.problems
        if not any(photo.objects for photo in photos):
            raise CrabsightError(tr("No labelled photo can be used. Each photo needs its label file beside it."))
        set_validation_aside(checked, {})
    except CrabsightError as error:
        obstacle = for_the_page(str(error), home)
    listed = [
        vars(problem)
        | {"file": for_the_page(problem.file, home)["en"], "messages": for_the_page(problem.message, home)}
        for problem in sorted(problems, key=lambda problem: (problem.severity, problem.file))[:_LISTED_PROBLEMS]
    ]
    objects = Counter(sorted(shape.label for photo in photos for shape in photo.objects))
    counts = {"images": len(photos), "objects": objects, "problem_count": len(problems)}
    return counts | {"problems": listed, "obstacle": obstacle}


def _train(job: Job, running: Running) -> dict[str, Any]:
    """The worker writes JSON lines, and ends when nobody reads them, as happens if this process is killed."""
    if not can_train():
        raise CrabsightError(
            tr("Training needs PyTorch, which is not installed. Teaching and surveys work without it.")
        )
    _require_whole(job)
    command = [sys.executable, "-P", "-m", "crabsight.web.train_worker", str(job.folder), str(_data_of(job))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
        try:
            for message in map(json.loads, worker.stdout or ()):
                if "error" in message:
                    raise FailedError(message["error"])
                if "summary" in message:
                    return {"figures": message["summary"]["all"], "progress": running.progress}
                running.report(**message)
        finally:
            worker.kill()
            worker.wait()
            remove_abandoned()
    raise CrabsightError(tr("Training stopped without a word, as it does when memory runs out. Resume it."))
