"""The two runtimes that can run a model file. Each is imported only when chosen."""

import platform
from functools import lru_cache
from pathlib import Path
from typing import Any

from crabsight.core.arrays import Array, Pixels
from crabsight.core.errors import CrabsightError, first_line
from crabsight.runtime.model_info import METADATA_KEY, ModelInfo

INPUT_NAME, OUTPUT_NAMES = "image", ("scores", "offsets")
MAX_MODEL_BYTES = 2**31  # the limit of the ONNX format
_TINY_BYTES, _TINY_INPUT = 2**20, 256


class OpenVino:
    name = "openvino"

    def __init__(self, path: Path, threads: int) -> None:
        import openvino

        self._core = openvino.Core()
        self._model = self._core.read_model(model=path.read_bytes())
        key = ["framework", METADATA_KEY]
        stored = self._model.get_rt_info(key).astype(str) if self._model.has_rt_info(key) else None
        self.info = ModelInfo.from_json(stored, path)
        # Left alone, OpenVINO would pick bfloat16 wherever the CPU has it, which export has not checked.
        bfloat16 = self.info.precision == "bfloat16" and self.has_bfloat16()
        self._settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": threads,
        }
        self._request_for = lru_cache(maxsize=16)(self._compile)

    @staticmethod
    def has_bfloat16() -> bool:
        import openvino

        return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")

    def __call__(self, view: Pixels) -> tuple[Array, Array]:
        request, image, scores, offsets = self._request_for(view.shape)
        image[:] = view
        request.infer(share_outputs=True)
        return scores.copy(), offsets.copy()

    def _compile(self, shape: tuple[int, ...]) -> tuple[Any, Array, Array, Array]:
        """A request for one fixed shape, which runs faster than a dynamic one, and views of its buffers."""
        self._model.reshape([1, *shape])
        request = self._core.compile_model(self._model, "CPU", self._settings).create_infer_request()
        image, scores, offsets = (request.get_tensor(name).data[0] for name in (INPUT_NAME, *OUTPUT_NAMES))
        return request, image, scores, offsets


class OnnxRuntime:
    name = "onnxruntime"

    def __init__(self, path: Path, threads: int, *, cuda: bool = True) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors arrive as exceptions
        cuda = cuda and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        providers = ["CUDAExecutionProvider", "CPUExecutionProvider"] if cuda else ["CPUExecutionProvider"]
        self._session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=providers)
        self.info = ModelInfo.from_json(self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)

    def __call__(self, view: Pixels) -> tuple[Array, Array]:
        scores, offsets = self._session.run(OUTPUT_NAMES, {INPUT_NAME: view[None]})
        return scores[0], offsets[0]


BACKENDS: dict[str, type[OpenVino | OnnxRuntime]] = {"openvino": OpenVino, "onnxruntime": OnnxRuntime}
IS_X86 = platform.machine().lower() in {"x86_64", "amd64"}


def open_model(path: Path, backend: str | None, threads: int) -> OpenVino | OnnxRuntime:
    """Load a model file. With `threads` 0 the runtime uses as many cores as help."""
    if backend and backend not in BACKENDS:
        raise CrabsightError(f"There is no back end {backend!r}. Choose {' or '.join(BACKENDS)}.")
    if not path.is_file():
        raise CrabsightError(f"{path}: no such model file. Give the model.onnx that `crabsight train` wrote.")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise CrabsightError(f"{path}: over 2 GB, so not an ONNX model. Give the model.onnx of a training run.")
    try:
        return BACKENDS[backend](path, threads) if backend else _best_for(path, threads)
    except CrabsightError:
        raise
    except (ImportError, OSError) as error:
        raise CrabsightError(f"{path}: {backend or 'the runtime'} cannot open it ({first_line(error)}).") from None
    except Exception:  # neither runtime has a base class for its errors
        raise CrabsightError(f"{path}: not a readable ONNX model. Copy or export it again.") from None


def _best_for(path: Path, threads: int) -> OpenVino | OnnxRuntime:
    """OpenVINO on x86, except for tiny INT8 models.

    Those run as fast on one core of ONNX Runtime, which starts half a second sooner and leaves the other cores to
    decode photos.
    """
    if path.stat().st_size <= _TINY_BYTES:
        network = OnnxRuntime(path, threads or 1, cuda=False)
        if network.info.precision == "int8" and network.info.preprocess.photo_size <= _TINY_INPUT:
            return network
    return OpenVino(path, threads) if IS_X86 else OnnxRuntime(path, threads)
