"""A network with its metadata, in one safetensors file. Nothing is ever unpickled."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import safetensors
import torch
from safetensors.torch import save
from torch import Tensor

from crabsight.core.arrays import Array
from crabsight.core.detections import Detections
from crabsight.core.errors import CrabsightError
from crabsight.core.files import write_file
from crabsight.core.i18n import tr
from crabsight.core.photos import Photo
from crabsight.models.families import build_described, describe
from crabsight.models.network import Network
from crabsight.runtime.model_info import METADATA_KEY, ModelInfo
from crabsight.runtime.pipeline import Pipeline

WEIGHTS_NAME = "weights.safetensors"


@dataclass(frozen=True)
class Model:
    network: Network
    info: ModelInfo

    @torch.no_grad()
    def predict(self, photo: Photo, min_score: float) -> Detections:
        """Detect, with the same pre- and post-processing as a model file."""
        network = self.network.eval() if self.network.training else self.network
        return Pipeline(self.info, [partial(infer, stage) for stage in network.cascade_stages]).predict(
            photo, min_score
        )

    def save(self, path: Path) -> None:
        layers = json.dumps(describe(self.network))
        write_tensors(path, self.network.state_dict(), {METADATA_KEY: self.info.to_json(), "network": layers})

    @classmethod
    def load(cls, path: Path) -> Model:
        tensors, metadata = read_tensors(path)
        info = ModelInfo.from_json(metadata.get(METADATA_KEY), path)
        try:
            network = build_described(json.loads(metadata["network"]))
            network.load_state_dict(tensors)
        except KeyError, TypeError, ValueError, RuntimeError, AttributeError, IndexError:
            raise CrabsightError(
                tr("{path}: not layers that this crabsight knows. Copy it again, or upgrade.", path=path)
            ) from None
        return cls(network.eval(), info)


def infer(network: Network, images: Array) -> list[Array]:
    return [output.cpu().numpy() for output in network.predictions(torch.as_tensor(images, device=network.mean.device))]


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    write_file(path, save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    if not path.is_file():
        raise CrabsightError(tr("{path}: no such file. Check the path, and that its run has finished.", path=path))
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copies, because Windows cannot replace a file that is still mapped.
            return {name: file.get_tensor(name).clone() for name in list(file.keys())}, file.metadata() or {}
    except safetensors.SafetensorError:
        raise CrabsightError(
            tr("{path}: not a whole safetensors file. Pickled checkpoints are never opened.", path=path)
        ) from None
