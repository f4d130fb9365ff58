import json

import numpy as np
from PIL import Image

from crabsight.core.detections import Detections
from crabsight.data.labels import LabelledObject, LabelledPhoto


def detections(*rows):
    """From rows of label, box, and optionally score and points."""
    full = [(*row, *(1.0, np.full((2, 2), np.nan))[len(row) - 2 :]) for row in rows]
    labels, boxes, scores, points = zip(*full, strict=True) if full else ((),) * 4
    return Detections(
        np.array(boxes, float).reshape(-1, 4),
        np.array(scores, float),
        np.array(labels, str),
        np.array(points, float).reshape(-1, 2, 2),
        np.zeros(len(rows), bool),
    )


def labelled(name, *rows, split=None, size=(100, 100)):
    """A photo without a file, from rows of label and box."""
    objects = tuple(LabelledObject(label, np.array(box, float).reshape(2, 2)) for label, box in rows)
    return LabelledPhoto(name, *size, objects, split, name)


def save_noise(path, size=(60, 40), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(path)
    return path


def shape(label, points, kind="rectangle", group=None):
    return {"label": label, "points": points, "shape_type": kind, "group_id": group}


def save_labelme(path, *shapes, encoding="utf-8", **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {"shapes": shapes, "imagePath": f"{path.stem}.jpg", **fields}
    path.write_bytes(json.dumps(document, ensure_ascii=False).encode(encoding))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
