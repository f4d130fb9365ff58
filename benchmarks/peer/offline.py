"""Ultralytics, kept off the network. It is AGPL, so it only ever runs in a process and environment of its own."""

import os
from pathlib import Path

os.environ.update(YOLO_OFFLINE="1", YOLO_CONFIG_DIR=str(Path.cwd()), OPENVINO_TELEMETRY_OPTOUT="1")

import ultralytics

ultralytics.settings.update(sync=False)
