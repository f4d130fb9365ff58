"""The photos and videos that a list of files and folders stands for."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from crabsight.core.errors import CrabsightError
from crabsight.core.files import UniqueNames, files_under
from crabsight.core.i18n import tr
from crabsight.core.parallel import prefetch_map
from crabsight.core.photos import PHOTO_SUFFIXES, UNREAD_PHOTO_SUFFIXES, UnreadablePhotoError
from crabsight.core.video import VIDEO_SUFFIXES

MEDIA_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES
DETECTED, SURVEYED = ".detected", ".surveyed"  # end the stem of every annotated copy, so that none replaces a user's
SURVEY_FILE = "survey.json"


@dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # relative and unique within one call, for naming what is made from it

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


def list_sources(given: Iterable[Path], skip: Path | None = None) -> tuple[list[Source], list[CrabsightError]]:
    """Sources in order, and what is wrong with any of `given`.

    Folders are searched whole, but for `skip` and the pictures that crabsight made.
    """
    sources: dict[Path, Source] = {}
    errors, names = [], UniqueNames()
    for root in given:
        if root.is_dir():
            found = {path: path.relative_to(root) for path in files_under(root, skip)}
            stems = {path.with_suffix("") for path in found if path.suffix.lower() in PHOTO_SUFFIXES}
            errors += [
                CrabsightError(tr("{path}: this kind of photo is not read. Save it as JPEG or PNG.", path=path))
                for path in found
                if path.suffix.lower() in UNREAD_PHOTO_SUFFIXES and path.with_suffix("") not in stems
            ]
            found = {
                path: name
                for path, name in found.items()
                if path.suffix.lower() in MEDIA_SUFFIXES and not _is_our_own(path)
            }
            if not found:
                errors.append(
                    CrabsightError(tr("{root}: no photos or videos in this folder. Check the path.", root=root))
                )
        elif root.exists():
            found = {root: Path(root.name)}
        else:
            errors.append(CrabsightError(tr("{root}: no such file or folder. Check the path.", root=root)))
            continue
        for path, wanted in found.items():
            sources.setdefault(path, Source(path, names.like(wanted)))
    return list(sources.values()), errors


def _is_our_own(path: Path) -> bool:
    is_crop = path.parent.name == "crops" and (path.parent.parent / SURVEY_FILE).exists()
    return is_crop or path.stem.endswith((DETECTED, SURVEYED))


def map_photos[Result](
    work: Callable[[Source], Result], sources: Sequence[Source], threads: int = 2
) -> Generator[tuple[Source, Result | UnreadablePhotoError | None]]:
    """Each source with its result, made in advance, or with why it cannot be read. A video comes with None."""

    def attempt(source: Source) -> tuple[Source, Result | UnreadablePhotoError | None]:
        try:
            return source, None if source.is_video else work(source)
        except UnreadablePhotoError as error:
            return source, error

    return prefetch_map(attempt, sources, threads)
