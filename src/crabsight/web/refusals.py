"""Refusals and failures, in the words and the language of whoever uses the page."""

import re
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from crabsight.core.errors import CrabsightError, disk_error
from crabsight.core.i18n import in_every_language, tr

_COMMAND_LINE = re.compile(r"(?<![\w-])--[a-z]|`")
_OPTION_IN_BRACKETS = re.compile(r" ?[(\uff08][^()\uff08\uff09]*(?<![\w-])--[a-z][^()\uff08\uff09]*[)\uff09]")
_SENTENCE_END = re.compile(r"(?<=\. )|(?<=\u3002)")


class RefusalError(HTTPException):
    @classmethod
    def missing(cls) -> RefusalError:
        return cls(404, tr("That no longer exists. Reload the page."))

    @classmethod
    def too_large(cls, name: str, megabytes: int) -> RefusalError:
        return cls(413, tr("{name} is over {megabytes} MB. Send a smaller copy.", name=name, megabytes=megabytes))


def existing(path: Path) -> Path:
    """`path`, or a refusal if that file is gone."""
    if not path.is_file():
        raise RefusalError.missing()
    return path


def language_of(request: HTTPConnection) -> str:
    asked = request.query_params.get("language") or request.headers.get("accept-language", "")
    return "zh" if asked.lower().startswith("zh") else "en"


def reason_for(error: Exception) -> str:
    if isinstance(error, RefusalError):
        return error.detail
    if isinstance(error, OSError):
        return disk_error(error)
    if isinstance(error, CrabsightError):
        return str(error)
    return tr("crabsight has met a fault of its own ({kind}). Try again.", kind=type(error).__name__)


def for_the_page(message: str, home: Path) -> dict[str, str]:
    """In each language, without the server's folders, and without advice that only the command line can follow."""
    folders = re.compile(re.escape(str(home)) + r"([\\/]\w+[\\/][0-9a-f-]{24}([\\/](uploads|result))?)?[\\/]?")

    def plain(text: str) -> str:
        first, *others = _SENTENCE_END.split(_OPTION_IN_BRACKETS.sub("", folders.sub("", text)).lstrip(": \uff1a"))
        return "".join([first, *(sentence for sentence in others if not _COMMAND_LINE.search(sentence))]).strip()

    return {language: plain(text) for language, text in in_every_language(message).items()}
