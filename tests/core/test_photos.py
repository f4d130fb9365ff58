import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import detections, save_noise
from PIL import Image, ImageOps

import crabsight
from crabsight.core import drawing, fonts
from crabsight.core.errors import CrabsightError
from crabsight.core.photos import Photo, read_header, read_photo


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_reads_upright(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[274] = orientation
    with Image.open(save_noise(tmp_path / "noise.png")) as image:
        image.save(path, exif=exif)
    with Image.open(path) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    photo, header = read_photo(path), read_header(path)
    assert np.array_equal(photo.pixels, expected)
    assert (photo.height, photo.width) == (header.height, header.width) == expected.shape[:2]


@pytest.mark.parametrize("kind", ["L", "LA", "RGBA", "P", "16-bit", "12-bit"])
def test_pixel_formats_read_alike(tmp_path, kind):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    deep = {"16-bit": 257, "12-bit": 16}
    image = (
        Image.fromarray(grey.astype(np.uint16) * deep[kind]) if kind in deep else Image.fromarray(grey).convert(kind)
    )
    path = tmp_path / "蟹 塘" / "母蟹 01.PNG"
    path.parent.mkdir()
    image.save(path)
    assert np.array_equal(read_photo(path).pixels, np.dstack([grey] * 3))


def test_a_large_jpeg_decodes_reduced_but_keeps_its_size(tmp_path):
    Image.new("RGB", (4032, 3024)).save(tmp_path / "a.jpg")
    photo = read_photo(tmp_path / "a.jpg", at_least=600)
    assert (photo.pixels.shape, photo.width, photo.height) == ((756, 1008, 3), 4032, 3024)


def test_heic_reads(real_data):
    photo = read_photo(path := real_data / "formats/heic/arrow.heic")
    assert photo.pixels.shape == (read_header(path).height, read_header(path).width, 3)


@pytest.mark.parametrize("side", [15_000, 60_000])
def test_an_oversized_photo_is_refused_from_its_header(tmp_path, side):
    data = bytearray(save_noise(path := tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(CrabsightError, match=r"huge\.png: over 200 megapixels"):
        read_photo(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
def test_a_truncated_photo_is_named(tmp_path, suffix, kept):
    data = save_noise(path := tmp_path / f"cut{suffix}", (400, 300)).read_bytes()
    path.write_bytes(data[: int(kept * len(data))])
    with pytest.raises(CrabsightError, match="cut"):
        read_photo(path, at_least=50)


def test_no_path_reaches_opencvs_image_functions():
    source = "".join(path.read_text("utf-8") for path in Path(crabsight.__file__).parent.rglob("*.py"))
    assert "cv2.imencode" in source
    assert "cv2.imread" not in source
    assert "cv2.imwrite" not in source


@pytest.mark.parametrize("without_font", [False, True])
def test_chinese_names_draw_differently(monkeypatch, without_font):
    if without_font:
        monkeypatch.setattr(fonts, "chinese_font_file", lambda: None)
    drawing._tag.cache_clear()
    photo = Photo.of(np.zeros((200, 200, 3), np.uint8))
    male, female = (drawing.annotate(photo, detections((name, [20, 40, 150, 150])), [name]) for name in "公母")
    assert not np.array_equal(male, female)


def test_a_jpeg_may_lack_its_end_marker_but_no_more(tmp_path):
    data = (path := save_noise(tmp_path / "a.jpg", (160, 120))).read_bytes()
    whole = read_photo(path).pixels
    path.write_bytes(data[:-2])
    assert (read_photo(path).pixels == whole).all()
    path.write_bytes(data[:-1500])
    with pytest.raises(CrabsightError, match="cut short"):
        read_photo(path)


@pytest.mark.parametrize("name", ["12.png", "12.tif", "16.png", "float.tif"])
def test_deep_photos_are_not_dark(tmp_path, name):
    rgb = np.random.default_rng(0).integers(256, size=(8, 9, 3), dtype=np.uint16)
    if name == "float.tif":
        Image.fromarray((rgb := rgb[..., :1])[..., 0].astype(np.float32) / 255).save(tmp_path / name)
    else:
        cv2.imencode(name[2:], rgb[..., ::-1] << int(name[:2]) - 8)[1].tofile(tmp_path / name)
    assert (read_photo(tmp_path / name).pixels == rgb).all()


def test_a_huge_png_is_reduced_at_once(tmp_path):
    Image.new("L", (9000, 6000), 70).save(tmp_path / "a.png", compress_level=1)
    photo = read_photo(tmp_path / "a.png", 1000)
    assert (photo.pixels.shape, photo.width, photo.pixels.mean()) == ((667, 1000, 3), 9000, 70)
