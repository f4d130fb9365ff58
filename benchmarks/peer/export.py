"""Export a model. INT8 is calibrated on data.yaml in the current folder. Runs in the peer's environment.

usage: PEER_PYTHON export.py WEIGHTS FORMAT PRECISION WIDTH HEIGHT TARGET
"""

import sys
from pathlib import Path

from offline import ultralytics

weights, file_format, precision, width, height, target = sys.argv[1:]
int8 = {"int8": True, "data": "data.yaml"} if precision == "int8" else {}
exported = ultralytics.YOLO(weights).export(format=file_format, imgsz=(int(height), int(width)), **int8)
Path(exported).rename(target)
