"""Detection in one photo."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Response, UploadFile

from crabsight.core.errors import CrabsightError
from crabsight.core.i18n import tr
from crabsight.core.photos import Photo, read_photo
from crabsight.runtime.detect import record_of
from crabsight.runtime.small_crabs import too_small
from crabsight.simulation.scenes import draw_scene, scatter_crabs
from crabsight.web.guard import PHOTO_MEGABYTES
from crabsight.web.models import Models
from crabsight.web.pictures import DECODING, SHOWN_SIDE, jpeg_response
from crabsight.web.refusals import RefusalError


def inspect_routes(models: Models) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["detect"])

    @router.get("/models")
    def listed() -> list[dict[str, Any]]:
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
        detector = models.detector(model).concurrent()
        with DECODING:
            photo = _decoded(file, detector.info.preprocess.decode_size)
            found = detector(photo, min_score)
            caution = {"too_small": True} if too_small(detector, photo, found) else {}
            return {**record_of(file.filename or "", photo, found), **caution}

    @router.post("/preview", response_class=Response)
    def preview(file: UploadFile) -> Response:
        """The photo as an upright JPEG, which any browser can show."""
        with DECODING:
            return jpeg_response(_decoded(file, SHOWN_SIDE))

    @router.get("/sample.jpg", response_class=Response)
    def sample() -> Response:
        """Drawn crabs to try a model on."""
        rng = np.random.default_rng(7)
        return jpeg_response(Photo.of(draw_scene(scatter_crabs(4, 1280, 960, rng), 1280, 960, rng)[0]))

    return router


def _decoded(file: UploadFile, side: int) -> Photo:
    name = file.filename or tr("A file")
    if (file.size or 0) > PHOTO_MEGABYTES * 10**6:
        raise RefusalError.too_large(name, PHOTO_MEGABYTES)
    try:
        return read_photo(file.file, side)
    except CrabsightError:
        message = tr(
            "{name} cannot be read as a photo. Send a whole JPEG, PNG or HEIC of up to 200 megapixels.", name=name
        )
        raise RefusalError(400, message) from None
