"""The routes that surveys and trainings have in common."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request

from crabsight.web.jobs import Job, Jobs, Running


def job_routes(
    prefix: str, jobs: Jobs, work: Callable[[Job, Running], dict[str, Any]], megabytes_for: Callable[[str], int]
) -> APIRouter:
    router = APIRouter(prefix=f"/api/{prefix}", tags=[prefix])

    @router.get("")
    def listed() -> list[dict[str, Any]]:
        """Newest first. A state is new, queued, running, done, failed, cancelled or interrupted."""
        return jobs.listed()

    @router.get("/{job}")
    def describe(job: str) -> dict[str, Any]:
        """Its options and state, with its progress while it runs."""
        return jobs.describe(jobs.find(job))

    @router.put("/{job}/files", status_code=204)
    async def upload(job: str, name: str, request: Request) -> None:
        """Add a file, which is the request's whole body. Its name may have folders in it."""
        await jobs.receive(jobs.find(job), name, request.stream(), megabytes_for(name))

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
