"""Photo files in and out. Everything downstream sees upright 8-bit RGB."""

import hashlib
import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import IO

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from crabsight.core.arrays import Array, Pixels
from crabsight.core.errors import CrabsightError, first_line
from crabsight.core.files import PathLike, replacing, write_file
from crabsight.core.i18n import at_place, tr

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif"}
)
UNREAD_PHOTO_SUFFIXES = frozenset(
    {".avif", ".jxl", ".jp2", ".pgm", ".ppm", ".tga", ".psd", ".exr"}
    | {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}
)
MAX_PIXELS = 200_000_000
_HUGE_PIXELS = 50_000_000  # beyond which photos decode one at a time, and are reduced at once
_huge_decoding = threading.Lock()

type ImageLike = PathLike | bytes | bytearray | memoryview | Image.Image | Array

_EXIF_TIME = "%Y:%m:%d %H:%M:%S"
_FORMATS = ("JPEG", "PNG", "BMP", "HEIF", "TIFF", "WEBP")
# EXIF orientation: whether to swap rows and columns, then OpenCV's flip code.
_UPRIGHT = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # refused below instead


class UnreadablePhotoError(CrabsightError):
    def __init__(self, name: object, reason: str) -> None:
        super().__init__(at_place(name, reason))
        self.reason = reason


@dataclass(frozen=True)
class Photo:
    """Upright pixels, possibly reduced, with the upright size of the original."""

    pixels: Pixels
    width: int
    height: int

    @classmethod
    def of(cls, pixels: Pixels) -> Photo:
        return cls(pixels, pixels.shape[1], pixels.shape[0])

    @property
    def reduction(self) -> Array:
        """Pixels here for each pixel of the original, along x and y."""
        return np.array([self.pixels.shape[1] / self.width, self.pixels.shape[0] / self.height])

    def shrunk(self, long_side: int) -> Photo:
        """The same photo with at most `long_side` pixels along either side."""
        scale = long_side / max(self.pixels.shape[:2])
        if scale >= 1:
            return self
        height, width = (max(1, round(side * scale)) for side in self.pixels.shape[:2])
        return Photo(cv2.resize(self.pixels, (width, height), interpolation=cv2.INTER_AREA), self.width, self.height)


@dataclass(frozen=True)
class Header:
    """What a photo file tells without being decoded."""

    width: int  # upright
    height: int
    orientation: int  # EXIF's, from 1 to 8
    taken: datetime | None = None


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        header = _header(image, image.size)
        stamp = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    with suppress(ValueError):
        return replace(header, taken=datetime.strptime(str(stamp), _EXIF_TIME))
    return header


