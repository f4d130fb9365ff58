"""torchvision's Faster R-CNN and SSD, on the same ResNet-50, views, loop and evaluator as R-TNET."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torchvision
from torch import Tensor, nn
from torchvision.models import detection

from crabsight.core.detections import Detections
from crabsight.core.geometry import centres
from crabsight.core.photos import Photo
from crabsight.models.losses.inputs import LossInputs
from crabsight.models.network import Config, Network
from crabsight.runs.weights import Model
from crabsight.runtime.preprocess import whole_views
from crabsight.training.hardware import has_fast_bfloat16
from crabsight.training.hub import imagenet_weights

BASELINES = ("faster-rcnn", "ssd")
_BACKBONE = "resnet50.a1_in1k"


class Baseline(Network):
    """`forward` only prepares the images, because torchvision's detectors compute their own losses."""

    def __init__(self, kind: str, classes: int, side: int) -> None:
        super().__init__(Config(classes=classes, strides=(8,), backbone=_BACKBONE), (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
        resnet = torchvision.models.resnet50(norm_layer=torchvision.ops.FrozenBatchNorm2d)
        resnet.load_state_dict(imagenet_weights(_BACKBONE, None))
        stages = range(1, 5) if kind == "faster-rcnn" else range(2, 5)
        layers, widths = (
            {f"layer{stage}": str(at) for at, stage in enumerate(stages)},
            [128 << stage for stage in stages],
        )
        if kind == "faster-rcnn":
            pyramid = detection.backbone_utils.BackboneWithFPN(resnet, layers, widths, 256)
            self.detector = detection.FasterRCNN(pyramid, classes + 1, side, side, box_score_thresh=0.001)
        else:
            top = torchvision.ops.feature_pyramid_network.LastLevelP6P7(256, 256)
            pyramid = detection.backbone_utils.BackboneWithFPN(resnet, layers, widths, 256, top)
            del pyramid.out_channels  # SSD wants a list, and measures it when there is none
            anchors = detection.anchor_utils.DefaultBoxGenerator([[2]] * 5, 0.07, 0.9)
            self.detector = detection.ssd.SSD(pyramid, anchors, (side, side), classes + 1, score_thresh=0.001)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.normalised(images), torch.empty(0)

    def pretrained_parameters(self) -> Iterable[nn.Parameter]:
        return self.detector.backbone.body.parameters()

    def freeze(self) -> None:
        for layer in (self.detector.backbone.body.conv1, self.detector.backbone.body.layer1):
            layer.requires_grad_(False)


def baseline_loss(inputs: LossInputs, images: Tensor, _nothing: Tensor) -> dict[str, Tensor]:
    rows = zip(inputs.boxes, inputs.classes + 1, (inputs.present & ~inputs.ignored).cpu(), strict=True)
    targets = [{"boxes": boxes[shown], "labels": classes[shown]} for boxes, classes, shown in rows]
    with torch.autocast(images.device.type, torch.bfloat16, enabled=has_fast_bfloat16(images.device)):
        return inputs.network.get_submodule("detector")(list(images), targets)


@dataclass(frozen=True)
class BaselineModel(Model):
    @torch.no_grad()
    def predict(self, photo: Photo, min_score: float) -> Detections:
        (views, plan), parts = whole_views(photo.pixels, self.info.preprocess), []
        for index, view in enumerate(views):
            images, _ = self.network.eval()(torch.as_tensor(view[None], device=self.network.mean.device))
            output = self.network.get_submodule("detector")(list(images))[0]
            boxes, scores, labels = (output[name].cpu().numpy() for name in ("boxes", "scores", "labels"))
            boxes += np.tile(plan.corners[index], 2)
            own = (plan.nearest_view(centres(boxes)) == index) & (scores >= min_score)
            parts.append((boxes[own] / np.tile(plan.scale * photo.reduction, 2), scores[own], labels[own] - 1))
        boxes, scores, classes = (np.concatenate(column) for column in zip(*parts, strict=True))
        return Detections.of(boxes, scores, np.array(self.info.class_names)[classes])
