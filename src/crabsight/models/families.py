"""The models that users can name, and how a network is described so that it can be built again."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

from torch import Tensor

from crabsight.core.errors import CrabsightError
from crabsight.models.edge import Edge, EdgeConfig
from crabsight.models.network import Config, Network
from crabsight.models.rtnet import Tood, ToodConfig
from crabsight.models.size import deployed_parameters, gflops, set_widths, widths
from crabsight.models.spsd import Yolo, YoloConfig

_RTNET = ToodConfig(backbone="resnext50_32x4d.a1h_in1k", cbam=True, deformable="stage", neck="asff", p=0.4)
MODELS: dict[str, Config] = {
    "edge": EdgeConfig(),
    "yolov7-tiny": YoloConfig(),
    "spsd": YoloConfig(slim_neck=True, pconv=True, simam=True),
    "tood": ToodConfig(),
    "rtnet": _RTNET,
    "rtnet-small": replace(_RTNET, width=64),
}
_FAMILIES: dict[str, tuple[Any, Any]] = {
    "edge": (EdgeConfig, Edge),
    "yolo": (YoloConfig, Yolo),
    "tood": (ToodConfig, Tood),
}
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
    network = _FAMILIES[config.family][1]
    return network(config) if imagenet is None else network(config, imagenet)


def describe(network: Network) -> dict[str, Any]:
    return {"family": network.config.family, **asdict(network.config), "widths": widths(network)}


def build_described(description: Mapping[str, Any]) -> Network:
    """The network that `describe` saw, with random weights."""
    fields = {name: _tuples(value) for name, value in description.items() if name not in {"family", "widths"}}
    network = build(_FAMILIES[description["family"]][0](**fields))
    set_widths(network, description.get("widths", {}))
    return network


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def list_models() -> dict[str, dict[str, float]]:
    """Parameters and GFLOPs of each model as deployed, for one class at 640 px."""
    sizes = {}
    for name, config in MODELS.items():
        (network := build(config)).fold()
        sizes[name] = {"parameters": deployed_parameters(network), "gflops": round(gflops(network, 640), 2)}
    return sizes
