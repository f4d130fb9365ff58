"""The weights that a run starts from."""

import threading
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import numpy as np
import timm
import torch
from torch import Tensor, nn

from crabsight.core.errors import CrabsightError, first_line
from crabsight.models.edge import DEFAULT_BACKBONE, Edge, EdgeConfig
from crabsight.runtime.model_info import BUNDLED_FOLDER, ModelInfo
from crabsight.training.settings import Settings
from crabsight.training.weights import WEIGHTS_NAME, Model, read_tensors

_HUB_PATIENCE = 15  # seconds


def first_model(info: ModelInfo, settings: Settings) -> Model:
    torch.manual_seed(settings.seed)
    shape = {"classes": len(info.classes), "slots": int(info.slots.max()) + 1, "strides": info.framing.strides}
    if settings.origin in {"imagenet", "scratch"}:
        backbone = (settings.backbone or DEFAULT_BACKBONE).removeprefix("timm/")
        try:
            if not timm.is_model(backbone):
                raise ValueError("timm has no model of that name")
            network = Edge(EdgeConfig(**shape, backbone=backbone))  # type: ignore[arg-type]
        except (ValueError, RuntimeError, AssertionError, AttributeError) as error:
            raise CrabsightError(f"{backbone} cannot be a backbone: {first_line(error)}. Try resnet18.") from None
        if settings.origin == "imagenet":
            _load_backbone(network, Path(settings.backbone_file) if settings.backbone_file else _download(backbone))
        return Model(network, info)
    folder = BUNDLED_FOLDER if settings.origin == "bundled" else Path(settings.origin)
    if not folder.is_dir():
        raise CrabsightError(f"--from {folder}: no such run folder. Give bundled, imagenet, scratch or a run folder.")
    earlier = Model.load(folder / WEIGHTS_NAME)
    model = Model(Edge(replace(earlier.network.config, **shape)), info)  # type: ignore[arg-type]
    _inherit(model, earlier)
    return model


def early_layers(network: Edge) -> list[nn.Module]:
    """The backbone's layers before stride 8.

    They cost a third of a step, and on a few hundred photos they learn nothing that ImageNet has not taught them.
    """
    found: list[nn.Module] = []

    def note(layer: nn.Module, _inputs: object, output: Tensor) -> None:
        if output.ndim == 4 and output.shape[-1] >= 64 // 4:
            found.append(layer)

    layers = [layer for layer in network.backbone.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [layer.register_forward_hook(note) for layer in layers]
    with torch.no_grad():
        network.eval()(torch.zeros(1, 64, 64, 3, device=network.mean.device))
    for hook in hooks:
        hook.remove()
    return found


def _inherit(model: Model, earlier: Model) -> None:
    """Copy every layer that both have. Read-outs follow the classes, by name or else by meaning, never by order."""
    old_classes, new_classes = earlier.info.classes, model.info.classes
    by_name = {one.name: index for index, one in enumerate(old_classes)}
    by_meaning = {one.meaning: index for index, one in enumerate(old_classes) if one.role}
    old_slots = {one.role == "part": slot for one, slot in zip(old_classes, earlier.info.slots, strict=True)}
    rows: dict[str, dict[int, int]] = {"scores": {}, "offsets": {}}  # new row: old row
    for index, (one, slot) in enumerate(zip(new_classes, model.info.slots, strict=True)):
        if (match := by_name.get(one.name, by_meaning.get(one.meaning))) is not None:
            rows["scores"][index] = match
        old_slot = old_slots.get(one.role == "part", 0)
        rows["offsets"] |= dict(zip(8 * slot + np.arange(8), 8 * old_slot + np.arange(8), strict=True))

    old = earlier.network.state_dict()
    for name, tensor in model.network.state_dict().items():
        if name not in old:
            continue
        if (kind := name.rpartition(".")[0].rpartition(".")[2]) in rows:
            tensor[list(rows[kind])] = old[name][list(rows[kind].values())]
        else:
            tensor.copy_(old[name])


def _load_backbone(network: Edge, path: Path) -> None:
    tensors, _ = read_tensors(path)
    wanted = network.backbone.model.state_dict()
    if any(name not in tensors or tensors[name].shape != tensor.shape for name, tensor in wanted.items()):
        raise CrabsightError(f"{path}: not the weights of {network.config.backbone}. Name theirs with --backbone.")
    network.backbone.model.load_state_dict({name: tensors[name] for name in wanted})


def _download(backbone: str) -> Path:
    repository, file = timm.models.get_pretrained_cfg(backbone).hf_hub_id, "model.safetensors"
    if not repository:
        raise CrabsightError(f"{backbone} has no ImageNet weights on Hugging Face. Give them as --backbone-file.")
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file), str):
        return Path(cached)

    # A firewall that swallows packets keeps the hub's client retrying for minutes, so knock once with a deadline.
    answer: Future[object] = Future()

    def knock() -> None:
        try:
            answer.set_result(huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(repository, file)))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=knock, daemon=True).start()
    try:
        answer.result(_HUB_PATIENCE)
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except Exception as error:  # the hub's client passes on whatever its HTTP library raises
        raise CrabsightError(
            f"Cannot download {repository} ({first_line(error)}). Set HF_ENDPOINT to a mirror, give its {file} "
            "as --backbone-file, or use --from bundled, which needs no network."
        ) from None
