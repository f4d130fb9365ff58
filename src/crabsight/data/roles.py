"""What each class means, from its name and from the shapes that share its group."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from crabsight.core.classes import TRAITS, ObjectClass, class_from_name
from crabsight.core.detections import ON_A_BODY
from crabsight.core.errors import CrabsightError
from crabsight.core.geometry import areas, coverage
from crabsight.core.i18n import tr
from crabsight.data.labels import LabelledObject, LabelledPhoto, class_names, point_names_in


def infer_classes(
    photos: Sequence[LabelledPhoto], overrides: Mapping[str, str] | None = None
) -> tuple[ObjectClass, ...]:
    """Classes in order of name."""
    objects = [shape for photo in photos for shape in photo.objects]
    with_point = {(shape.label, name) for shape in objects for name in shape.points}
    point_names = point_names_in(photos)
    grouped = _roles_from_groups(photos)
    classes = []
    for name in class_names(photos):
        found = class_from_name(name)
        if name in grouped and found.role != "part":
            found = ObjectClass(name, "part") if grouped[name] == "part" else replace(found, role="body")
        classes.append(replace(found, points=tuple(point for point in point_names if (name, point) in with_point)))
    return with_roles(classes, overrides or {})


def with_roles(classes: Sequence[ObjectClass], overrides: Mapping[str, str]) -> tuple[ObjectClass, ...]:
    """An override reads like "body,female,precocious", or "none" for no role."""
    names = [object_class.name for object_class in classes]
    if unknown := set(overrides) - set(names):
        raise CrabsightError(
            tr("No class is named {unknown!r}. The classes are: {names}.", unknown=min(unknown), names=", ".join(names))
        )
    changed = {name: ObjectClass.with_traits(name, _override_traits(name, text)) for name, text in overrides.items()}
    return tuple(
        replace(changed.get(object_class.name, object_class), points=object_class.points) for object_class in classes
    )


def _override_traits(name: str, text: str) -> list[str]:
    traits = [trait for trait in re.split(r"[,\s]+", text.casefold()) if trait not in {"", "none"}]
    if unknown := set(traits) - set(TRAITS):
        raise CrabsightError(
            tr(
                "{unknown!r} is not a role for {name!r}. Choose from none, {names}.",
                unknown=min(unknown),
                name=name,
                names=", ".join(TRAITS),
            )
        )
    return traits


def _roles_from_groups(photos: Iterable[LabelledPhoto]) -> dict[str, str]:
    """A shape that lies within a much larger one of its group is a part of it."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for photo in photos:
        groups: dict[object, list[LabelledObject]] = defaultdict(list)
        for shape in photo.objects:
            groups[shape.group].append(shape)
        groups.pop(None, None)
        for members in groups.values():
            body, *rest = sorted(members, key=lambda shape: -float(areas(shape.box)))
            for shape in rest:
                inside = coverage(shape.box[None], body.box[None]).item() > ON_A_BODY
                if inside and shape.label != body.label and areas(shape.box) < 0.7 * areas(body.box):
                    votes[body.label]["body"] += 1
                    votes[shape.label]["part"] += 1
    return {name: counts.most_common(1)[0][0] for name, counts in votes.items()}
