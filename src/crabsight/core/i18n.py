"""Messages in English and Chinese. The command line, the reports and the page share the catalogues in locale/."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, Self

LANGUAGES = ("en", "zh")
LOCALE_FOLDER = Path(__file__).parent.parent / "locale"
_language = ContextVar("language", default="zh" if os.getenv("CRABSIGHT_LANGUAGE", "").startswith("zh") else "en")


class Message(str):
    """English text that keeps its template and values, so that whoever shows it can choose the language."""

    template: str
    values: dict[str, Any]

    def __new__(cls, template: str, /, **values: Any) -> Self:
        message = super().__new__(cls, template.format(**values) if values else template)
        message.template = template
        message.values = {name: str(value) if isinstance(value, Exception) else value for name, value in values.items()}
        return message

    def __str__(self) -> Self:  # so that it outlives `str(error)`
        return self

    def __add__(self, other: str) -> Message:
        return joined([self, other], "")

    def __radd__(self, other: str) -> Message:
        return joined([other, self], "")


tr = Message  # marks a text for the catalogue: tr("{count} photos", count=3)


def tr_noop(text: str) -> str:
    """Marks a text that is stored or sent as it is, and looked up only when it is shown."""
    return text


def at_place(place: object, reason: object) -> Message:
    return tr("{place}: {reason}", place=place, reason=reason)


def joined(parts: Iterable[str], separator: str = ", ") -> Message:
    values = {f"part{index}": part for index, part in enumerate(parts)}
    return Message(separator.join(f"{{{name}}}" for name in values), **values)


def translate(text: object, language: str | None = None) -> Any:
    """A `Message`, or an error that holds one, in `language` or the current one. All else is users' own, and stays."""
    if isinstance(text, Exception):
        text = str(text)
    if not isinstance(text, Message) or (language := language or _language.get()) == "en":
        return text
    template = catalogue(language).get(text.template, text.template)
    values = {name: translate(value, language) for name, value in text.values.items()}
    return template.format(**values) if values else template


def in_every_language(text: object) -> dict[str, str]:
    """For storing."""
    return {language: translate(text, language) for language in LANGUAGES}


def current_language() -> str:
    return _language.get()


@contextmanager
def using_language(language: str) -> Iterator[None]:
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


@cache
def catalogue(language: str) -> dict[str, str]:
    if language == "en":
        return {}
    import polib

    return {entry.msgid: entry.msgstr for entry in polib.pofile(LOCALE_FOLDER / f"{language}.po")}
