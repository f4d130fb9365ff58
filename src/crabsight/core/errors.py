"""Errors and messages that users can act on."""

import errno
import logging

from crabsight.core.i18n import tr

log = logging.getLogger("crabsight")
_DISK_REASONS = {
    errno.EACCES: tr("Permission denied"),
    errno.ENOENT: tr("No such file or directory"),
    errno.ENOSPC: tr("No space left on device"),
}


class CrabsightError(Exception):
    """Bad input or settings. The message is one line that names the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """A library's reason for failing, short enough to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


def disk_error(error: OSError) -> str:
    reason = _DISK_REASONS.get(error.errno or 0, error.strerror or first_line(error))
    path = error.filename or tr("A file")
    return tr("{path}: {reason}. Check the path, its permissions and the disk.", path=path, reason=reason)


def refuse_newer(version: int, known: int, name: object) -> None:
    """For a stored file whose `format_version` is `version`."""
    if version > known:
        raise CrabsightError(tr("{name}: made by a newer crabsight. Upgrade crabsight to open it.", name=name))
