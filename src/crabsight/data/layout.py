"""Splits that a dataset's own layout declares."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from crabsight.core.errors import CrabsightError
from crabsight.core.files import write_file
from crabsight.core.photos import PHOTO_SUFFIXES
from crabsight.data.folder import Folder, read_text
from crabsight.data.formats.sheet import MalformedError, Sheet
from crabsight.data.labels import Split

SPLIT_FILE, SPLIT_FORMAT_VERSION = "crabsight-split.json", 1

_LAYOUT_FOLDER = re.compile(r"(jpeg)?images?|imgs?|photos?|pictures?|data|obj_\w+_data|图片|照片", re.IGNORECASE)
_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "验证", "验证集"), "valid"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


def split_named(name: str) -> Split | None:
    """The split that a folder or file name such as val2017 or train_set stands for."""
    return _WORDS.get(re.sub(r"[-_ ]?(\d{4}|set|images|labels|data)$", "", name.casefold()))


def without_layout(name: str) -> PurePosixPath:
    """A photo's name without the folders that only lay a dataset out, such as train/images."""
    *folders, file = PurePosixPath(name).parts
    return PurePosixPath(*(one for one in folders if not (split_named(one) or _LAYOUT_FOLDER.fullmatch(one))), file)


class Layout:
    """Splits from crabsight's own split file, folder names, lists such as ImageSets/Main/val.txt, or COCO names."""

    def __init__(self, folder: Folder, split_file: Path | None, encoding: str | None) -> None:
        self._stored = read_split_file(split_file or folder.root / SPLIT_FILE, required=split_file is not None)
        self._listed: dict[tuple[str, ...], Split] = {}  # by every ending of a listed path
        lists = [path for path in folder.files if path.suffix.lower() == ".txt" and split_named(path.stem)]
        # VOC's other image sets (Layout, Segmentation) split the same photos differently: Main has the last word.
        for path in sorted(lists, key=lambda path: (path.parent.name == "Main", split_named(path.stem) != "train")):
            with suppress(MalformedError):  # not text, so not a list of photos
                for line in read_text(path, encoding).splitlines():
                    self._listed |= dict.fromkeys(_endings(line.strip()), split_named(path.stem) or "train")

    def split_of(self, name: str, sheet: Sheet) -> Split | None:
        """`name` is the photo's path within its folder."""
        if name in self._stored:
            return self._stored[name]
        path = Path(name)
        by_folder = (split_named(part) for part in reversed(path.parts[:-1]))
        by_list = (self._listed.get(ending) for ending in _endings(name))
        by_file = (split_named(word) for word in re.split(r"[-_.]", sheet.file.stem) if sheet.shared)
        return next(filter(None, (*by_folder, *by_list, *by_file)), None)


def _endings(name: str) -> list[tuple[str, ...]]:
    """a/b/c.jpg as (a, b, c), (b, c) and (c,): lists name photos from any folder, with or without the suffix."""
    path = PureWindowsPath(name.casefold())
    parts = (*path.parts[:-1], path.stem if path.suffix in PHOTO_SUFFIXES else path.name)
    return [parts[start:] for start in range(len(parts))]


def write_split_file(path: Path, splits: Mapping[str, str]) -> None:
    """`splits` gives the split of each photo by its name."""
    members = {split: [name for name in splits if splits[name] == split] for split in sorted(set(splits.values()))}
    write_file(path, json.dumps({"format_version": SPLIT_FORMAT_VERSION, "splits": members}, indent=1))


def read_split_file(path: Path, *, required: bool) -> dict[str, Split]:
    if not required and not path.exists():
        return {}
    try:
        stored = json.loads(read_text(path))
        if stored["format_version"] > SPLIT_FORMAT_VERSION:
            raise CrabsightError(f"{path}: made by a newer crabsight. Upgrade crabsight to read it.")
        return {name: _WORDS[split] for split, names in stored["splits"].items() for name in names}
    except (MalformedError, ValueError, KeyError, TypeError, AttributeError):
        raise CrabsightError(f"{path}: not a readable split file. Make it again with `crabsight data split`.") from None