def photo_hash(path: Path) -> str:
    """By which a model file knows the photos that it trained on."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


def as_photo(image: ImageLike | Photo, at_least: int | None = None) -> Photo:
    """Whatever a user may call a picture. `at_least` is as for `read_photo`."""
    if isinstance(image, np.ndarray):
        return Photo.of(_array_to_rgb(image))
    if isinstance(image, Photo):
        return image
    if isinstance(image, Image.Image):
        with _named_errors("The PIL image"):
            return Photo.of(_array_to_rgb(_rgb(ImageOps.exif_transpose(image))))
    if isinstance(image, bytes | bytearray | memoryview):
        return read_photo(io.BytesIO(image), at_least)
    if isinstance(image, str | os.PathLike):
        return read_photo(Path(image), at_least)
    raise CrabsightError(
        f"The image is a {type(image).__name__}. Give a path, a file's bytes, a PIL image, or an RGB uint8 array."
    )


def read_photo(path: Path | IO[bytes], at_least: int | None = None) -> Photo:
    """Decode a photo. A JPEG decodes at 1/2, 1/4 or 1/8 scale while its long side keeps `at_least` pixels."""
    with _opened(path) as image:
        size, is_deep = image.size, _is_deep(image)
        if at_least:
            width, height = (max(1, side * at_least // max(image.size)) for side in image.size)
            image.draft("RGB", (width, height))
        is_huge = image.width * image.height > _HUGE_PIXELS
        with _huge_decoding if is_huge else nullcontext():
            header = _header(image, size)  # which decodes a PNG, whose EXIF may come last
            pixels = _decoded(image, path, max(1, max(image.size) // at_least) if is_huge and at_least else 1, is_deep)
            orientation = _orientation(image)  # Pillow turns a TIFF itself, and drops the tag when it does

    swap, flip = _UPRIGHT.get(orientation, (False, None))
    if swap:
        pixels = cv2.transpose(pixels)
    return Photo(pixels if flip is None else cv2.flip(pixels, flip), header.width, header.height)


def _decoded(image: Image.Image, source: Path | IO[bytes], reduction: int, is_deep: bool) -> Pixels:
    is_deep_colour = image.mode.startswith("RGB") and image.format in {"PNG", "TIFF"} and is_deep
    try:
        pixels = _rgb(image.reduce(reduction) if reduction > 1 and image.mode in {"L", "RGB", "RGBA"} else image)
    except OSError:
        if image.format != "JPEG" or image.info.get("progressive"):
            raise
        # Some cameras omit the end marker. Where more is missing, libjpeg fills in mid-grey.
        with Image.open(io.BytesIO(_bytes_of(source) + b"\xff\xd9")) as closed:
            if ((pixels := _rgb(closed))[-2:, -4:] == 128).all():
                raise
    if is_deep_colour and pixels.max() < 64:  # Pillow kept the high bytes of 10, 12 or 14 bits
        deep = cv2.imdecode(np.frombuffer(_bytes_of(source), np.uint8), cv2.IMREAD_UNCHANGED)
        return pixels if deep is None else _array_to_rgb(_to_8_bits(deep[::reduction, ::reduction, 2::-1]))
    return pixels


def _bytes_of(source: Path | IO[bytes]) -> bytes:
    if isinstance(source, Path):
        return source.read_bytes()
    source.seek(0)
    return source.read()


def _is_deep(image: Image.Image) -> bool:
    """Whether it has over 8 bits a channel. Only before it is decoded does that show."""
    return image.mode.startswith(("I", "F")) or ";16" in str(getattr(image, "tile", ""))


def opens_everywhere(path: Path) -> bool:
    """Labelme and most other tools open neither HEIC nor 16 bits."""
    with _opened(path) as image:
        return image.format != "HEIF" and not _is_deep(image)


def encode_jpeg(pixels: Pixels, quality: int = 90) -> bytes:
    """Bytes rather than a file, because OpenCV cannot open non-ASCII paths on Windows."""
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def copy_photo(source: Path, target: Path) -> Path:
    """Copy a photo so that every tool sees it alike, and return where it went.

    One with an EXIF rotation, which some tools ignore, or one that few open, becomes an upright JPEG.
    """
    if (header := read_header(source)).orientation == 1 and opens_everywhere(source):
        write_file(target, source.read_bytes())
        return target
    exif = Image.Exif()
    if header.taken:  # bursts are told by it
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = header.taken.strftime(_EXIF_TIME)
    with replacing(target.with_suffix(".jpg")) as partial:
        Image.fromarray(read_photo(source).pixels).save(partial, quality=95, exif=exif)
    return target.with_suffix(".jpg")


@contextmanager
def _opened(path: Path | IO[bytes]) -> Iterator[Image.Image]:
    name = path if isinstance(path, Path) else "The encoded image"
    with _named_errors(name), Image.open(path, formats=_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


@contextmanager
def _named_errors(path: object) -> Iterator[None]:
    try:
        yield
        return
    except Image.DecompressionBombError:
        reason = tr("over {limit} megapixels. Save a smaller copy.", limit=MAX_PIXELS // 10**6)
    except MemoryError:
        reason = tr("too large for this computer's memory. Save a smaller copy.")
    except FileNotFoundError:
        reason = tr("no such file. Check the path.")
    except UnidentifiedImageError:
        reason = tr("not a readable photo. Save it as JPEG or PNG.")
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:  # each decoder has its favourite
        cause = tr("it is cut short") if "truncated" in str(error).lower() else first_line(error)
        reason = tr("cannot be read ({reason}). Copy it again from its source.", reason=cause)
    raise UnreadablePhotoError(path, reason) from None


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in _UPRIGHT else 1


def _header(image: Image.Image, size: tuple[int, int]) -> Header:
    orientation = _orientation(image)
    width, height = size
    if orientation >= 5 and image.format != "TIFF":  # Pillow reports a TIFF's size upright already
        width, height = height, width
    return Header(width, height, orientation)


def _rgb(image: Image.Image) -> Pixels:
    if image.mode == "F":
        values = np.nan_to_num(np.asarray(image), posinf=0).clip(0, 65535)
        values = 255 * values.clip(0, 1) if values.max() <= 2 else values
        return _array_to_rgb(values.round().astype(np.uint16))
    if image.mode.startswith("I"):
        return _array_to_rgb(np.asarray(image).astype(np.uint16))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _to_8_bits(pixels: Array) -> Pixels:
    """Industrial cameras store 10, 12 or 14 bits in 16, so this scales by the depth in use."""
    bits = next(depth for depth in (8, 10, 12, 14, 16) if int(pixels.max()) < 2**depth)
    return (pixels >> (bits - 8)).astype(np.uint8)


def _array_to_rgb(pixels: Array) -> Pixels:
    is_grey = pixels.ndim == 2 or pixels.shape[2:] == (1,)
    if is_grey and pixels.dtype == np.uint16 and pixels.size:
        pixels = _to_8_bits(pixels)
    if pixels.dtype != np.uint8 or not (is_grey or pixels.shape[2:] in {(3,), (4,)}) or not pixels.size:
        raise CrabsightError(
            f"The image is a {pixels.dtype} array of shape {pixels.shape}. "
            "Give RGB uint8 as (height, width, 3), or grey uint8 or uint16 as (height, width)."
        )
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if is_grey else np.ascontiguousarray(pixels[..., :3])
