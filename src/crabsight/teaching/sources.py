"""The pictures to teach from: a folder for each class, labelled crabs, or a survey's corrections."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from crabsight.core.errors import CrabsightError, log
from crabsight.core.files import files_under
from crabsight.core.i18n import tr
from crabsight.data.roles import infer_classes
from crabsight.runtime.sources import MEDIA_SUFFIXES, list_sources
from crabsight.surveys.files import SURVEY_FILE, read_survey
from crabsight.surveys.summary import every_crab

_LABEL_SUFFIXES = {".json", ".xml", ".txt", ".yaml"}


@dataclass(frozen=True)
class ExampleSource:
    """A photo or a video, and what its crabs are."""

    path: Path
    name: str
    group: str  # its animals may show in others of the same group, and in none of another
    label: str | None = None  # of all its crabs
    boxes: Sequence[tuple[int | None, Sequence[float], str]] = ()  # or else the frame, box and class of some


def list_example_sources(given: Sequence[Path]) -> list[ExampleSource]:
    sources: list[ExampleSource] = []
    for root in given:
        if not root.exists():
            raise CrabsightError(tr("{root}: no such folder. Check the path.", root=root))
        if (root / SURVEY_FILE).exists():
            sources += _of_survey(root)
        else:
            has_labels = not root.is_dir() or any(path.suffix.lower() in _LABEL_SUFFIXES for path in files_under(root))
            sources += (has_labels and [*_of_labels(root)]) or _of_folders(root)
    return sources


def _of_folders(root: Path) -> Iterator[ExampleSource]:
    files = [path.relative_to(root) for path in files_under(root)]
    if loose := [path for path in files if len(path.parts) == 1 and path.suffix.lower() in MEDIA_SUFFIXES]:
        raise CrabsightError(
            tr("{root}: in no class's folder. Give each class a sub-folder of photos.", root=root / loose[0])
        )
    for folder in sorted(
        path for path in root.glob("*/") if path.is_dir() and not path.name.startswith((".", "__", "$", "@"))
    ):
        sources, errors = list_sources([folder])
        if errors:
            raise errors[0]
        for source in sources:
            within = source.path.relative_to(folder)
            yield ExampleSource(source.path, source.path.relative_to(root).as_posix(), within.parts[0], folder.name)


def _of_labels(root: Path) -> Iterator[ExampleSource]:
    from crabsight.data.audit import audit
    from crabsight.data.problems import log_problems

    photos = (checked := audit(root)).photos
    if not any(photo.objects for photo in photos):
        return
    log_problems(checked.problems)
    bodies = {known.name for known in infer_classes(photos) if known.role != "part"}
    if unchecked := sum(photo.unchecked for photo in photos):
        log.warning(f"{unchecked} photos are left out, because nobody has checked their labels. Untick `unchecked`.")
    for photo, group in zip(photos, checked.groups.names, strict=True):
        boxes = [(None, shape.box.tolist(), shape.label) for shape in photo.objects if shape.label in bodies]
        if boxes and not photo.unchecked:
            yield ExampleSource(photo.path, photo.name, f"{root} {group}", boxes=boxes)


def _of_survey(folder: Path) -> Iterator[ExampleSource]:
    """Only the crabs that a person has judged."""
    judged = defaultdict(list)
    for crab in every_crab(read_survey(folder)):
        if "model_label" in crab and crab["label"] is not None:
            judged[crab["source"]].append((crab["frame"], crab["box"], crab["label"]))
    if not judged:
        raise CrabsightError(
            tr("{folder}: nobody has judged any of this survey's crabs. Run `crabsight review` first.", folder=folder)
        )
    for source, boxes in judged.items():
        places = (
            folder.parent / "uploads" / source,
            Path(source),
            folder.parent / source,
        )  # the page's, or a command's
        if not (path := next(filter(Path.is_file, places), None)):
            raise CrabsightError(
                tr("{source}: this photo of the survey is gone. Run this where the survey was run.", source=source)
            )
        yield ExampleSource(path, source, f"{folder} {source}", boxes=boxes)
