"""The settings of a line, from one TOML file and from flags. docs/line.md describes each."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from crabsight.conveyor.sources import source_type
from crabsight.core.errors import CrabsightError
from crabsight.data.folder import read_text
from crabsight.data.formats.raw import MalformedError
from crabsight.runtime.model_info import SHIPPED_MODELS

Port = Annotated[int, Field(ge=0, le=65535)]  # 0 takes any that is free
Positive = Annotated[float, Field(gt=0, lt=1e9)]
_PATHS = ("model", "calibration", "json_file", "keep", "monitor")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Gate(_Table):
    gate: Annotated[int, Field(ge=0, le=65535)]
    at_mm: float  # along the belt's heading, from the origin of the robot's millimetres


class Sorting(_Table):
    belt_speed: Positive  # millimetres a second
    belt_heading: float = 0  # degrees, from the robot's +x towards +y
    gates: dict[str, Gate]  # by class, and optionally for "unsure"


class LineSettings(_Table):
    source: str | None = Field(None, coerce_numbers_to_str=True, repr=False)
    model: Path | None = None
    calibration: Path | None = None
    target: Literal["hinge", "box-centre"] = "hinge"
    triggered: bool = False
    sorting: Sorting | None = None
    clearance_mm: Annotated[float, Field(ge=0, lt=1e5)] = 0
    board_millimetres: bool = False

    expire_ms: Positive = 1000
    stall_ms: Positive = 1000
    forget_ms: Positive = 1000
    camera_delay_ms: Annotated[float, Field(ge=0, lt=1e5)] = 0

    json_file: Path | None = None  # "json" in the file
    host: str = "127.0.0.1"
    modbus_port: Port | None = None
    word_order: Literal["high-first", "low-first"] = "high-first"
    tcp_port: Port | None = None
    mqtt: str | None = Field(None, repr=False)

    keep: Path | None = None
    keep_every: Annotated[int, Field(ge=1)] = 1000
    keep_mb: Positive = 1000
    monitor: Path | None = None

    @property
    def serves(self) -> bool:
        return self.modbus_port is not None or self.tcp_port is not None

    @property
    def uses_gateway(self) -> bool:
        """Whether any protocol is turned on."""
        return self.serves or self.mqtt is not None

    @property
    def is_live(self) -> bool:
        return self.source is not None and source_type(self.source).is_live

    @field_validator("mqtt")
    @classmethod
    def _is_a_broker(cls, url: str | None) -> str | None:
        try:
            if url is None or (
                (parts := urlsplit(url)).scheme in {"mqtt", "mqtts"}
                and parts.hostname
                and parts.port != 0
                and not {"#", "+"} & set(parts.path)
                and "#" not in url
            ):
                return url
        except ValueError:  # whose message could quote a password
            pass
        raise ValueError("write it as mqtt://user:password@host:port/topic")

    @model_validator(mode="after")
    def _can_be_triggered(self) -> "LineSettings":
        if self.triggered and not self.serves:
            raise ValueError("triggered needs a modbus_port or a tcp_port for the trigger to come through")
        return self

    @model_validator(mode="after")
    def _does_not_watch_itself(self) -> "LineSettings":
        for name in ("keep", "monitor") if self.source and Path(self.source).is_dir() else ():
            if (folder := getattr(self, name)) and folder.resolve().is_relative_to(Path(str(self.source)).resolve()):
                raise ValueError(f"{name} lies in the watched folder, so the line would be fed its own pictures")
        return self

    @model_validator(mode="after")
    def _names_its_model(self) -> "LineSettings":
        if self.source and self.serves and self.model is None and self.host not in {"127.0.0.1", "::1", "localhost"}:
            raise ValueError('name the model that is to serve other machines: a file, or "bundled"')
        return self


def load_settings(file: Path | None, **given: Any) -> LineSettings:
    """`given` overrides the file, except where it is None. Paths in the file count from its folder."""
    stored = _read(file) if file else {}
    try:
        return LineSettings.model_validate(stored | {name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        name, reason = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
        reason = "there is no such setting" if problem["type"] == "extra_forbidden" else reason[0].lower() + reason[1:]
        where = f"{file}: " if file and given.get(name) is None else ""
        raise CrabsightError(
            f"{where}{name and f'setting {name}: '}{reason}. docs/line.md lists the settings."
        ) from None


def _read(file: Path) -> dict[str, Any]:
    try:
        stored = tomllib.loads(read_text(file))
    except (MalformedError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise CrabsightError(
            f"{file}: cannot be read as TOML: {error}. Put Windows paths in 'single quotes'."
        ) from None
    if "json" in stored:
        stored["json_file"] = stored.pop("json")
    source = stored.get("source")
    is_local = isinstance(source, str) and source_type(source).is_path
    for name in (*_PATHS, "source") if is_local else _PATHS:
        if isinstance(stored.get(name), str) and not (name == "model" and stored[name] in SHIPPED_MODELS):
            stored[name] = str(file.parent / stored[name])
    return stored
