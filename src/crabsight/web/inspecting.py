"""The models on offer, and detection in one photo."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from threading import BoundedSemaphore
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response, UploadFile

from crabsight.core.errors import CrabsightError
from crabsight.core.photos import Photo, encode_jpeg, read_photo
from crabsight.runtime.detect import record_of
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import SHIPPED_MODELS
from crabsight.runtime.small_crabs import too_small
from crabsight.web.guard import PHOTO_MEGABYTES
from crabsight.web.jobs import Jobs
from crabsight.web.wording import RefusalError

_PREVIEW_SIDE = 2400


class Models:
    """Those given on the command line, the shipped ones, and those trained on the page. The first is the default."""

    def __init__(self, given: Sequence[Path], trainings: Jobs) -> None:
        self._open = lru_cache(maxsize=4)(Detector)
        for path in (
            given if given else ("general",)
        ):  # so that a broken file stops the start, and the first photo is quick
            self._open(path).warmup()
        # Named by content, so that a stored survey finds its own model after a restart with other arguments.
        self._given = {hashlib.sha256(path.read_bytes()).hexdigest()[:12]: path for path in given}
        self._trainings = trainings

    def listed(self) -> list[dict[str, str]]:
        given = [
            {"id": name, "name": f"{path.resolve().parent.name}/{path.name}"} for name, path in self._given.items()
        ]
        trained = [{"id": job["id"], "name": job["name"]} for job in self._trainings.listed() if job["state"] == "done"]
        return [*given, *({"id": name, "name": name} for name in SHIPPED_MODELS), *trained]

    def path(self, name: str | None) -> Path | str:
        name = name or next(iter(self._given), "general")
        return (
            name
            if name in SHIPPED_MODELS
            else self._given.get(name) or self._trainings.find(name).result / "model.onnx"
        )

    def detector(self, name: str | None) -> Detector:
        return self._open(self.path(name))


def inspect_routes(models: Models) -> APIRouter:
    router, decoding = APIRouter(prefix="/api", tags=["detect"]), BoundedSemaphore(4)  # a decoded photo can be 600 MB

    def decoded(file: UploadFile, side: int) -> Photo:
        name = file.filename or "file"
        if (file.size or 0) > PHOTO_MEGABYTES * 10**6:
            raise RefusalError("too large", name=name, megabytes=PHOTO_MEGABYTES)
        try:
            return read_photo(file.file, side)
        except CrabsightError:
            raise RefusalError("unreadable", name=name) from None

    @router.get("/models")
    def listed() -> list[dict[str, str]]:
        """The first is the default."""
        return models.listed()

    @router.get("/models/{model}")
    def describe(model: str) -> dict[str, Any]:
        """Its threshold and its classes."""
        info = models.detector(model).info
        return {"threshold": info.threshold, "classes": [vars(object_class) for object_class in info.classes]}

    @router.post("/detect")
    def detect(
        file: UploadFile, model: str | None = None, min_score: Annotated[float | None, Query(ge=0, le=1)] = None
    ) -> Mapping[str, Any]:
        """A detect record, in pixels of the upright photo. `min_score` is by default the model's threshold."""
        detector = models.detector(model)
        with decoding:
            photo = decoded(file, detector.info.preprocess.decode_size)
            found = detector(photo, min_score)
            caution = {"too_small": True} if too_small(detector, photo, found) else {}
            return {**record_of(file.filename or "", photo, found), **caution}

    @router.post("/preview", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    def preview(file: UploadFile) -> Response:
        """The photo as an upright JPEG, for formats that a browser cannot show."""
        with decoding:
            return Response(
                encode_jpeg(decoded(file, _PREVIEW_SIDE).shrunk(_PREVIEW_SIDE).pixels), media_type="image/jpeg"
            )

    return router
