"""A font for class names, which are often Chinese. Nothing is downloaded."""

from functools import cache

from PIL import ImageFont

from crabsight.core.i18n import translate

# As Windows, macOS and Linux name them. Pillow searches the system's font folders.
_CHINESE_FONTS = (
    *("msyh.ttc", "simhei.ttf", "simsun.ttc"),
    *("PingFang.ttc", "Hiragino Sans GB.ttc"),
    *("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "DroidSansFallbackFull.ttf"),
)


@cache
def chinese_font_file() -> str | None:
    for name in _CHINESE_FONTS:
        try:
            return str(ImageFont.truetype(name).path)
        except OSError:
            continue
    return None


def drawable(text: str) -> str:
    """Without a Chinese font, spell characters as \\u516c, so that different names never look alike."""
    text = translate(text)
    return text if text.isascii() or chinese_font_file() else text.encode("ascii", "backslashreplace").decode()


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    file = None if text.isascii() else chinese_font_file()
    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
