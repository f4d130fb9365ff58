"""ImageNet weights from Hugging Face."""

import threading
from concurrent.futures import Future
from pathlib import Path

import huggingface_hub
import timm
from torch import Tensor

from crabsight.core.errors import CrabsightError, first_line
from crabsight.runs.weights import read_tensors

_HUB_PATIENCE = 15  # seconds


def download(backbone: str) -> Path:
    repository, file = timm.models.get_pretrained_cfg(backbone).hf_hub_id, "model.safetensors"
    if not repository:
        raise CrabsightError(f"{backbone} has no ImageNet weights on Hugging Face. Give them as --backbone-file.")
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file), str):
        return Path(cached)

    # A firewall that swallows packets keeps the hub's client retrying for minutes, so knock once with a deadline.
    answer: Future[object] = Future()

    def knock() -> None:
        try:
            url = huggingface_hub.hf_hub_url(repository, file)
            answer.set_result(huggingface_hub.get_hf_file_metadata(url, timeout=_HUB_PATIENCE))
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


def imagenet_weights(backbone: str, file: str | None) -> dict[str, Tensor]:
    return read_tensors(Path(file) if file else download(backbone))[0]
