"""Install the Windows wheels of the training extra and of the tests into a folder.

usage: python packaging/wheels_for_tests.py FOLDER
"""

import sys
from importlib.metadata import version
from pathlib import Path

from build_windows import install_wheels

# Without their dependencies: on Linux, pip would take PyTorch's for Linux. The versions are this environment's.
NEED_TORCH = ("torch", "torchvision", "timm", "torch-pruning")
OTHERS = ("sympy", "networkx", "fsspec", "setuptools", "onnx", "safetensors", "huggingface-hub", "tqdm")
TESTS = (
    "pytest",
    "pytest-xdist",
    "hypothesis",
    "httpx",
    "httpx2",
    "openpyxl",
    "pandas",
    "babel",
    "harvesters",
    "supervision",
)

if __name__ == "__main__":
    install_wheels(folder := Path(sys.argv[1]), *OTHERS, *TESTS)
    install_wheels(folder, "--no-deps", *(f"{name}=={version(name).partition('+')[0]}" for name in NEED_TORCH))
