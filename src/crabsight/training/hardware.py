"""Where training runs, and at what precision."""

import shutil
from functools import cache

import torch

from crabsight.core.errors import log


@cache
def choose_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    if shutil.which("nvidia-smi"):
        cause = "cannot use its driver" if torch.version.cuda else "was built without CUDA"
        log.warning(
            f"This computer has NVIDIA's tools, but any card sits unused because this PyTorch {cause}. "
            "Training runs on the CPU. To use a card, install PyTorch as https://pytorch.org/get-started shows."
        )
    return torch.device("cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Only native bfloat16 is faster than float32. float16 is never used: GTX 16xx cards turn it into NaN."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
