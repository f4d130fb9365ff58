"""The settings of a line, from one TOML file and from flags. docs/line.md describes each."""

import re
import ssl
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    field_validator,
    model_validator,
)

from crabsight.conveyor.sources import source_type
from crabsight.conveyor.sources.genicam_camera import GenicamCamera
from crabsight.conveyor.sources.interface import CameraOptions, SourceOptions
from crabsight.core.errors import CrabsightError
from crabsight.data.folder import read_text
from crabsight.data.formats.raw import MalformedError
from crabsight.runtime.model_info import SHIPPED_MODELS

Port = Annotated[int, Field(ge=0, le=65535)]  # 0 takes any that is free
Positive = Annotated[float, Field(gt=0, lt=1e9)]
_PATHS = ("model", "calibration", "json_file", "keep", "monitor", "trace", "weights", "mqtt_ca")
_WIDE_PUNCTUATION = (
    "[\xa0\u2018\u2019\u201c\u201d\u3000\u3010\u3011\uff01-\uff5e]"  # as Word and Chinese keyboards type it
)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Camera(_Table):
    """Of an industrial camera. What is None stays as the camera has it."""

    producer: Path | None = None
    exposure_us: Positive | None = None
    gain_db: float | None = None
    pixel_format: str | None = None
    trigger: str | None = None  # "software", or an input such as "Line0"


class Gate(_Table):
    gate: Annotated[int, Field(ge=0, le=65535)]
    at_mm: float  # along the belt's heading, from the origin of the robot's millimetres
    from_mm: Positive | None = None  # the least width of its band,
    from_g: Positive | None = None  # or the least weight

    @property
    def lower_bound(self) -> float:
        return self.from_g or self.from_mm or 0


class Sorting(_Table):
    belt_speed: Positive | None = None  # millimetres a second
    belt_heading: float | None = None  # degrees, from the robot's +x towards +y
    # By class, and optionally for "unsure". Each has its size bands, from the smallest.
    gates: dict[
        str, Annotated[list[Gate], BeforeValidator(lambda gates: gates if isinstance(gates, list) else [gates])]
    ]

    @field_validator("gates")
    @classmethod
    def _bands_ascend(cls, gates: dict[str, list[Gate]]) -> dict[str, list[Gate]]:
        for name, bands in gates.items():
            bounds = [band.lower_bound for band in bands]
            mixed = any(band.from_g for band in bands) and any(band.from_mm for band in bands)
            if bounds[:1] != [0] or bounds != sorted({*bounds}) or mixed or (name == "unsure" and bounds[1:]):
                raise ValueError(
                    f"list the bands of {name} from the smallest, which has no bound, all with from_mm or all with "
                    "from_g, and give unsure one gate"
                )
        return gates


class Encoder(_Table):
    mm_per_count: float  # negative if the count falls as the belt advances
    belt_heading: float | None = None
    bits: Literal[16, 32] = 32

    @field_validator("mm_per_count")
    @classmethod
    def _moves(cls, step: float) -> float:
        if not 1e-6 <= abs(step) <= 100:
            raise ValueError("give the belt's travel for one count, such as 0.1")
        return step


