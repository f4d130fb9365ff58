"""The shell of every HTML report: one file that loads nothing, where users' text stays text."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import jinja2

from crabsight.core.arrays import Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike, write_file
from crabsight.core.i18n import current_language, tr, translate
from crabsight.core.photos import encode_jpeg


@dataclass(frozen=True)
class Picture:
    kind: str  # "png" or "jpeg"
    data: bytes
    caption: str

    @classmethod
    def of(cls, pixels: Pixels, caption: str) -> Picture:
        return cls("jpeg", encode_jpeg(pixels, 80), caption)

    @property
    def uri(self) -> str:
        return f"data:image/{self.kind};base64,{base64.b64encode(self.data).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    table: Sequence[Sequence[object]] = ()  # the first row heads the columns
    facts: Mapping[str, object] = field(default_factory=dict)
    pictures: Sequence[Picture] = ()
    headline: str = ""  # set apart, before all else
    picture_width: int = 440  # the least, in CSS pixels


def require_report_name(path: PathLike | None) -> None:
    """Before the work, and so that a slip cannot overwrite an input."""
    if path is not None and Path(path).suffix.lower() not in {".html", ".htm"}:
        raise CrabsightError(tr("{path}: a report's name must end in .html.", path=path))


def write_report(path: Path, title: str, sections: Sequence[Section], language: str | None = None) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    shown = partial(translate, language=(language := language or current_language()))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=shown
    )
    environment.filters["lines"] = lambda text: shown(text).splitlines()
    write_file(path, environment.get_template("report.html").render(title=title, sections=sections, language=language))
