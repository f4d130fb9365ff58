"""The models that the page offers."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from crabsight.core.i18n import tr
from crabsight.runtime.detector import Detector
from crabsight.runtime.model_info import SHIPPED_MODELS
from crabsight.web.jobs import Jobs
from crabsight.web.refusals import RefusalError

MODEL_FILE = "model.onnx"
_OFFERED = ("general", "bundled")  # spsd finds no bodies


class Models:
    """Those given on the command line, the shipped ones, and those made on the page. The first is the default."""

    def __init__(self, given: Sequence[Path], makers: Sequence[Jobs]) -> None:
        self._open = lru_cache(maxsize=4)(lambda path, _written: Detector(path))
        # Named by content, so that a stored survey finds its own model after a restart with other arguments.
        self._given = {hashlib.sha256(Detector(path).path.read_bytes()).hexdigest()[:12]: path for path in given}
        self._makers = makers
        self.detector(None).warmup()

    def listed(self) -> list[dict[str, Any]]:
        given = [{"id": key, "name": f"{path.resolve().parent.name}/{path.name}"} for key, path in self._given.items()]
        made = [
            {name: job[name] for name in ("id", "name", "created")}
            for jobs in self._makers
            for job in jobs.listed()
            if job["grade"] in {"good", "fair"}
        ]
        return [*given, *({"id": name, "name": name} for name in _OFFERED), *made]

    def path(self, name: str | None) -> Path | str:
        name = name or next(iter(self._given), "general")
        if name in SHIPPED_MODELS or name in self._given:
            return self._given.get(name, name)
        for jobs in self._makers:
            if any(job["id"] == name and job.get("figures") for job in jobs.listed()):
                return jobs.find(name).result / MODEL_FILE
        raise RefusalError(404, tr("That model no longer exists. Choose another."))

    def detector(self, name: str | None) -> Detector:
        path = self.path(name)
        return self._open(path, isinstance(path, Path) and path.exists() and path.stat().st_mtime_ns)
