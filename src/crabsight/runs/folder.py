"""The folder that a training run keeps. docs/model-file.md describes it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crabsight.core.errors import CrabsightError, refuse_newer
from crabsight.core.files import files_under, write_file
from crabsight.core.i18n import tr
from crabsight.runs.weights import WEIGHTS_NAME

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def description(self) -> Path:
        return self.path / "run.json"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def stages(self) -> Path:
        """What an unfinished pruning has made so far."""
        return self.path / "stages"

    @property
    def cache(self) -> Path:
        return self.path / ".decoded-photos"

    @property
    def weights(self) -> Path:
        return self.path / WEIGHTS_NAME

    @property
    def model(self) -> Path:
        return self.path / "model.onnx"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    def refuse_if_taken(self) -> None:
        """Only a new or empty folder, or an unfinished run, may be trained into."""
        unfinished = self.checkpoint.exists() or self.stages.exists()
        if self.description.exists() and (self.weights.exists() or self.model.exists()) and not unfinished:
            raise CrabsightError(tr("{path}: already holds a finished run. Choose another --out.", path=self.path))
        ours = (self.checkpoint, self.stages, self.weights, self.model, self.report, self.metrics)
        if not self.description.exists() and any(path.exists() for path in ours):
            raise CrabsightError(
                tr("{path}: holds files that a run would replace. Choose another --out.", path=self.path)
            )

    def begin(self, description: dict[str, Any]) -> None:
        """Record what the run is. Resuming with other settings or labels would make it a different run."""
        description = json.loads(json.dumps({"format_version": FORMAT_VERSION, **description}))
        if self.description.exists():
            stored = self.read()
            changed = [name for name, value in description["settings"].items() if stored["settings"].get(name) != value]
            if stored["labels"] != description["labels"]:
                changed.append("labels")
            if changed and (self.checkpoint.exists() or any(files_under(self.stages))):
                raise CrabsightError(
                    tr(
                        "{path}: holds an unfinished run with other {names}. Repeat its command to resume it, or "
                        "choose another --out.",
                        path=self.path,
                        names=" and ".join(changed),
                    )
                )
        write_file(self.description, json.dumps(description, indent=1, ensure_ascii=False))

    def read(self) -> dict[str, Any]:
        try:
            stored = json.loads(self.description.read_bytes())
            refuse_newer(stored["format_version"], FORMAT_VERSION, self.path)
        except OSError, ValueError, KeyError, TypeError, RecursionError:
            raise CrabsightError(
                tr("{path}: no readable run.json. Give a folder of `crabsight train`.", path=self.path)
            ) from None
        return stored
