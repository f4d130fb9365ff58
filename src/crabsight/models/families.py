"""The model families, the models that users can name, and how a network is described so that it can be built again."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, TypedDict, get_args, get_origin, get_type_hints

from torch import Tensor

from crabsight.core.errors import CrabsightError
from crabsight.models import edge, rtnet, spsd
from crabsight.models.losses.edge import edge_loss
from crabsight.models.losses.inputs import Loss
from crabsight.models.losses.rtnet import tood_loss
from crabsight.models.losses.spsd import yolo_loss
from crabsight.models.network import Config, Network
from crabsight.models.recipes import Recipe
from crabsight.models.size import deployed_parameters, gflops, set_widths, widths


@dataclass(frozen=True)
class Family:
    """All that training, export and pruning need to know about one architecture."""

    network: Callable[..., Network]  # takes a config and, if it has a backbone, optionally its ImageNet weights
    loss: Loss
    recipes: Mapping[str, Recipe]  # by the name that --preset takes
    models: Mapping[str, Config]  # by the name that --model takes
    prunable: bool


_RTNET = rtnet.ToodConfig(backbone="resnext50_32x4d.a1h_in1k", cbam=True, deformable="stage", neck="asff", p=0.4)
FAMILIES = {
    "edge": Family(edge.Edge, edge_loss, edge.RECIPES, {"edge": edge.EdgeConfig()}, prunable=True),
    "yolo": Family(
        spsd.Yolo,
        yolo_loss,
        spsd.RECIPES,
        {"yolov7-tiny": spsd.YoloConfig(), "spsd": spsd.YoloConfig(slim_neck=True, pconv=True, simam=True)},
        prunable=True,
    ),
    "tood": Family(
        rtnet.Tood,
        tood_loss,
        rtnet.RECIPES,
        {"tood": rtnet.ToodConfig(), "rtnet": _RTNET, "rtnet-small": replace(_RTNET, width=64)},
        prunable=False,
    ),
}
MODELS = {name: config for family in FAMILIES.values() for name, config in family.models.items()}
_ON_OFF = {"on": True, "off": False}


def configure(model: str, switches: Mapping[str, str]) -> Config:
    """A named model, with switches as users write them: {"simam": "off"}."""
    if model not in MODELS:
        raise CrabsightError(f"There is no model {model!r}. Choose from: {', '.join(MODELS)}.")
    config = MODELS[model]
    for name, text in switches.items():
        if name not in config.switches:
            raise CrabsightError(f"{model} has no switch {name!r}. It has: {', '.join(config.switches) or 'none'}.")
        config = replace(config, **{name: _switched(name, str(text), get_type_hints(type(config))[name])})
    return config


def _switched(name: str, text: str, kind: Any) -> Any:
    if kind is bool or get_origin(kind) is Literal:
        choices = _ON_OFF if kind is bool else {choice: choice for choice in get_args(kind)}
        if text in choices:
            return choices[text]
        raise CrabsightError(f"--switch {name}={text}: choose from {', '.join(choices)}.")
    if text.replace(".", "", 1).isdecimal() and 0 < float(text) <= 16:
        return float(text)
    raise CrabsightError(f"--switch {name}={text}: give a number above 0, up to 16.")


def build(config: Config, imagenet: Mapping[str, Tensor] | None = None) -> Network:
    network = FAMILIES[config.family].network
    return network(config) if imagenet is None else network(config, imagenet)


def describe(network: Network) -> dict[str, Any]:
    return {"family": network.config.family, **asdict(network.config), "widths": widths(network)}


def build_described(description: Mapping[str, Any]) -> Network:
    """The network that `describe` saw, with random weights."""
    fields = {name: _tuples(value) for name, value in description.items() if name not in {"family", "widths"}}
    default, *_ = FAMILIES[description["family"]].models.values()
    network = build(type(default)(**fields))
    set_widths(network, description.get("widths", {}))
    return network


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


class ModelSize(TypedDict):
    parameters: int
    gflops: float


def list_models() -> dict[str, ModelSize]:
    """Parameters and GFLOPs of each model as deployed, for one class at 640 px."""
    sizes: dict[str, ModelSize] = {}
    for name, config in MODELS.items():
        (network := build(config)).fold()
        sizes[name] = {"parameters": deployed_parameters(network), "gflops": round(gflops(network, 640), 2)}
    return sizes
