"""Make the shipped models from public weights, and copy them into the package.

usage: python recipes/shipped_models.py GREENCRAB_TRAIN_FOLDER CRAB_FREE_FOLDER WORK_FOLDER [STAGE ...]

It needs the `recipe` extra. Run it again with the same folders to resume. Name stages to run only those, say in two
processes. docs/model-cards.md describes the results.
"""

import argparse
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import bundled_model
import dino
import general_model
import onnx
import spsd_model
from safetensors.torch import load_file
from training_set import TrainingSet
from verifier import VERIFICATION, verifier_graph

from crabsight.core.files import write_file
from crabsight.data.labels import spread
from crabsight.exporting.export import quantised, trial_detector
from crabsight.exporting.onnx_graph import to_onnx, write_model
from crabsight.runs.weights import WEIGHTS_NAME, Model
from crabsight.runtime.model_info import (
    BUNDLED_FOLDER,
    CASCADE_POSTPROCESS,
    SHIPPED_MODELS,
    SHIPPED_RUNS,
    ModelInfo,
    PostprocessConfig,
)
from crabsight.training.input_size import ALIGNMENT

PROPOSER_STEPS, READER_STEPS = (2_000, 9_000, 4_000), (11_000, 20_000)  # of each stage
ALIGNER_STEPS, HEAD_STEPS = 4_000, 3_000
SPSD_STEPS = 900, 100, 8_000, 2_400  # dense, sparse, pruned and fine-tuned


# Chosen on the validation photos and on crab-free photos of other kinds, as docs/model-cards.md describes.
BUNDLED = {
    "threshold": 0.58,
    "preprocess": replace(
        bundled_model.PREPROCESS, input_size=208, alignment=ALIGNMENT
    ),  # at 192, bodies of 1/12 score too faintly
    "postprocess": CASCADE_POSTPROCESS,
}
GENERAL = {
    "threshold": 0.55,
    "postprocess": replace(
        CASCADE_POSTPROCESS, min_roi_score=0.15, verified_from=0.25, score_power=2, proposal_weight=0.62
    ),
}


def described(info: ModelInfo, data: TrainingSet, backbone: str, least_size: float) -> ModelInfo:
    """`least_size` is that of a body that the model still finds, in long sides of a photo."""
    trained_on = {
        "model": "edge",
        "backbone": backbone,
        "data": "greencrab, composites, drawn crabs, crab-free photos",
        "training_photos": len(data.photos),
        "sizes": {name: [round(least_size, 4), 0.65] for name in info.class_names if name not in info.part_names},
    }
    return replace(info, precision="int8", trained_on=trained_on)


def ship(data: TrainingSet, folder: Path) -> None:
    work = data.work
    model = bundled_model.joined(work / "proposer", work / "reader", work / "aligner")
    info = replace(described(model.info, data, model.network.config.backbone, 1 / 15), **BUNDLED)
    Model(model.network, replace(info, precision="float32")).save(folder / WEIGHTS_NAME)
    exact = to_onnx(model)
    calibration = [*data.real()[::4], *data.groups["composite"][:60], *data.groups["nocrabs"][::50]]
    rounded, verifier = quantised(exact, calibration, info), verifier_graph(calibration, info)
    info = replace(info, preprocess=replace(info.preprocess, verification=VERIFICATION))
    write_model([*rounded, verifier], info, folder / SHIPPED_MODELS["bundled"].name)

    (head := dino.ProposalHead()).load_state_dict(load_file(work / "proposal-head"))
    preprocess = general_model.general_preprocess(info.preprocess)
    info = replace(described(info, data, dino.DINO, 1 / 28), preprocess=preprocess, **GENERAL)
    first = dino.with_head(onnx.load(work / "backbone", "protobuf"), head)
    write_model([first, *exact[1:], verifier], info, folder / SHIPPED_MODELS["general"].name)


def stages(data: TrainingSet) -> dict[str, Callable[[Path], object]]:
    """In order. Each but the last two writes the file of its name in the work folder."""
    work, with_in_hand = data.work, replace(data, in_hand=True)

    def info():
        return bundled_model.untrained(data).info

    def first_cascade():
        model = bundled_model.joined(work / "first-proposer", work / "first-reader")
        model = replace(model, info=replace(model.info, postprocess=PostprocessConfig(min_roi_score=0.15)))
        return trial_detector(model, "int8", spread(data.photos[::10], 48))

    return {
        "pictures": lambda out: (data.generate(), out.touch()),
        "first-proposer": lambda out: bundled_model.train_proposer(data, out, PROPOSER_STEPS[0]),
        "first-reader": lambda out: bundled_model.train_reader(data, out, READER_STEPS[0]),
        "mistakes": lambda out: bundled_model.mine_mistakes(data, first_cascade(), out),
        "reader": lambda out: bundled_model.train_reader(
            data, out, READER_STEPS[1], work / "first-reader", work / "mistakes"
        ),
        "second-proposer": lambda out: bundled_model.train_proposer(
            data, out, PROPOSER_STEPS[1], work / "first-proposer"
        ),
        "proposer": lambda out: bundled_model.train_proposer(
            with_in_hand, out, PROPOSER_STEPS[2], work / "second-proposer"
        ),
        "aligner": lambda out: bundled_model.train_aligner(data, out, ALIGNER_STEPS),
        "backbone": lambda out: write_file(out, dino.backbone_graph().SerializeToString()),
        "proposal-head": lambda out: (
            general_model.cache_views(data, info(), work / "backbone", work / "views"),
            general_model.train_proposal_head(info(), work / "views", out, HEAD_STEPS),
        ),
        "dense-spsd": lambda out: spsd_model.train_dense(data, out, SPSD_STEPS[0]),
        "pruned-spsd": lambda out: spsd_model.train_pruned(data, work / "dense-spsd", out, *SPSD_STEPS[1:3]),
        "tuned-spsd": lambda out: spsd_model.fine_tune(with_in_hand, work / "pruned-spsd", out, SPSD_STEPS[3]),
        "ship": lambda _: ship(data, BUNDLED_FOLDER),
        "ship-spsd": lambda _: spsd_model.ship(with_in_hand, work / "tuned-spsd", SHIPPED_RUNS["spsd"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("greencrab", "nocrabs", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("only", nargs="*", metavar="stage")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    every = stages(TrainingSet(arguments.greencrab, arguments.nocrabs, arguments.work))
    if unknown := set(arguments.only) - every.keys():
        parser.error(f"No stage {unknown.pop()}. Choose from: {', '.join(every)}.")
    for name in arguments.only or every:
        if not (out := arguments.work / name).exists():
            logging.info(f"Stage {name}.")
            every[name](out)


if __name__ == "__main__":
    main()
