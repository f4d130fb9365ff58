"""`teach` on differences that are made up on real females. This tests the software, and says nothing of precocity.

usage: python benchmarks/teaching.py TRAIN_PHOTOS TEST_PHOTOS WORK_FOLDER [accuracy|distil|time ...] [--draws 10]

Flaps are warped to 0.9 and 1.35 of their width, or dark fur is painted where claws lie. Each draw teaches from ten
photos a class, none of which is in both, and names each test photo in both of its forms. `distil` trains the fast
model on true labels and on a taught model's.
"""

import argparse
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from measure import run_command
from trays import tray

import crabsight
from crabsight.core.files import write_file
from crabsight.core.geometry import centres, sides
from crabsight.core.photos import encode_jpeg, read_photo
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.simulation.scenes import write_scene

STEPS = 600
type Forms = tuple[dict[str, list[Path]], ...]  # of the training and the test photos, by class


def axes(photo: LabelledPhoto, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Unit vectors towards the eyes and across, and each pixel's place along both from `origin`."""
    hinge, tip = photo.truth.points[photo.truth.labels == "tail"][0]
    ahead = (tip - hinge) / np.hypot(*(tip - hinge))
    places, across = np.mgrid[: photo.width, : photo.height].T - origin, ahead[::-1] * (-1, 1)
    return ahead, across, places @ ahead, places @ across


def with_flap(width: float, photo: LabelledPhoto) -> np.ndarray:
    tail = next(shape for shape in photo.objects if shape.label == "tail")
    ahead, across, forward, sideways = axes(photo, hinge := np.array(tail.points["hinge"]))
    length, half = np.ptp((tail.outline - hinge) @ ahead), np.ptp(tail.outline @ across) / 2
    source = np.sign(sideways) * np.interp(abs(sideways), [0, width * half, 2 * half, 1e5], [0, half, 2 * half, 1e5])
    shift = (source - sideways) * np.interp(forward / length, [-0.35, -0.05, 1, 1.3], [0, 1, 1, 0])
    places = np.mgrid[: photo.width, : photo.height].T + shift[..., None] * across
    return cv2.remap(read_photo(photo.path).pixels, places.astype(np.float32), None, cv2.INTER_LINEAR)


def with_fur(amount: float, photo: LabelledPhoto) -> np.ndarray:
    body, rng = photo.truth.boxes[photo.truth.labels != "tail"][0], np.random.default_rng(photo.path.stat().st_size)
    *_, forward, sideways = axes(photo, centres(body))
    size, pixels = sides(body).mean(), read_photo(photo.path).pixels
    spots = [(rng.uniform(0.5, 0.7), side * rng.uniform(0.3, 0.6)) for side in (-1, 1)]
    distance = np.min([np.hypot(forward / size - along, sideways / size - aside) for along, aside in spots], axis=0)
    grain = cv2.resize(rng.normal(0, 1, (photo.height // 3, photo.width // 3)), (photo.width, photo.height))
    cover = amount * np.clip((0.17 - distance) / 0.04 + 0.5 * grain * (distance < 0.22), 0, 1)[..., None]
    return (pixels + cover * (np.multiply.outer(1 + 0.25 * grain, (56, 46, 32)) - pixels)).clip(0, 255).astype(np.uint8)


DIFFERENCES: dict[str, dict[str, Callable[[LabelledPhoto], np.ndarray]]] = {
    "flaps": {"normal": partial(with_flap, 0.9), "precocious": partial(with_flap, 1.35)},
    "claws": {"normal": partial(with_fur, 0), "precocious": partial(with_fur, 1)},
}


def relabelled(photo: LabelledPhoto, label: str, width: float) -> tuple[LabelledObject, ...]:
    body, tail = sorted(photo.objects, key=lambda shape: shape.label == "tail")
    across = axes(photo, hinge := np.array(tail.points["hinge"]))[1]
    outline = tail.outline + (width - 1) * np.outer((tail.outline - hinge) @ across, across)
    return replace(body, label=label), replace(tail, outline=outline)


def write_forms(folder: Path, difference: str, out: Path) -> dict[str, list[Path]]:
    photos = [
        photo for photo in crabsight.read_dataset(folder).photos if sorted(photo.truth.labels) == ["female", "tail"]
    ]
    paths = {label: [out / label / photo.name for photo in photos] for label in DIFFERENCES[difference]}
    for label, make in DIFFERENCES[difference].items():
        for photo, path in zip(photos, paths[label], strict=True):
            if not path.exists():
                write_scene(path, make(photo), relabelled(photo, label, make.args[0] if difference == "flaps" else 1))
    return paths


def draw_examples(paths: dict[str, list[Path]], seed: int, folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    chosen = np.random.default_rng(seed).permutation(len(paths["normal"]))[:20].reshape(2, 10)
    for (label, own), rows in zip(paths.items(), chosen, strict=True):
        for row in rows:
            write_file(folder / label / f"{row}.jpg", own[row].read_bytes())
    return folder


def accuracy(models: Sequence[Path], paths: dict[str, list[Path]]) -> tuple[list[float], list[float]]:
    """For each model, the percent that are right and that are unsure. A crab that is not found is wrong."""
    outcomes, answers = [], {}
    for model in models:
        detector = crabsight.Detector(model)
        for network in detector.networks:  # which are those of `general` in every model
            network.session.run = partial(remembered, answers, network.session.run)
        found = [(label, detector(path)) for label, own in paths.items() for path in own]
        bodies = [(label, crabs[crabs.labels != "tail"][:1]) for label, crabs in found]
        outcomes.append(
            np.mean([(crab.labels.tolist() == [label], crab.uncertain.any()) for label, crab in bodies], axis=0)
        )
    return (100 * np.transpose(outcomes)).tolist()


def remembered(answers: dict, run: Callable, outputs: None, inputs: dict[str, np.ndarray]) -> object:
    if (key := hash(inputs["image"].tobytes())) not in answers:
        answers[key] = run(outputs, inputs)
    return answers[key]


def measure_accuracy(forms: dict[str, Forms], work: Path, draws: int) -> None:
    for difference, (train, test) in forms.items():
        models = [work / difference / f"{seed}.onnx" for seed in range(draws)]
        claimed = [
            crabsight.teach(draw_examples(train, seed, work / "examples"), model)["accuracy_percent"]
            for seed, model in enumerate(models)
        ]
        right, unsure = accuracy(models, test)
        print(f"{difference}: {np.mean(right):.1f} % right ({min(right):.1f} to {max(right):.1f}),", end=" ")
        print(f"{np.mean(unsure):.1f} % unsure; teach itself said {np.mean(claimed):.1f} %", flush=True)


def measure_distilling(forms: dict[str, Forms], work: Path, _draws: int) -> None:
    crabsight.teach(draw_examples(forms["flaps"][0], 0, work / "for teacher"), teacher := work / "teacher.onnx")
    for name, given in (("true labels", None), ("taught", teacher)):
        if not (model := work / name / "model.onnx").exists():
            crabsight.train(work / "flaps/train", work / name, teacher=given, steps=STEPS)
        print(
            name,
            {label: own["AP50"] for label, own in crabsight.evaluate(model, work / "flaps/test")["classes"].items()},
            flush=True,
        )


def measure_time(forms: dict[str, Forms], work: Path, _draws: int) -> None:
    examples, model = draw_examples(forms["flaps"][0], 0, work / "examples"), work / "timed.onnx"
    shutil.rmtree(work / ".timed.cache", ignore_errors=True)
    print("20 photos:", run_command("teach", examples, "--out", model))
    correction = f"normal/{next((examples / 'normal').iterdir()).name}#1=precocious"
    print("Again, with one correction:", run_command("teach", examples, "--out", model, "--correct", correction))
    photos, rng = crabsight.read_dataset(work / "flaps/test").photos, np.random.default_rng(0)
    for index in range(200):
        if not (path := work / "batch" / f"{index:03d}.jpg").exists():
            write_file(
                path, encode_jpeg(tray([photos[at] for at in rng.choice(len(photos), 10)], (4, 3, 4000), rng)[0])
            )
    for count in (20, 200):
        batch = sorted((work / "batch").iterdir())[:count]
        print(
            f"A survey of {count} photos of 12 MP:",
            run_command("survey", *batch, "--model", model, "--mode", "samples", "--out", "out"),
        )


def main() -> None:
    parts = {"accuracy": measure_accuracy, "distil": measure_distilling, "time": measure_time}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("train", "test", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    forms = {
        difference: tuple(
            write_forms(getattr(arguments, name), difference, arguments.work / difference / name)
            for name in ("train", "test")
        )
        for difference in DIFFERENCES
    }
    for part in arguments.parts:
        parts[part](forms, arguments.work, arguments.draws)


if __name__ == "__main__":
    main()
