"""The two runtimes that can run a model file. Each is imported only when chosen."""

import base64
import os
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from crabsight.core.arrays import Array
from crabsight.core.errors import CrabsightError, first_line
from crabsight.core.i18n import tr
from crabsight.runtime.model_info import METADATA_KEY, VERIFIER, ModelInfo

INPUT_NAME, OUTPUT_NAMES = "image", ("scores", "offsets")
MAX_MODEL_BYTES = 2**31  # the limit of the ONNX format
_TINY_BYTES, _TINY_INPUT = 8e6, 256
CORES = os.process_cpu_count() or 1
# With 0, ONNX Runtime also pins each thread to a core, even to one that this process was told to keep off.
_ALL_THREADS = 0 if os.cpu_count() == CORES else CORES
_TINY_THREADS = 2 if CORES > 2 else 0


class OpenVino:
    name = "openvino"

    def __init__(self, graph: bytes, threads: int) -> None:
        import openvino

        self._core, self._threads = openvino.Core(), threads
        self._model = self._core.read_model(model=graph)
        self._request_for = lru_cache(maxsize=16)(self._compile)
        self.bfloat16 = (
            False  # left alone, OpenVINO would pick it wherever the CPU has it, which export has not checked
        )

    @staticmethod
    def has_bfloat16() -> bool:
        import openvino

        return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")

    def metadata(self, key: str) -> str | None:
        path = ["framework", key]
        return self._model.get_rt_info(path).astype(str) if self._model.has_rt_info(path) else None

    def __call__(self, images: Array) -> list[Array]:
        request, image, outputs = self._request_for(images.shape[1:])
        batched = [np.empty((len(images), *output.shape), output.dtype) for output in outputs]
        for index, pixels in enumerate(images):
            image[:] = pixels
            request.infer(share_outputs=True)
            for batch, output in zip(batched, outputs, strict=True):
                batch[index] = output
        return batched

    def _compile(self, shape: tuple[int, ...]) -> tuple[Any, Array, list[Array]]:
        """A request for one image of a fixed shape, which runs faster than a dynamic one, and views of its buffers."""
        self._model.reshape([1, *shape])
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if self.bfloat16 and self.has_bfloat16() else "f32",
            "INFERENCE_NUM_THREADS": self._threads,
        }
        request = self._core.compile_model(self._model, "CPU", settings).create_infer_request()
        return request, request.get_tensor(INPUT_NAME).data[0], [tensor.data[0] for tensor in request.output_tensors]


class OnnxRuntime:
    name = "onnxruntime"

    def __init__(self, graph: bytes, threads: int, *, cuda: bool = True) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or _ALL_THREADS
        options.log_severity_level = 4  # errors arrive as exceptions
        # Or the idle threads of a cascade's one network would keep a core from its other.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        cuda = cuda and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        providers = ["CUDAExecutionProvider", "CPUExecutionProvider"] if cuda else ["CPUExecutionProvider"]
        self.session = onnxruntime.InferenceSession(graph, options, providers=providers)
        self._graph, self.uses_cuda = graph, cuda

    def single_threaded(self) -> OnnxRuntime:
        return OnnxRuntime(self._graph, 1, cuda=False)

    def metadata(self, key: str) -> str | None:
        return self.session.get_modelmeta().custom_metadata_map.get(key)

    def __call__(self, images: Array) -> list[Array]:
        return self.session.run(None, {INPUT_NAME: images})


type Backend = OpenVino | OnnxRuntime
BACKENDS: dict[str, type[Backend]] = {"openvino": OpenVino, "onnxruntime": OnnxRuntime}
IS_X86 = platform.machine().lower() in {"x86_64", "amd64"}


def open_model(path: Path, backend: str | None, threads: int) -> tuple[ModelInfo, list[Backend]]:
    """A model file's metadata and networks. With `threads` 0 the runtime uses as many cores as help."""
    if backend and backend not in BACKENDS:
        raise CrabsightError(
            tr("There is no back end {backend!r}. Choose {names}.", backend=backend, names=" or ".join(BACKENDS))
        )
    if not path.is_file():
        raise CrabsightError(
            tr("{path}: no such model file. Give the model.onnx that `crabsight train` wrote.", path=path)
        )
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise CrabsightError(
            tr("{path}: over 2 GB, so not an ONNX model. Give the model.onnx of a training run.", path=path)
        )
    try:
        graph = path.read_bytes()
        if backend:
            return _load(path, graph, partial(BACKENDS[backend], threads=threads))
        return _load_on_best(path, graph, threads)
    except CrabsightError:
        raise
    except (ImportError, OSError) as error:
        if "DLL load failed" in str(error):
            raise CrabsightError(
                tr("The runtime cannot start. Install Microsoft's latest Visual C++ Redistributable for x64.")
            ) from None
        raise CrabsightError(
            tr(
                "{path}: {backend} cannot open it ({reason}).",
                path=path,
                backend=backend or "the runtime",
                reason=first_line(error),
            )
        ) from None
    except Exception:  # neither runtime has a base class for its errors
        raise CrabsightError(tr("{path}: not a readable ONNX model. Copy or export it again.", path=path)) from None


def _load(path: Path, graph: bytes, backend: Callable[[bytes], Backend]) -> tuple[ModelInfo, list[Backend]]:
    first = backend(graph)
    info = ModelInfo.from_json(first.metadata(METADATA_KEY), path)

    def crop_network(key: str) -> Backend:
        own = base64.b64decode(first.metadata(key) or "")
        # OpenVINO takes the verifier's INT8 graph without a word, and gives 0 for every crop.
        is_misread = key == VERIFIER and isinstance(first, OpenVino)
        return OnnxRuntime(own, 1, cuda=False) if is_misread else backend(own)

    with ThreadPoolExecutor() as pool:  # ONNX Runtime optimises a graph without the interpreter lock
        networks = [first, *pool.map(crop_network, info.preprocess.crop_networks)]
    for network in networks:
        if isinstance(network, OpenVino):
            network.bfloat16 = info.precision == "bfloat16"
    return info, networks


def is_tiny(info: ModelInfo) -> bool:
    return info.precision == "int8" and info.preprocess.photo_size <= _TINY_INPUT


def _load_on_best(path: Path, graph: bytes, threads: int) -> tuple[ModelInfo, list[Backend]]:
    """OpenVINO on x86, except for INT8 models that are tiny or dynamically quantised.

    Tiny ones run as fast on ONNX Runtime, which starts half a second sooner. More than two cores would not help
    them. OpenVINO runs dynamic quantisation in float.
    """
    if len(graph) <= _TINY_BYTES:
        info, networks = _load(path, graph, partial(OnnxRuntime, threads=threads or _TINY_THREADS, cuda=False))
        if is_tiny(info):
            return info, networks
    if b"DynamicQuantizeLinear" in graph:
        return _load(path, graph, partial(OnnxRuntime, threads=threads, cuda=False))
    return _load(path, graph, partial(OpenVino if IS_X86 else OnnxRuntime, threads=threads))
