"""The routes that every kind of job has. Each is safe to repeat, as a client must when an answer is lost."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from crabsight.web.jobs import ID_PATTERN, Job, Jobs, Work
from crabsight.web.refusals import RefusalError
from crabsight.web.uploads import Uploads, media_megabytes

Name = Annotated[str, Field(max_length=200)]
JobId = Annotated[str | None, Field(pattern=ID_PATTERN)]


class NewJob(BaseModel):
    id: Annotated[JobId, Field(description="One of your own, which makes the request safe to repeat.")] = None
    name: Name = ""


def job_routes(
    jobs: Jobs,
    work: Work,
    megabytes_for: Callable[[str], int] = media_megabytes,
    on_new_files: Callable[[Job], None] = lambda _: None,
    on_removed: Callable[[Job, str], None] = lambda *_: None,
) -> APIRouter:
    router = APIRouter(prefix=f"/api/{jobs.kind}", tags=[jobs.kind])

    def uploads_of(name: str) -> Uploads:
        jobs.require_open(job := jobs.find(name))
        return Uploads(job, jobs.open_ended)

    @router.get("")
    def listed() -> list[dict[str, Any]]:
        """Newest first. A state is new, queued, running, done, failed, cancelled or interrupted."""
        return jobs.listed()

    @router.get("/{job}")
    def describe(job: str) -> dict[str, Any]:
        """Its options and state, with its progress while it runs."""
        return jobs.describe(jobs.find(job))

    @router.get("/{job}/files")
    def files(job: str) -> dict[str, Any]:
        """The `names` of its files, and by key those that are still `missing`."""
        uploads = Uploads(jobs.find(job))
        return {"missing": uploads.missing(), "names": uploads.names()}

    @router.post("/{job}/files", status_code=204)
    def announce(job: str, names_by_key: dict[str, str]) -> None:
        """Say which files will come, so that the job never passes for whole without them."""
        on_new_files((uploads := uploads_of(job)).job)
        uploads.announce(names_by_key)

    @router.put("/{job}/files", status_code=204)
    async def upload(
        job: str,
        name: str,
        request: Request,
        response: Response,
        key: str = "",
        start: Annotated[int, Query(ge=0)] = 0,
        size: Annotated[int | None, Query(ge=0)] = None,
    ) -> None:
        """Add a file, which is the request's whole body. Its name may have folders in it.

        With its `size`, the body may be only the piece from `start`. `Upload-Offset` then says where to go on.
        """
        uploads = await run_in_threadpool(uploads_of, job)  # which may wait for a lock
        try:
            stored = await uploads.receive(name, key or name, request.stream(), start, size, megabytes_for(name))
        except RefusalError as refusal:
            if refusal.status_code == 415:  # any other file that is refused stays missing
                uploads.give_up(key or name)
            raise
        await run_in_threadpool(on_new_files, uploads.job)
        response.headers["Upload-Offset"] = str(stored)

    @router.delete("/{job}/files", status_code=204)
    def remove(job: str, name: str | None = None, key: str | None = None) -> None:
        """Remove a file by `name`, or wait no longer for a missing one by `key`, or with neither for any."""
        on_new_files((uploads := uploads_of(job)).job)
        if name is None:
            uploads.give_up(key)
        else:
            uploads.remove(name)
            on_removed(uploads.job, name)

    @router.post("/{job}/start", status_code=204)
    def start(job: str) -> None:
        """Queue it, or queue it again after it was cut off."""
        jobs.start(jobs.find(job), work)

    @router.post("/{job}/cancel", status_code=204)
    def cancel(job: str) -> None:
        jobs.cancel(jobs.find(job))

    @router.delete("/{job}", status_code=204)
    def delete(job: str) -> None:
        """Remove it with its uploads and results."""
        jobs.delete(jobs.find(job))

    return router
