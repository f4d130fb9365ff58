"""The network and weights that a run starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from crabsight.core.classes import ObjectClass
from crabsight.core.errors import CrabsightError, first_line
from crabsight.core.geometry import sides
from crabsight.core.keypoints import TAIL_POINTS
from crabsight.data.labels import LabelledObject, LabelledPhoto
from crabsight.data.roles import infer_classes
from crabsight.models.edge import EdgeConfig
from crabsight.models.families import build
from crabsight.models.network import Config, Network
from crabsight.models.proposer import BACKBONE as PROPOSER_BACKBONE
from crabsight.models.size import set_widths, widths
from crabsight.runs.weights import WEIGHTS_NAME, Model
from crabsight.runtime.model_info import BUNDLED_FOLDER, CASCADE_POSTPROCESS, ModelInfo, PostprocessConfig
from crabsight.training.hub import imagenet_weights
from crabsight.training.input_size import ALIGNMENT, choose_body_roi, choose_preprocess, has_tiny_class
from crabsight.training.settings import Settings


def initial_model(
    photos: Sequence[LabelledPhoto], settings: Settings, stored: Mapping[str, Any] | None = None
) -> Model:
    """A model for the classes and object sizes of these training photos.

    `edge` is a cascade where the labels suit one, unless the run that it starts from, or the `stored` layers of one
    that resumes, say otherwise. It gains an aligner only from ImageNet: one from scratch would spoil short runs.
    """
    config, earlier, recipe = settings.config, settings.earlier, settings.recipe
    classes = infer_classes(photos, settings.roles)
    if isinstance(config, EdgeConfig):
        may_cascade = (config.cascade or not earlier) if stored is None else stored.get("cascade")
        roi = choose_body_roi(photos, classes, recipe.augmentation.scales, config.strides) if may_cascade else None
        preprocess = choose_preprocess(photos, classes, recipe.input_size, body_roi=roi)
        if not roi and stored is not None:
            preprocess = replace(preprocess, strides=tuple(stored.get("strides", preprocess.strides)))
        elif not roi and has_tiny_class(photos, classes, preprocess.photo_size):
            preprocess = replace(preprocess, strides=tuple(sorted({8, *preprocess.strides})))
        if not roi and earlier and "pruned" in earlier.info.trained_on:  # a new level would not fit its narrowed layers
            preprocess = replace(preprocess, strides=config.strides)
        postprocess = CASCADE_POSTPROCESS if roi else PostprocessConfig()
        tails = _whole_tails(photos, classes)
        may_align = (config.aligns or settings.origin == "imagenet") if stored is None else stored.get("aligns")
        if aligns := bool(roi and tails and may_align):
            preprocess = replace(preprocess, alignment=ALIGNMENT)
            if sum(tail.is_box for tail in tails) > len(tails) / 2:  # from which it cannot learn the user's outlines
                postprocess = replace(postprocess, aligned_box_weight=0)
        info = ModelInfo(classes, preprocess, postprocess=postprocess)
        strides = config.strides if roi else preprocess.strides
        config = replace(
            config,
            slots=int(info.slots.max()) + 1,
            points=len(info.point_names),
            strides=strides,
            cascade=bool(roi),
            aligns=aligns,
        )
    else:  # a published model predicts no points
        classes = tuple(replace(object_class, points=()) for object_class in classes)
        info = ModelInfo(classes, choose_preprocess(photos, classes, recipe.input_size, config.strides))
    config = replace(config, classes=len(classes))
    sizes = [sides(photo.truth.boxes) * info.preprocess.photo_size / max(photo.width, photo.height) for photo in photos]
    config = config.fitted_to(np.concatenate(sizes))
    torch.manual_seed(settings.seed)
    return _inheriting(Model(build(config), info), earlier) if earlier else Model(_fresh(config, settings), info)


def _whole_tails(photos: Sequence[LabelledPhoto], classes: Sequence[ObjectClass]) -> list[LabelledObject]:
    """Those with a hinge and a tip, if the model has no other points."""
    if any(known.points and (known.role, {*known.points}) != ("part", {*TAIL_POINTS}) for known in classes):
        return []
    named = {known.name for known in classes if known.points}
    return [shape for photo in photos for shape in photo.objects if shape.label in named and len(shape.points) == 2]


def _fresh(config: Config, settings: Settings) -> Network:
    try:
        network = build(config)  # first, so that a wrong name is not taken for a failed download
    except (ValueError, RuntimeError, AssertionError, AttributeError) as error:
        raise CrabsightError(f"{config.backbone} cannot be a backbone: {first_line(error)}. Try resnet50.") from None
    if settings.origin != "imagenet" or not config.backbone:
        return network
    try:
        network = build(config, imagenet_weights(config.backbone, settings.backbone_file))
    except KeyError:
        raise CrabsightError(
            f"{settings.backbone_file}: not the weights of {config.backbone}. Name theirs with --backbone."
        ) from None
    if network.proposer and config.backbone != PROPOSER_BACKBONE:  # whose weights would be one more download
        bundled = Model.load(BUNDLED_FOLDER / WEIGHTS_NAME).network
        network.proposer, network.aligner = bundled.proposer, network.aligner and bundled.aligner
    return network


@torch.no_grad()
def _inheriting(model: Model, earlier: Model) -> Model:
    """Copy every layer that both have. Read-outs follow the classes, by name or else by meaning, never by order."""
    old = earlier.network
    old_classes, new_classes = earlier.info.classes, model.info.classes
    by_name = {object_class.name: index for index, object_class in enumerate(old_classes)}
    by_meaning = {object_class.meaning: index for index, object_class in enumerate(old_classes) if object_class.role}
    old_slots = {
        object_class.role == "part": slot
        for object_class, slot in zip(old_classes, earlier.info.slots.tolist(), strict=True)
    }
    slots = {
        slot: old_slots.get(object_class.role == "part", 0)
        for object_class, slot in zip(new_classes, model.info.slots, strict=True)
    }
    had = old.prediction_layers(range(len(old_classes)), range(earlier.info.slots.max() + 1), earlier.info.point_names)
    needs = model.network.prediction_layers(
        [by_name.get(object_class.name, by_meaning.get(object_class.meaning)) for object_class in new_classes],
        [slots[at] for at in sorted(slots)],
        model.info.point_names,
    )

    new_layers, old_layers, old_widths = dict(model.network.named_modules()), dict(old.named_modules()), widths(old)
    for name in new_layers.keys() & old_layers.keys():
        layer, source = new_layers[name], old_layers[name]
        if name in old_widths:
            outputs, *inputs = old_widths[name]
            set_widths(model.network, {name: [len(needs[layer]) if layer in needs else outputs, *inputs]})
        for key, tensor in layer.state_dict().items():
            if layer in needs:
                for row, meaning in enumerate(needs[layer]):
                    if meaning in had[source]:
                        tensor[row] = getattr(source, key)[had[source].index(meaning)]
            elif "." not in key:
                tensor.copy_(getattr(source, key))
    pruned = {key: value for key, value in earlier.info.trained_on.items() if key == "pruned"}
    return Model(model.network, replace(model.info, trained_on=pruned))
