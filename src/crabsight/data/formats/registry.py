"""The label formats."""

from crabsight.data.formats.coco import COCO
from crabsight.data.formats.colabeler import COLABELER, COLABELER_JSON
from crabsight.data.formats.createml import CREATEML
from crabsight.data.formats.cvat import CVAT
from crabsight.data.formats.dota import DOTA
from crabsight.data.formats.isat import ISAT
from crabsight.data.formats.label_studio import LABEL_STUDIO
from crabsight.data.formats.labelme import LABELME
from crabsight.data.formats.labelme_xml import LABELME_XML
from crabsight.data.formats.via import VIA
from crabsight.data.formats.voc import VOC
from crabsight.data.formats.yolo import YOLO

# Richest first: that one counts where a photo has several.
FORMATS = (
    LABELME,
    CVAT,
    LABEL_STUDIO,
    ISAT,
    VIA,
    COCO,
    COLABELER,
    COLABELER_JSON,
    LABELME_XML,
    VOC,
    CREATEML,
    DOTA,
    YOLO,
)
FORMAT_NAMES = tuple(kind.name for kind in FORMATS)
