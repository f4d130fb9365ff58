"""The first stage of `general`: heads on cached DINOv2 features, which propose bodies and verify crops."""

import io
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from bundled_model import AUGMENTATION
from dino import PATCH, STRIDES, ProposalHead, verification_head
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional as F
from training_set import TrainingSet

from crabsight.core.arrays import Array
from crabsight.core.files import write_file
from crabsight.models.losses.edge import edge_loss
from crabsight.runtime.backends import OnnxRuntime
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig, RoiRefinement
from crabsight.training.data.augment import Batch, Targets
from crabsight.training.data.cascade import CascadeAugmenter
from crabsight.training.data.loader import loss_inputs

VERIFICATION = RoiRefinement(8 * PATCH, 1.7, STRIDES, supersampling=4)  # wide enough to show legs
VIEW, VIEW_SHARDS, VIEWS_A_SHARD = 24 * PATCH, 28, 100
CROP_SHARDS, CROPS_A_SHARD = 14, 1000
_STEPS_A_UNIT = 12  # cached features are int8


def general_preprocess(roi: RoiRefinement) -> PreprocessConfig:
    """A body of 1/20 of the photo has 22 px in the view, and fills its crop."""
    return PreprocessConfig(
        32 * PATCH,
        1800,
        STRIDES,
        replace(roi, views=8, supersampling=4),
        size_step=2 * PATCH,
        supersampling=4,
        verification=VERIFICATION,
    )


def cache_views(data: TrainingSet, info: ModelInfo, backbone: Path, folder: Path) -> None:
    info = replace(
        info, preprocess=replace(general_preprocess(info.preprocess.roi), decode_size=280)
    )  # smooth, as its views are

    def shard(augmenter: CascadeAugmenter, network: OnnxRuntime, rng: np.random.Generator) -> dict[str, Array]:
        images, targets, _ = augmenter.views(VIEWS_A_SHARD, rng, mosaic=True)
        features = [
            (network(image[None])[0][0] * _STEPS_A_UNIT).round().clip(-127, 127).astype(np.int8) for image in images
        ]
        return {"features": np.array(features), **vars(targets)}

    _cache(data, info, backbone, [folder / f"{index}.npz" for index in range(VIEW_SHARDS)], shard)


def cache_crops(data: TrainingSet, info: ModelInfo, backbone: Path, folder: Path, mistakes: Path) -> None:
    info = replace(info, preprocess=replace(info.preprocess, roi=VERIFICATION, decode_size=320))
    none = len(info.classes) - len(info.part_names)

    def shard(augmenter: CascadeAugmenter, network: OnnxRuntime, rng: np.random.Generator) -> dict[str, Array]:
        images, targets, _ = augmenter.crops(CROPS_A_SHARD, rng)
        clear, labels = ~targets.ignored[:, 0], np.where(targets.classes[:, 0] < 0, none, targets.classes[:, 0])
        return {
            "summaries": np.float16([network(image[None])[1][0] for image in images[clear]]),
            "labels": labels[clear],
        }

    _cache(data, info, backbone, [folder / f"{index}.npz" for index in range(CROP_SHARDS)], shard, mistakes)


def _cache(
    data: TrainingSet, info: ModelInfo, backbone: Path, paths: list[Path], shard: Callable, mistakes: Path | None = None
) -> None:
    if all(path.exists() for path in paths):
        return
    network = OnnxRuntime(backbone.read_bytes(), torch.get_num_threads())
    with data.samples(info, mistakes, sharp_first=bool(mistakes)) as samples:
        augmenter = CascadeAugmenter(samples, info, AUGMENTATION, view_size=VIEW, negative_share=0.5)
        for index, path in enumerate(paths):
            if not path.exists():
                np.savez(buffer := io.BytesIO(), **shard(augmenter, network, np.random.default_rng(index)))
                write_file(path, buffer.getvalue())


def train_proposal_head(info: ModelInfo, folder: Path, out: Path, steps: int) -> None:
    torch.manual_seed(0)
    shards, rng, head = (
        [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))],
        np.random.default_rng(0),
        ProposalHead(),
    )
    features = [shard.pop("features") for shard in shards]
    head.to(memory_format=torch.channels_last)

    def loss() -> Tensor:
        at, rows = rng.integers(len(shards)), rng.choice(VIEWS_A_SHARD, 8, replace=False)
        targets = Targets(**{name: array[rows] for name, array in shards[at].items()})
        inputs = loss_inputs(head, info, 0, Batch(np.empty((len(rows), VIEW, VIEW, 0)), targets, for_proposer=True))
        return sum(edge_loss(inputs, *head(torch.from_numpy(features[at][rows]) / _STEPS_A_UNIT)).values())

    _fit(head, (loss() for _ in range(steps)), steps, 0.004, out)


def train_verification_head(folder: Path, out: Path, steps: int) -> None:
    torch.manual_seed(0)
    shards = [np.load(path) for path in sorted(folder.glob("*.npz"))]
    summaries, labels = (
        torch.from_numpy(np.concatenate([shard[name] for shard in shards])) for name in ("summaries", "labels")
    )
    head = verification_head(int(labels.max()))
    batches = torch.randint(len(labels), (steps, 256))
    _fit(head, (F.cross_entropy(head(summaries[rows].float()), labels[rows]) for rows in batches), steps, 0.001, out)


def _fit(head: nn.Module, losses: Iterable[Tensor], steps: int, learning_rate: float, out: Path) -> None:
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, total_steps=steps, pct_start=0.05)
    for step, loss in enumerate(losses):
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(head.parameters(), 5)
        optimizer.step()
        scheduler.step()
        if step % 200 == 0:
            logging.info(f"step {step}  loss {loss.item():.3f}")
    write_file(out, save({name: tensor.contiguous() for name, tensor in head.state_dict().items()}))
