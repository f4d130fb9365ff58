"""The first stage of `general`: a head on cached DINOv2 features, which proposes bodies."""

import io
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from bundled_model import AUGMENTATION
from dino import PATCH, STRIDES, ProposalHead
from torch import nn
from training_set import TrainingSet

from crabsight.core.files import write_file
from crabsight.models.losses.edge import edge_loss
from crabsight.runs.weights import write_tensors
from crabsight.runtime.backends import OnnxRuntime
from crabsight.runtime.model_info import ModelInfo, PreprocessConfig
from crabsight.training.data.augment import Batch, Targets
from crabsight.training.data.cascade import CascadeAugmenter
from crabsight.training.data.loader import loss_inputs

VIEW, VIEW_SHARDS, VIEWS_A_SHARD = 24 * PATCH, 28, 100
_STEPS_A_UNIT = 12  # cached features are int8


def general_preprocess(bundled: PreprocessConfig) -> PreprocessConfig:
    """A body of 1/20 of the photo has 22 px in the view, and fills its crop."""
    views = {"roi": 8, "alignment": 2, "verification": 4}
    crops = {
        name: replace(roi, views=count, supersampling=4)
        for name, count in views.items()
        if (roi := getattr(bundled, name))
    }
    return PreprocessConfig(32 * PATCH, 1800, STRIDES, size_step=2 * PATCH, supersampling=4, **crops)


def cache_views(data: TrainingSet, info: ModelInfo, backbone: Path, folder: Path) -> None:
    if not (missing := [index for index in range(VIEW_SHARDS) if not (folder / f"{index}.npz").exists()]):
        return
    smooth = replace(general_preprocess(info.preprocess), decode_size=280)  # as its views are
    info, network = replace(info, preprocess=smooth), OnnxRuntime(backbone.read_bytes(), torch.get_num_threads())
    with data.samples(info, real_weight=0.6) as samples:
        augmenter = CascadeAugmenter(samples, info, AUGMENTATION, view_size=VIEW)
        for index in missing:
            images, targets, _ = augmenter.views(VIEWS_A_SHARD, np.random.default_rng(index), mosaic=True)
            features = [
                (network(image[None])[0][0] * _STEPS_A_UNIT).round().clip(-127, 127).astype(np.int8) for image in images
            ]
            np.savez(buffer := io.BytesIO(), features=np.array(features), **vars(targets))
            write_file(folder / f"{index}.npz", buffer.getvalue())


def train_proposal_head(info: ModelInfo, folder: Path, out: Path, steps: int) -> None:
    torch.manual_seed(0)
    shards, rng = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))], np.random.default_rng(0)
    features, head = [shard.pop("features") for shard in shards], ProposalHead().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.004, total_steps=steps, pct_start=0.05)
    for step in range(steps):
        at, rows = rng.integers(len(shards)), rng.choice(VIEWS_A_SHARD, 8, replace=False)
        targets = Targets(**{name: array[rows] for name, array in shards[at].items()})
        inputs = loss_inputs(head, info, 0, Batch(np.empty((len(rows), VIEW, VIEW, 0)), targets, "proposer"))
        loss = sum(edge_loss(inputs, *head(torch.from_numpy(features[at][rows]) / _STEPS_A_UNIT)).values())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(head.parameters(), 5)
        optimizer.step()
        scheduler.step()
        if step % 200 == 0:
            logging.info(f"step {step}  loss {loss.item():.3f}")
    write_tensors(out, head.state_dict(), {})
