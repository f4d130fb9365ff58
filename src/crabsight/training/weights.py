"""A network with its metadata, in one safetensors file. Nothing is ever unpickled."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors
import torch
from safetensors.torch import save
from torch import Tensor

from crabsight.core.arrays import Array, Pixels
from crabsight.core.errors import CrabsightError
from crabsight.core.files import write_file
from crabsight.models.edge import Edge, EdgeConfig
from crabsight.runtime.model_info import METADATA_KEY, ModelInfo
from crabsight.runtime.pipeline import Pipeline

WEIGHTS_NAME = "weights.safetensors"


@dataclass(frozen=True)
class Model:
    network: Edge
    info: ModelInfo

    def pipeline(self) -> Pipeline:
        """The network behind the same pre- and post-processing as a model file."""
        network = self.network.eval()

        @torch.no_grad()
        def run(view: Pixels) -> tuple[Array, Array]:
            logits, offsets = network(torch.as_tensor(view[None], device=network.mean.device))
            return logits[0].sigmoid().cpu().numpy(), offsets[0].cpu().numpy()

        return Pipeline(self.info, run)

    def save(self, path: Path) -> None:
        layers = json.dumps({"family": "edge", **asdict(self.network.config)})
        write_tensors(path, self.network.state_dict(), {METADATA_KEY: self.info.to_json(), "network": layers})

    @classmethod
    def load(cls, path: Path) -> "Model":
        tensors, metadata = read_tensors(path)
        info = ModelInfo.from_json(metadata.get(METADATA_KEY), path)
        try:
            layers = json.loads(metadata["network"])
            if (family := layers.pop("family")) != "edge":
                raise CrabsightError(f"{path}: a {family!r} model, which this crabsight lacks. Upgrade crabsight.")
            network = Edge(EdgeConfig(**layers | {"strides": tuple(layers["strides"])}))
            network.load_state_dict(tensors)
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise CrabsightError(f"{path}: its layers do not match its description. Copy it again.") from None
        return cls(network, info)


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    write_file(path, save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    if not path.is_file():
        raise CrabsightError(f"{path}: no such file. Check the path, and that its run has finished.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copies, because Windows cannot replace a file that is still mapped.
            return {name: file.get_tensor(name).clone() for name in list(file.keys())}, file.metadata() or {}
    except safetensors.SafetensorError:
        raise CrabsightError(f"{path}: not a whole safetensors file. Pickled checkpoints are never opened.") from None
