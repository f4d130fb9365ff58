"""A taught model's file: that of `general`, with other metadata."""

from pathlib import Path

from crabsight.core.errors import CrabsightError
from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.runtime.model_info import METADATA_KEY, SHIPPED_MODELS, ModelInfo

# Protocol Buffers' tags: of ModelProto.metadata_props, and of an entry's key and value.
_ENTRY, _KEY, _VALUE = b"\x72", b"\x0a", b"\x12"
_KEY_FIELD = _KEY + bytes([len(METADATA_KEY)]) + METADATA_KEY.encode() + _VALUE


class BaseModelFile:
    """Edited as bytes, because the onnx package is no dependency and a runtime would take half a second."""

    def __init__(self, path: Path = SHIPPED_MODELS["general"]) -> None:
        self._content = content = path.read_bytes()
        start = end = content.rfind(_KEY_FIELD) + len(_KEY_FIELD)
        while content[end] >= 0x80:
            end += 1
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(content[start : end + 1]))
        self._text = content[end + 1 : end + 1 + length]
        self.info = ModelInfo.from_json(self._text.decode(errors="replace"), path)

    def write(self, info: ModelInfo, path: Path) -> None:
        before, _, after = self._content.rpartition(_entry(self._text))
        write_file(path, b"".join([before, _entry(info.to_json().encode()), after]))


def refuse_to_overwrite(path: Path) -> None:
    """Anything but a taught model, which teaching again replaces."""
    try:
        is_taught = not path.exists() or (path.is_file() and BaseModelFile(path).info.taught)
    except CrabsightError, IndexError:
        is_taught = False
    if not is_taught:
        raise CrabsightError(
            tr("{path}: not a taught model, so it is not overwritten. Choose another --out.", path=path)
        )


def _entry(value: bytes) -> bytes:
    return _ENTRY + _with_length(_KEY_FIELD + _with_length(value))


def _with_length(content: bytes) -> bytes:
    *low, high = (len(content) >> shift & 0x7F for shift in range(0, max(1, len(content).bit_length()), 7))
    return bytes([*(byte | 0x80 for byte in low), high]) + content
