"""Masks from SAM 2.1: of each crab and its body, and of the things in crab-free photos."""

import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from crabsight.core.arrays import Array, Pixels
from crabsight.core.files import write_file
from crabsight.core.geometry import centres, sides
from crabsight.core.photos import read_photo
from crabsight.data.labels import LabelledPhoto

SAM = "facebook/sam2.1-hiera-tiny"
_CRAB_SIDE, _THING_SIDE = 1024, 512  # half of SAM's own side is four times as fast, but loses legs
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_ON_THE_BODY = np.array([[0, 0], [-0.25, 0], [0.25, 0], [0, -0.25], [0, 0.25]])  # in its sides, from its centre


@cache
def _sam(side: int) -> torch.nn.Module:
    from transformers import Sam2Config, Sam2Model

    config = Sam2Config.from_pretrained(SAM)
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    return Sam2Model.from_pretrained(SAM, config=config, use_kernels=False).eval()


@torch.no_grad()
def _masks(pixels: Pixels, side: int, *prompts: dict[str, Array]) -> list[tuple[Array, Array]]:
    """For each prompt, (objects, 3, height, width) masks and SAM's (objects, 3) guess of their IoU."""
    image = (cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA) / 255 - _MEAN) / _DEVIATION
    embeddings = _sam(side).get_image_embeddings(torch.tensor(image, dtype=torch.float32).permute(2, 0, 1)[None])
    scale, answers = side / np.array(pixels.shape[1::-1]), []
    for prompt in prompts:
        inputs = {
            name: torch.tensor(places * np.tile(scale, places.shape[-1] // 2), dtype=torch.float32)[None]
            for name, places in prompt.items()
        }
        output = _sam(side)(image_embeddings=embeddings, **inputs)
        logits = F.interpolate(output.pred_masks[0], pixels.shape[:2], mode="bicubic")
        answers.append((logits.numpy() > 0, output.iou_scores[0].numpy()))
    return answers


def segment_crab(photo: LabelledPhoto) -> dict[str, Array]:
    """Of SAM's three readings, the first of points on the body is the whole crab, and the last of its box the body."""
    box = next(shape.box for shape in photo.objects if shape.label != "tail")
    points = centres(box) + _ON_THE_BODY * sides(box)
    (whole, _), (body, _) = _masks(
        read_photo(photo.path).pixels, _CRAB_SIDE, {"input_points": points[None]}, {"input_boxes": box[None]}
    )
    return {"whole": whole[0, 0], "body": body[0, 2]}


def segment_things(photo: LabelledPhoto) -> dict[str, Array]:
    """The best mask at each of nine points, if SAM trusts it."""
    points = np.mgrid[1:4, 1:4].reshape(2, -1).T * (photo.width, photo.height) / 4
    ((masks, ious),) = _masks(read_photo(photo.path).pixels, _THING_SIDE, {"input_points": points[:, None]})
    return {"things": masks[np.arange(len(masks)), ious.argmax(axis=1)][ious.max(axis=1) > 0.8]}


def stored_masks(photos: Sequence[LabelledPhoto], folder: Path) -> list[Path]:
    """A file of masks for each photo, made unless it exists."""
    paths = [folder / f"{photo.path.parent.name}-{photo.path.stem}.npz" for photo in photos]
    for photo, path in zip(photos, paths, strict=True):
        if not path.exists():
            np.savez_compressed(buffer := io.BytesIO(), **(segment_crab if photo.objects else segment_things)(photo))
            write_file(path, buffer.getvalue())
    return paths
