import json
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from crabsight.core.detections import Detections
from crabsight.core.files import write_file
from crabsight.data.formats.labelme import write_labelme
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


def with_key_points(photo):
    """Drawn crabs with three more points on each underside's body, two of them a left and right pair."""
    tails = {shape.group: shape for shape in photo.objects if shape.points}
    objects = []
    for shape in photo.objects:
        points = dict(shape.points)
        if shape.group in tails and not points:
            hinge, tip = (np.array(tails[shape.group].points[name]) for name in ("hinge", "tip"))
            centre = shape.box.reshape(2, 2).mean(axis=0)
            ahead = (tip - hinge) / np.hypot(*(tip - hinge)) * np.hypot(*(centre - hinge))
            right = np.array([-ahead[1], ahead[0]])
            places = {
                "left_spine": centre - 1.15 * right,
                "right_spine": centre + 1.15 * right,
                "navel": centre - 0.5 * ahead,
            }
            points = {name: tuple(place.tolist()) for name, place in places.items()}
        objects.append(replace(shape, points=points))
    return replace(photo, objects=tuple(objects))


def write_with_key_points(photos, folder):
    for photo in map(with_key_points, photos):
        write_file(folder / photo.name, photo.path.read_bytes())
        write_file((folder / photo.name).with_suffix(".json"), write_labelme(photo, photo.name))
    return folder
