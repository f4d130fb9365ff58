"""The verifier of both shipped models: an ImageNet classifier, untrained further, asked only whether it sees a crab."""

from collections.abc import Sequence
from dataclasses import replace

import onnx
import timm
from torch import Tensor, nn

from crabsight.data.labels import LabelledPhoto
from crabsight.exporting.export import views_of
from crabsight.exporting.onnx_graph import crop_graph
from crabsight.exporting.quantise import quantise
from crabsight.models.network import Config, Network
from crabsight.models.proposer import BACKBONE
from crabsight.runtime.model_info import ModelInfo, RoiRefinement

VERIFICATION = RoiRefinement(160, 1.6, supersampling=2)  # wide enough to show legs
_CRABS = slice(118, 122)  # Dungeness, rock, fiddler and king crab


class _Verifier(Network):
    output_names = ("scores",)

    def __init__(self) -> None:
        classifier = timm.create_model(BACKBONE, pretrained=True)
        super().__init__(Config(strides=()), classifier.pretrained_cfg["mean"], classifier.pretrained_cfg["std"])
        self.classifier = classifier
        # As a convolution, so that it is quantised: it holds a third of the weights.
        self.classes = nn.Conv2d(*classifier.classifier.weight.shape[::-1], 1)
        self.classes.load_state_dict(
            {"weight": classifier.classifier.weight[..., None, None], "bias": classifier.classifier.bias}
        )

    def predictions(self, images: Tensor) -> tuple[Tensor]:
        model = self.classifier
        features = model.norm_head(model.conv_head(model.global_pool(model.forward_features(self.normalised(images)))))
        return (self.classes(features).flatten(1).softmax(dim=1)[:, _CRABS].sum(dim=1),)


def verifier_graph(calibration: Sequence[LabelledPhoto], info: ModelInfo) -> onnx.ModelProto:
    """In INT8 throughout, to keep `general` within its size."""
    wide = replace(info, preprocess=replace(info.preprocess, roi=replace(VERIFICATION, strides=(32,))))
    return quantise(crop_graph(_Verifier(), VERIFICATION), views_of(calibration, wide, 1, 4), exact_outputs=False)
