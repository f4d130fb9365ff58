"""Checking a labelled folder, and training on it in a process of its own."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from crabsight.core.errors import CrabsightError
from crabsight.core.files import files_under
from crabsight.core.photos import PHOTO_SUFFIXES
from crabsight.data.scratch import remove_abandoned
from crabsight.web.guard import PHOTO_MEGABYTES, VIDEO_MEGABYTES
from crabsight.web.job_routes import job_routes
from crabsight.web.jobs import Job, Jobs, Running
from crabsight.web.wording import RefusalError

_LISTED_PROBLEMS = 200


class NewTraining(BaseModel):
    name: Annotated[str, Field(max_length=200, description="What the model will be called.")]
    minutes: Annotated[float, Field(gt=0, le=1440)] = 30


def can_train() -> bool:
    return all(map(find_spec, ("torch", "timm", "onnx")))


def training_routes(jobs: Jobs) -> APIRouter:
    router = job_routes(
        "trainings",
        jobs,
        _train,
        lambda name: PHOTO_MEGABYTES if Path(name).suffix.lower() in PHOTO_SUFFIXES else VIDEO_MEGABYTES,
    )

    @router.post("", status_code=201)
    def create(options: NewTraining) -> dict[str, Any]:
        """Then upload a labelled folder file by file, or as one zip, check it, and start it."""
        return jobs.describe(jobs.create(**options.model_dump()))

    @router.post("/{job}/check")
    def check(job: str) -> dict[str, Any]:
        """What `crabsight data check --json` writes, with at most 200 problems."""
        from crabsight.labelling.check import check_data  # matplotlib would delay the server's start

        jobs.require(found := jobs.find(job), "new")
        result = check_data(_data_of(found), report=found.folder / "check.html")
        listed = [
            problem | {"file": problem["file"].removeprefix(str(found.uploads)).lstrip("/\\")}
            for problem in result["problems"][:_LISTED_PROBLEMS]
        ]
        jobs.update(found, check=result | {"problems": listed, "problem_count": len(result["problems"])})
        return jobs.describe(found)

    @router.get("/{job}/download/{name}", response_class=FileResponse)
    def download(job: str, name: Literal["check.html", "report.html", "model.onnx"]) -> FileResponse:
        found = jobs.find(job)
        if not (path := (found.folder if name == "check.html" else found.result) / name).is_file():
            raise RefusalError("missing")
        return FileResponse(path, filename=name if name == "model.onnx" else None)

    return router


def _data_of(job: Job) -> Path:
    files = list(files_under(job.uploads))
    return files[0] if len(files) == 1 and files[0].suffix.lower() == ".zip" else job.uploads


def _train(job: Job, running: Running) -> dict[str, Any]:
    """The worker writes JSON lines, and ends when nobody reads them, as happens if this process is killed."""
    if not can_train():
        raise RefusalError("no training")
    command = [
        sys.executable,
        "-P",
        "-m",
        "crabsight.web.train_worker",
        _data_of(job),
        job.result,
        str(job.read()["minutes"]),
    ]
    history: list[dict[str, Any]] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:  # type: ignore[arg-type]
        try:
            for message in map(json.loads, worker.stdout or ()):
                if "error" in message:
                    raise CrabsightError(message["error"])
                if "summary" in message:
                    return {"figures": message["summary"]["all"], "progress": {"fraction": 1, "history": history}}
                history = message["history"]
                running.report(**message)
        finally:
            worker.kill()
            worker.wait()
            remove_abandoned()
    raise CrabsightError("Training stopped without a word, as it does when memory runs out. Start it again to resume.")
