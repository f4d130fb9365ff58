"""Splits that a dataset's own layout declares."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import chain
from pathlib import Path, PurePosixPath, PureWindowsPath

from crabsight.core.photos import PHOTO_SUFFIXES
from crabsight.data.folder import DatasetFolder, read_text
from crabsight.data.formats.parsing import parse_yaml
from crabsight.data.formats.raw import MalformedError, RawAnnotation
from crabsight.data.labels import Split

_LAYOUT_FOLDER = re.compile(
    r"(jpeg)?images?|imgs?|labels|annotations|photos?|pictures?|data|obj_\w+_data|图片|照片", re.IGNORECASE
)
_LISTED_PHOTO = re.compile(rf".*?({'|'.join(map(re.escape, PHOTO_SUFFIXES))})(?=[\s,]|$)", re.IGNORECASE)
_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "验证", "验证集"), "valid"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


def split_named(name: str) -> Split | None:
    """The split that a folder or file name such as val2017 or train_set stands for."""
    return _WORDS.get(re.sub(r"[-_ ]?(\d{4}|set|images|labels|data|list|files)$", "", name.casefold()))


def is_split_list(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and (bool(_list_named(path)) or path.stem.casefold().startswith("trainval"))


def _list_named(path: Path) -> Split | None:
    return split_named(path.stem.removeprefix("autosplit_"))


def without_layout(name: str) -> PurePosixPath:
    """A photo's name without the folders that only lay a dataset out, such as train/images."""
    *folders, file = PurePosixPath(name).parts
    return PurePosixPath(*(folder for folder in folders if not is_layout_folder(folder)), file)


def is_layout_folder(name: str) -> bool:
    return bool(split_named(name) or _LAYOUT_FOLDER.fullmatch(name))


class Layout:
    """Splits from folder names, a data.yaml, lists such as ImageSets/Main/val.txt, or the names of COCO files."""

    def __init__(self, folder: DatasetFolder, encoding: str | None) -> None:
        self._root = folder.root
        self._listed: dict[tuple[str, ...], Split] = {}  # by every ending of a listed path
        self._declared: dict[Path, set[Split]] = defaultdict(set)  # by every folder that a data.yaml may mean
        # VOC's other image sets (Layout, Segmentation) split the same photos differently: Main has the last word.
        for path in sorted(folder.files, key=lambda file: (file.parent.name == "Main", "train" not in file.name)):
            with suppress(MalformedError):  # then it declares nothing; a class list is reported later
                if path.suffix.lower() == ".txt" and (split := _list_named(path)):
                    for line in read_text(path, encoding).splitlines():
                        photo = _LISTED_PHOTO.match(line)  # PaddleX and others add the label file or a class
                        self._listed |= dict.fromkeys(endings((photo[0] if photo else line).strip()), split)
                elif path.suffix.lower() in {".yaml", ".yml"}:
                    self._declare(path.parent, parse_yaml(read_text(path, encoding)))

    def _declare(self, home: Path, document: object) -> None:
        for key, value in document.items() if isinstance(document, dict) else ():
            if not (split := split_named(key)):
                continue
            for entry in value if isinstance(value, list) else [value]:
                parts = PureWindowsPath(entry if isinstance(entry, str) else "").parts[
                    -20:
                ]  # often a path on somebody else's computer
                for start in range(len(parts)):
                    self._declared[home.joinpath(*parts[start:])].add(split)

    def split_of(self, name: str, raw: RawAnnotation) -> Split | None:
        """`name` is the photo's path within its folder."""
        folders = (*raw.file.relative_to(self._root).parts[:-1], *Path(name).parts[:-1])
        by_folder = (split_named(part) for part in reversed(folders))
        declared = (self._declared.get(parent, set()) for parent in (self._root / name).parents)
        by_yaml = (min(splits) for splits in declared if len(splits) == 1)
        by_list = (self._listed.get(ending) for ending in endings(name))
        by_file = (split_named(word) for word in re.split(r"[-_.]", raw.file.stem) if raw.shared)
        return next(filter(None, chain([split_named(raw.subset)], by_folder, by_list, by_file, by_yaml)), None)


def endings(name: str) -> list[tuple[str, ...]]:
    """a/b/c.jpg as (a, b, c), (b, c) and (c,): lists name photos from any folder, with or without the suffix."""
    path = PureWindowsPath(name.casefold())
    parts = (*path.parts[:-1], path.stem if path.suffix in PHOTO_SUFFIXES else path.name)
    return [parts[start:] for start in range(len(parts))]
