"""Installing the training extra from the page, for those who have no terminal."""

import importlib
import os
import re
import subprocess
import sys
import threading
from collections import deque
from importlib.metadata import requires
from importlib.util import find_spec
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from crabsight.core.errors import log
from crabsight.core.i18n import in_every_language, tr
from crabsight.web.guard import is_loopback
from crabsight.web.refusals import RefusalError

MIRRORS = ("https://pypi.tuna.tsinghua.edu.cn/simple", "https://mirrors.aliyun.com/pypi/simple")  # in China
_FETCHING = re.compile(r"(?:Collecting|Downloading|Using cached) ([A-Za-z][\w.-]*?)(?:[-<>=!~ \[]\W*\d|\s|$)")


class Source(BaseModel):
    index: Annotated[str | None, Field(description="One of the `mirrors`, or by default pip's own.")] = None


def can_train() -> bool:
    importlib.invalidate_caches()
    return all(map(find_spec, ("torch", "timm", "onnx", "safetensors")))


def training_requirements() -> list[str]:
    named = (line.partition(";") for line in requires("crabsight") or ())
    return [requirement.strip() for requirement, _, marker in named if re.search(r"extra == .train.", marker)]


class Installation:
    def __init__(self) -> None:
        self.status: dict[str, Any] = {"state": "idle"}
        self._lock = threading.Lock()

    def start(self, index: str | None) -> None:
        command = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--progress-bar=off", "--retries=2"]
        command += ["--disable-pip-version-check", *(["--index-url", index] if index else []), *training_requirements()]
        with self._lock:
            if self.status["state"] != "running":
                self.status = {"state": "running"}
                threading.Thread(target=self._run, args=[command], daemon=True).start()

    def _run(self, command: list[str]) -> None:
        said, environment = deque[str](maxlen=40), os.environ | {"PYTHONIOENCODING": "utf-8"}
        streams: Any = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "encoding": "utf-8",
            "errors": "replace",
        }
        with subprocess.Popen(command, env=environment, **streams) as pip:
            for line in pip.stdout or ():
                said.append(line)
                if fetching := _FETCHING.match(line.strip()):
                    self.status = {"state": "running", "step": fetching[1]}
                elif line.startswith("Installing"):
                    self.status = {"state": "running"}
        if not pip.returncode and can_train():
            self.status = {"state": "done"}
            return
        log.warning(f"pip failed: {' '.join(' '.join(said).split())[-600:]}")
        self.status = {"state": "failed", "reasons": in_every_language(_reason("".join(said)))}


def _reason(output: str) -> str:
    if "No space left" in output:
        return tr("The disk is full. Free a few gigabytes, and try again.")
    if "Permission denied" in output or "WinError 5" in output:
        return tr("crabsight may not write to its Python. Ask whoever installed it.")
    if re.search("Retrying|No matching distribution|timed out|Connection", output):
        return tr("The download failed. Check the network, or choose another source, and try again.")
    return tr("The installation failed. The window in which crabsight runs shows why.")


def installation_routes(installation: Installation) -> APIRouter:
    router = APIRouter(prefix="/api/installation", tags=["trainings"])

    @router.get("")
    def status() -> dict[str, Any]:
        """Its state is idle, running, done or failed."""
        return installation.status | {"mirrors": MIRRORS}

    @router.post("", status_code=204)
    def install(source: Source, request: Request) -> None:
        """Only from the computer itself, and from no source of a caller's own."""
        if not is_loopback(request.client.host if request.client else "") or source.index not in {None, *MIRRORS}:
            raise RefusalError(403, tr("Install it on the computer that runs crabsight."))
        installation.start(source.index)

    return router
