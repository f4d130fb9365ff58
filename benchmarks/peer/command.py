"""The `yolo` command, kept off the network."""

import sys

import offline  # noqa: F401
from ultralytics.cfg import entrypoint

sys.argv[0] = "yolo"  # under any other name, it keeps every result in memory
entrypoint()
