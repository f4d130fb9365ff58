import json

import numpy as np
import torch
from PIL import Image

from crabsight.core.detections import Detections
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.models.recipes import Augmentation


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


def randomise(network):
    """In float64 and evaluation mode, with batch norms that differ from channel to channel and keep signals alive."""
    torch.manual_seed(0)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data.uniform_(0.3, 1)
            layer.bias.data.normal_(0, 0.3)
            layer.momentum = 1
    network.double().train()
    with torch.no_grad():
        own = hasattr(network, "normalised")
        network(torch.randint(256, (2, 160, 160, 3)) if own else torch.randn(2, 3, 64, 64, dtype=torch.float64))
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean += 0.01 * torch.randn_like(layer.running_mean)
    return network.eval()


def geometric_augmentation(**options):
    """One that changes no colour."""
    photometric = ("hue_and_saturation", "lighting", "glare", "blur", "gaussian_noise", "impulse_noise")
    return Augmentation(**dict.fromkeys(photometric, 0), **options)
