"""Training and scoring the arms of a study, each once, and several at a time if asked."""

import multiprocessing
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path

import cv2
import torch

from crabsight.core.errors import CrabsightError, log
from crabsight.data.labels import LabelledPhoto
from crabsight.data.roles import infer_classes
from crabsight.evaluation.metrics import Evaluation
from crabsight.models.families import describe
from crabsight.models.size import deployed_parameters, gflops
from crabsight.pruning.stages import Pruning, sparse_share
from crabsight.runs.folder import RunFolder
from crabsight.runs.weights import Model
from crabsight.runtime.model_info import ModelInfo
from crabsight.runtime.preprocess import ViewPlan
from crabsight.studies.baselines import BASELINES, Baseline, BaselineModel, baseline_loss
from crabsight.studies.catalogue import Arm
from crabsight.studies.folder import StudyFolder
from crabsight.studies.leaky import leaky_split
from crabsight.studies.results import StudyResult, judge
from crabsight.training.budget import Budget
from crabsight.training.hardware import choose_device
from crabsight.training.input_size import choose_preprocess
from crabsight.training.settings import Settings
from crabsight.training.train import open_loop, train_weights

type Task = tuple[Arm, int]  # with its seed


def result_file(study: StudyFolder, arm: Arm, seed: int, *, leaked: bool = False) -> Path:
    """A leaky arm has two: on the study's test animals, and `leaked`, on copies of photos that it trained on."""
    return study.run(arm, seed).path / ("leaked.json" if leaked else "result.json")


def run_arms(study: StudyFolder, arms: Sequence[Arm], seeds: int, jobs: int) -> None:
    """Make every result that the folder lacks."""
    order: TopologicalSorter[Task] = TopologicalSorter()
    waiting = [(arm, seed) for seed in range(seeds) for arm in arms]
    while waiting:
        arm, seed = waiting.pop(0)
        if not result_file(study, arm, seed).exists():
            needs = [(needed, seed) for needed in _prerequisite(arm) if not result_file(study, needed, seed).exists()]
            order.add((arm, seed), *needs)
            waiting += needs
    if jobs == 1:
        for task in order.static_order():
            log.info(f"Run {study.run(*task).path.name}")
            _run_arm(study, *task)
        return
    order.prepare()
    running: dict[Future[None], Task] = {}
    cores = max(1, torch.get_num_threads() // jobs)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _use_cores, (cores,)) as pool:
        try:
            while order.is_active():
                running |= {pool.submit(_run_arm, study, *task): task for task in order.get_ready()}
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    future.result()
                    order.done(task := running.pop(future))
                    log.info(f"Finished {study.run(*task).path.name}")
        except BrokenProcessPool:
            raise CrabsightError("A run was killed, as when memory runs out. Repeat with fewer --jobs.") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _use_cores(count: int) -> None:
    torch.set_num_threads(count)
    cv2.setNumThreads(count)


def _prerequisite(arm: Arm) -> list[Arm]:
    if arm.method and arm.ratio and sparse_share(arm.method):
        return [replace(arm.dense, method=arm.method)]
    return [arm.dense] if arm.method or arm.longer else []


def _run_arm(study: StudyFolder, arm: Arm, seed: int) -> None:
    run, settings, photos = study.run(arm, seed), study.settings.for_arm(arm, seed), study.photos
    if arm.leaky:  # only from the animals that the other arms train and validate on
        *parts, leaked = leaky_split([*photos.training, *photos.validation], run.path / "copies", seed)
        settings = replace(settings, steps=settings.steps_for(len(photos.training)))
        photos = replace(photos, training=parts[0], validation=parts[1])
    if arm.model in BASELINES:
        model = _train_baseline(study, arm, run, settings)
    elif _prerequisite(arm):
        model = _continue(study, arm, run, settings)
    else:
        model = train_weights(run, photos, settings, time.monotonic())[0]
    if arm.leaky:
        _scored(model, photos.validation, leaked).save(result_file(study, arm, seed, leaked=True))
    is_stage = arm.method and not arm.ratio  # which no table shows, so the test split is spared
    (StudyResult({}, []) if is_stage else _scored(model, photos.validation, study.test)).save(
        result_file(study, arm, seed)
    )
    run.checkpoint.unlink(missing_ok=True)
    shutil.rmtree(run.path / "copies", ignore_errors=True)


def _continue(study: StudyFolder, arm: Arm, run: RunFolder, settings: Settings) -> Model:
    """Prune the dense arm, or just train it for as long again."""
    source, photos = study.run(arm.dense, settings.seed), study.photos
    steps = study.settings.prune_steps or max(1, settings.steps_for(len(photos.training)) // 3)
    settings = Settings(start=str(source.path), steps=steps, seed=settings.seed, batch_size=settings.batch_size)
    run.begin({"settings": {"arm": arm.name, "steps": steps}, **photos.description()})
    dense, budget = Model.load(source.weights), Budget(photos.validation, ())
    with open_loop(run, photos, budget, dense.info, settings) as loop:
        if not arm.method:
            (model := loop.fit(dense, budget.progress(steps), run.checkpoint)).save(run.weights)
            return model
        pruning, sparse_steps = Pruning(dense, loop, arm.method, arm.uniform), round(steps * sparse_share(arm.method))
        sparse = study.run(replace(arm.dense, method=arm.method), settings.seed)
        prepared = pruning.prepare(partial(budget.progress, max(1, sparse_steps)), sparse.weights)
        if not arm.ratio:
            return prepared
        return pruning.recover(prepared, arm.ratio, partial(budget.progress, steps - sparse_steps), run.weights)


def _train_baseline(study: StudyFolder, arm: Arm, run: RunFolder, settings: Settings) -> Model:
    photos, budget = study.photos, Budget(study.photos.validation, ())
    classes = infer_classes(photos.training)
    info = ModelInfo(classes, choose_preprocess(photos.training, classes, settings.recipe.input_size, (8,)))
    torch.manual_seed(settings.seed)
    model = BaselineModel(Baseline(arm.model, len(classes), info.preprocess.input_size), info)
    run.path.mkdir(parents=True, exist_ok=True)
    with open_loop(run, photos, budget, info, settings) as loop:
        return loop.fit(
            model, budget.progress(settings.steps_for(len(photos.training))), run.checkpoint, [baseline_loss]
        )


def _scored(model: Model, validation: Sequence[LabelledPhoto], test: Sequence[LabelledPhoto]) -> StudyResult:
    network, info = model.network.to(choose_device()), model.info
    network.fold()
    result = judge(*(Evaluation.run(model.predict, info, part) for part in (validation, test)))
    result = replace(result, history=info.trained_on["history"])
    if isinstance(model, BaselineModel):
        return result.sized(deployed_parameters(network), None)
    preprocess = info.preprocess
    tiles = ViewPlan.of(test[0].width, test[0].height, preprocess).corners
    flops = len(tiles) * gflops(network.cascade_stages[0], preprocess.input_size) + (
        gflops(network, preprocess.roi.size) if preprocess.roi else 0
    )
    result = replace(result, layers=describe(network), info=info.to_json())
    return result.sized(deployed_parameters(network), flops)
