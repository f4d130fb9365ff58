"""`crabsight.line`: a line from Python."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from crabsight.calibration.mapping import Calibration
from crabsight.conveyor.json_log import recorded
from crabsight.conveyor.line import Line
from crabsight.conveyor.results import LineResult
from crabsight.conveyor.settings import LineSettings, load_settings
from crabsight.conveyor.sources.arrays import Supplied, supplied
from crabsight.core.files import PathLike


def line(
    source: PathLike | int | Iterable[Supplied] | None = None,
    *,
    settings: PathLike | None = None,
    model: PathLike | None = None,
    calibration: PathLike | Calibration | None = None,
    target: str | None = None,
    triggered: bool | None = None,
    camera: Mapping[str, Any] | None = None,
    encoder: Mapping[str, Any] | None = None,
    sorting: Mapping[str, Any] | None = None,
    weights: PathLike | None = None,
    watch_mount: bool | None = None,
    clearance_mm: float | None = None,
    board_millimetres: bool | None = None,
    expire_ms: float | None = None,
    stall_ms: float | None = None,
    forget_ms: float | None = None,
    camera_delay_ms: float | None = None,
    json: PathLike | None = None,
    host: str | None = None,
    modbus_port: int | None = None,
    word_order: str | None = None,
    tcp_port: int | None = None,
    mqtt: str | None = None,
    mqtt_client_id: str | None = None,
    mqtt_ca: PathLike | None = None,
    mqtt_keepalive_s: int | None = None,
    trace: PathLike | bool | None = None,
    trace_mb: float | None = None,
    keep: PathLike | None = None,
    keep_every: int | None = None,
    keep_mb: float | None = None,
    monitor: PathLike | None = None,
) -> Iterator[LineResult]:
    """Yield each crab's result, until a file ends or the caller stops.

    `source` may also yield pictures, each alone or as (seconds, picture) or (seconds, picture, encoder count). The
    keywords are the settings of docs/line.md, and override the TOML file `settings`.
    """
    given = {name: value for name, value in locals().items() if name in LineSettings.model_fields}
    in_memory = calibration if isinstance(calibration, Calibration) else None
    pictures = None if source is None or isinstance(source, str | int | os.PathLike) else source
    given["source"] = None if source is None or pictures is not None else str(source)
    given |= {"json_file": json, "calibration": None if in_memory else calibration}
    chosen = load_settings(Path(settings) if settings else None, **given)
    results = Line(chosen, in_memory).run(None if pictures is None else supplied(pictures, chosen.source_options))
    return recorded(results, chosen) if chosen.json_file else results
