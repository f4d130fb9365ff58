"""Errors and messages that users can act on."""

import logging

log = logging.getLogger("crabsight")


class CrabsightError(Exception):
    """Bad input or settings. The message is one line that names the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """A library's reason for failing, short enough to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


def refuse_newer(version: int, known: int, name: object) -> None:
    """For a stored file whose `format_version` is `version`."""
    if version > known:
        raise CrabsightError(f"{name}: made by a newer crabsight. Upgrade crabsight to open it.")
