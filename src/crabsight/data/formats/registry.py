"""The label formats."""

from crabsight.data.formats.coco import COCO
from crabsight.data.formats.cvat import CVAT
from crabsight.data.formats.labelme import LABELME
from crabsight.data.formats.voc import VOC
from crabsight.data.formats.yolo import YOLO

FORMATS = (LABELME, CVAT, COCO, VOC, YOLO)  # richest first: that one counts where a photo has several
FORMAT_NAMES = tuple(kind.name for kind in FORMATS)