class LineSettings(_Table):
    source: str | None = Field(None, coerce_numbers_to_str=True, repr=False)
    model: Path | None = None
    calibration: Path | None = None
    target: Literal["hinge", "box-centre"] = "hinge"
    triggered: bool = False
    camera: Camera | None = None
    encoder: Encoder | None = None
    sorting: Sorting | None = None
    weights: Path | None = None
    watch_mount: bool = True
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
    mqtt_client_id: str = ""
    mqtt_ca: Path | None = None
    mqtt_keepalive_s: Annotated[int, Field(ge=1, le=65535)] = 30

    trace: Path | StrictBool | None = None  # None is on for a live source
    trace_mb: Annotated[float, Field(ge=1, lt=1e9)] = 2000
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

    @property
    def belt_heading(self) -> float:
        return next((table.belt_heading for table in (self.sorting, self.encoder) if table and table.belt_heading), 0)

    @property
    def source_options(self) -> SourceOptions:
        """But for the size, which is the calibration's."""
        camera = CameraOptions(**self.camera.model_dump()) if self.camera else CameraOptions()
        return SourceOptions(
            None, self.stall_ms / 1000, self.camera_delay_ms / 1000, self.serves, self.triggered, camera
        )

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

    @field_validator("mqtt_ca")
    @classmethod
    def _holds_certificates(cls, path: Path | None) -> Path | None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError, TypeError:
            raise ValueError("give a PEM file of the authority's certificate") from None
        return path

    @model_validator(mode="after")
    def _can_be_triggered(self) -> LineSettings:
        if self.triggered and not self.serves:
            raise ValueError("triggered needs a modbus_port or a tcp_port for the trigger to come through")
        return self

    @model_validator(mode="after")
    def _camera_fits(self) -> LineSettings:
        if self.camera and not GenicamCamera.accepts(self.source or ""):
            raise ValueError("the camera table is for a source such as genicam:SERIAL")
        if self.camera and (self.camera.trigger or "").lower() == "software" and not self.triggered:
            raise ValueError("a software trigger needs triggered = true")
        if self.mqtt_ca and not (self.mqtt or "").startswith("mqtts"):
            raise ValueError("mqtt_ca needs a broker whose address starts with mqtts://")
        return self

    @model_validator(mode="after")
    def _can_time_its_gates(self) -> LineSettings:
        if self.encoder and self.source and not self.serves:
            raise ValueError("an encoder needs a modbus_port or a tcp_port for its count to come through")
        if len({table.belt_heading for table in (self.sorting, self.encoder) if table} - {None}) > 1:
            raise ValueError("sorting and encoder give different values of belt_heading")
        if self.sorting and not (self.sorting.belt_speed or self.encoder):
            raise ValueError("sorting needs a belt_speed, or an encoder")
        if (
            self.sorting
            and not self.weights
            and any(gate.from_g for own in self.sorting.gates.values() for gate in own)
        ):
            raise ValueError("from_g needs weights, a spreadsheet of your own weighed crabs")
        return self

    @model_validator(mode="after")
    def _does_not_watch_itself(self) -> LineSettings:
        for name in ("keep", "monitor") if self.source and Path(self.source).is_dir() else ():
            if (folder := getattr(self, name)) and folder.resolve().is_relative_to(Path(str(self.source)).resolve()):
                raise ValueError(f"{name} lies in the watched folder, so the line would be fed its own pictures")
        return self

    @model_validator(mode="after")
    def _names_its_model(self) -> LineSettings:
        if self.source and self.serves and self.model is None and self.host not in {"127.0.0.1", "::1", "localhost"}:
            raise ValueError('name the model that is to serve other machines: a file, or "bundled"')
        return self


def load_settings(file: Path | None, **given: Any) -> LineSettings:
    """`given` overrides the file, except where it is None. Paths in the file count from its folder."""
    try:
        stored = _read(file) if file else {}
        return LineSettings.model_validate(stored | {name: value for name, value in given.items() if value is not None})
    except OSError as error:
        raise CrabsightError(f"{file or 'source'}: a path cannot be used ({error.strerror}). Correct it.") from None
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        name, reason = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
        reason = "there is no such setting" if problem["type"] == "extra_forbidden" else reason[0].lower() + reason[1:]
        where = f"{file}: " if file and given.get(name) is None else ""
        raise CrabsightError(
            f"{where}{name and f'setting {name}: '}{reason}. docs/line.md lists the settings."
        ) from None


def _read(file: Path) -> dict[str, Any]:
    text = ""
    try:
        stored = tomllib.loads(text := read_text(file))
    except (MalformedError, tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        wide = re.search(_WIDE_PUNCTUATION, "".join(text.split("\n")[int(line[1]) - 1 :][:1]) if line else text)
        remedy = f"Type {wide[0]} as plain English punctuation" if wide else "Put Windows paths in 'single quotes'"
        raise CrabsightError(f"{file}: cannot be read as TOML: {error}. {remedy}.") from None
    if "json" in stored:
        stored["json_file"] = stored.pop("json")
    source = stored.get("source")
    is_local = isinstance(source, str) and source_type(source).is_path
    for name in (*_PATHS, "source") if is_local else _PATHS:
        if isinstance(stored.get(name), str) and not (name == "model" and stored[name] in SHIPPED_MODELS):
            stored[name] = str(file.parent / stored[name])
    if isinstance(camera := stored.get("camera"), dict) and isinstance(camera.get("producer"), str):
        camera["producer"] = str(file.parent / camera["producer"])
    return stored
