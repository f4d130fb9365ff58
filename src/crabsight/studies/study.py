"""Run studies, and write their tables and pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from crabsight.core.errors import CrabsightError
from crabsight.core.files import PathLike, write_file
from crabsight.core.locks import locked_folder
from crabsight.core.report import Section, write_report
from crabsight.core.scope import hold, job_scope
from crabsight.core.tables import markdown, write_csv
from crabsight.data.reader import Reading
from crabsight.studies import plots, tables
from crabsight.studies.arms import result_file, run_arms
from crabsight.studies.catalogue import Arm, Study, catalogue
from crabsight.studies.external import evaluate_external
from crabsight.studies.folder import StudyFolder, StudySettings
from crabsight.studies.results import StudyResult
from crabsight.studies.speed import own_frames_a_second
from crabsight.studies.tables import Entry
from crabsight.training import distributed
from crabsight.training.settings import as_names


@job_scope()
def study(
    names: str | Sequence[str],
    data: PathLike | Sequence[PathLike],
    out: PathLike = "runs/study",
    *,
    reading: Reading | None = None,
    seeds: int = 1,
    small: bool = False,
    leaky: bool = False,
    outside: Mapping[str, PathLike] | None = None,
    jobs: int = 1,
    steps: int | None = None,
    prune_steps: int | None = None,
    preset: str = "default",
    classes: str | Sequence[str] = (),
    input_size: int | None = None,
    batch_size: int | None = None,
) -> dict[str, list[list[str]]]:
    """Train whatever the named studies still lack in the folder `out`, and return the table of each.

    The options are those of docs/studies.md. `outside` adds detectors to a comparison, by name.
    """
    distributed.require_single_process("study")
    known, names = catalogue(small=small), as_names(names)
    if unknown := [name for name in names or ("",) if name not in known]:
        raise CrabsightError(f"There is no study {unknown[0]!r}. Choose from: {', '.join(known)}.")
    chosen = {name: known[name] for name in names}
    if outside and not any(experiment.takes_external for experiment in chosen.values()):
        raise CrabsightError("--outside adds rows to spsd-comparison and rtnet-comparison only.")
    hold(locked_folder(Path(out)))
    folder = StudyFolder.open(
        Path(out),
        data,
        reading or Reading(),
        StudySettings(steps, prune_steps, preset, as_names(classes), input_size, batch_size),
    )
    external = {name: evaluate_external(Path(path), folder) for name, path in (outside or {}).items()}
    arms = [row.arm for experiment in chosen.values() for row in experiment.rows if row.arm]
    run_arms(
        folder,
        arms + [replace(experiment.headline, leaky=True) for experiment in chosen.values() if leaky],
        seeds,
        jobs,
    )

    speeds: dict[Arm, float] = {}
    written = {}
    for name, experiment in chosen.items():
        entries = _entries(experiment, folder, seeds, speeds, external if experiment.takes_external else {})
        written[name] = _write(
            name, experiment, entries, _leaky_entries(experiment.headline, folder, seeds) if leaky else [], folder
        )
    return written


def _entries(
    experiment: Study, folder: StudyFolder, seeds: int, speeds: dict[Arm, float], external: Mapping[str, StudyResult]
) -> list[Entry]:
    """`speeds` remembers what has been timed, so that an arm shows one figure in every table."""
    typical = sorted(
        (photo for photo in folder.photos.validation if photo.objects), key=lambda photo: len(photo.objects)
    )
    entries, brought = [], {name.casefold(): Entry(name, [result], {}) for name, result in external.items()}
    for row in experiment.rows:
        if row.arm is None:  # an outside model of the same name takes the row
            entries.append(replace(brought.pop(row.label.casefold(), Entry(row.label, [], {})), paper=row.paper))
            continue
        first, *others = (StudyResult.load(result_file(folder, row.arm, seed)) for seed in range(seeds))
        if "CPU FPS" in experiment.columns and first.layers and first.info:
            if row.arm not in speeds:
                speeds[row.arm] = own_frames_a_second(first.layers, first.info, typical[len(typical) // 2])
            first = replace(first, figures=first.figures | {"CPU FPS": speeds[row.arm]})
        entries.append(Entry(row.label, [first, *others], row.paper))
    return [*entries, *brought.values()]


def _leaky_entries(headline: Arm, folder: StudyFolder, seeds: int) -> list[Entry]:
    labels = {True: "Leaky: augmented, then split", False: "Leaky, but on the test animals"}
    arm = replace(headline, leaky=True)
    return [
        Entry(label, [StudyResult.load(result_file(folder, arm, seed, leaked=leaked)) for seed in range(seeds)], {})
        for leaked, label in labels.items()
    ]


def _write(
    name: str, experiment: Study, entries: list[Entry], leaky: list[Entry], folder: StudyFolder
) -> list[list[str]]:
    measured, photos = [entry for entry in entries if entry.results], folder.photos
    about = (
        f"Classes {', '.join(folder.classes)}; {len(photos.training)} photos train, {len(photos.validation)} validate "
        f"and {len(folder.test)} test. Accuracy is the test split's, in percent, as the mean ± standard deviation over "
        f"seeds ({max(len(entry.results) for entry in measured)}). In brackets: the paper's, on its own photos."
    )
    about += f" {tables.verdict(measured, experiment.choice)}" if experiment.choice else ""
    if leaky:
        about += (
            f" Leaky rows are {experiment.headline.model} split after augmenting, so a photo's copies train and test."
        )
    table = tables.readable([*entries, *leaky], experiment.columns)
    pictures = {
        "bars": plots.bars(measured, experiment.columns),
        "radar": plots.radar(measured, experiment.columns),
        "curves": plots.curves(measured),
        "detections": plots.detections(measured, folder.test, folder.classes),
    }
    for kind, picture in pictures.items():
        write_file(folder.path / f"{name}-{kind}.{picture.kind.replace('jpeg', 'jpg')}", picture.data)
    write_file(folder.path / f"{name}.md", f"# {experiment.title}\n\n{markdown(table)}\n{about}\n")
    write_csv(folder.path / f"{name}.csv", tables.numeric([*entries, *leaky], experiment.columns))
    section = Section(experiment.title, about, table, pictures=[*pictures.values()], picture_width=900)
    write_report(folder.path / f"{name}.html", f"Study: {name}", [section])
    return table
