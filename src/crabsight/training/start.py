"""The network and weights that a run starts from."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from crabsight.core.errors import CrabsightError, first_line
from crabsight.core.geometry import sides
from crabsight.data.labels import LabelledPhoto
from crabsight.data.roles import infer_classes
from crabsight.models.edge import EdgeConfig
from crabsight.models.families import build
from crabsight.models.network import Config, Network
from crabsight.models.size import set_widths, widths
from crabsight.models.spsd import YoloConfig
from crabsight.runtime.model_info import ModelInfo
from crabsight.training.anchors import refitted
from crabsight.training.framing import choose_framing
from crabsight.training.hub import download
from crabsight.training.settings import Settings
from crabsight.training.weights import Model, read_tensors


def first_model(photos: Sequence[LabelledPhoto], settings: Settings) -> Model:
    """A model for the classes and object sizes of these training photos."""
    config, earlier = settings.config, settings.earlier
    classes = infer_classes(photos, settings.roles)
    fixed_strides = None if isinstance(config, EdgeConfig) else config.strides
    if fixed_strides:  # nor does a published model predict points
        classes = tuple(replace(one, points=()) for one in classes)
    info = ModelInfo(classes, choose_framing(photos, classes, settings.recipe.input_size, fixed_strides))
    config = replace(config, classes=len(classes))
    if isinstance(config, EdgeConfig):
        if earlier and "pruned" in earlier.info.trained_on:  # a new level would not fit its narrowed layers
            info = replace(info, framing=replace(info.framing, strides=config.strides))
        config = replace(config, slots=int(info.slots.max()) + 1, strides=info.framing.strides)
    elif isinstance(config, YoloConfig):
        sizes = [sides(one.truth.boxes) * info.framing.photo_size / max(one.width, one.height) for one in photos]
        config = replace(config, anchors=refitted(np.concatenate(sizes), config.anchors))
        config = replace(config, implicit=config.implicit and not earlier)
    torch.manual_seed(settings.seed)
    return _inheriting(Model(build(config), info), earlier) if earlier else Model(_fresh(config, settings), info)


def imagenet_weights(backbone: str, file: str | None) -> dict[str, Tensor]:
    return read_tensors(Path(file) if file else download(backbone))[0]


def _fresh(config: Config, settings: Settings) -> Network:
    try:
        network = build(config)  # first, so that a wrong name is not taken for a failed download
    except (ValueError, RuntimeError, AssertionError, AttributeError) as error:
        raise CrabsightError(f"{config.backbone} cannot be a backbone: {first_line(error)}. Try resnet50.") from None
    if settings.origin != "imagenet" or not config.backbone:
        return network
    try:
        return build(config, imagenet_weights(config.backbone, settings.backbone_file))
    except KeyError:
        raise CrabsightError(
            f"{settings.backbone_file}: not the weights of {config.backbone}. Name theirs with --backbone."
        ) from None


@torch.no_grad()
def _inheriting(model: Model, earlier: Model) -> Model:
    """Copy every layer that both have. Read-outs follow the classes, by name or else by meaning, never by order."""
    (old := copy.deepcopy(earlier.network)).fold()
    old_classes, new_classes = earlier.info.classes, model.info.classes
    by_name = {one.name: index for index, one in enumerate(old_classes)}
    by_meaning = {one.meaning: index for index, one in enumerate(old_classes) if one.role}
    old_slots = {one.role == "part": slot for one, slot in zip(old_classes, earlier.info.slots.tolist(), strict=True)}
    slots = {
        slot: old_slots.get(one.role == "part", 0) for one, slot in zip(new_classes, model.info.slots, strict=True)
    }
    had = old.read_outs(range(len(old_classes)), range(earlier.info.slots.max() + 1))
    needs = model.network.read_outs(
        [by_name.get(one.name, by_meaning.get(one.meaning)) for one in new_classes], [slots[at] for at in sorted(slots)]
    )

    new_layers, old_layers, old_widths = dict(model.network.named_modules()), dict(old.named_modules()), widths(old)
    for name in new_layers.keys() & old_layers.keys():
        layer, source = new_layers[name], old_layers[name]
        if name in old_widths:
            outputs, *inputs = old_widths[name]
            set_widths(model.network, {name: [len(needs[layer]) if layer in needs else outputs, *inputs]})
        for key, tensor in layer.state_dict().items():
            if layer in needs:
                for row, meaning in enumerate(needs[layer]):
                    if meaning in had[source]:
                        tensor[row] = getattr(source, key)[had[source].index(meaning)]
            elif "." not in key:
                tensor.copy_(getattr(source, key))
    pruned = {key: value for key, value in earlier.info.trained_on.items() if key == "pruned"}
    return Model(model.network, replace(model.info, trained_on=pruned))
