"""What each class means, from its name and from the shapes that share its group."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from crabsight.core.classes import POINT_NAMES, ObjectClass
from crabsight.core.errors import CrabsightError
from crabsight.core.geometry import areas, intersection_area
from crabsight.data.labels import LabelledObject, LabelledPhoto

_FIELDS = {
    **dict.fromkeys(("body", "part"), "role"),
    **dict.fromkeys(("underside", "shell-up"), "side"),
    **dict.fromkeys(("female", "male"), "sex"),
    **dict.fromkeys(("precocious", "normal"), "maturity"),
}
# Longer Chinese words come first, so that 非早熟 (not precocious) is never read as 早熟.
_VOCABULARY = {
    "normal": "normal immature nonprecocious 非早熟 未早熟 不早熟 正常",
    "precocious": "precocious 性早熟 早熟",
    "part": "tail tails flap abdomen apron 尾部 尾巴 腹甲 尾 脐",
    "female": "female females 雌性 雌 母",
    "male": "male males 雄性 雄 公",
    "shell-up": "back dorsal carapace 背面 背部 背甲 背",
    "underside": "underside ventral belly 腹面",
    "body": "crab crabs body juvenile 中华绒螯蟹 大闸蟹 螃蟹 河蟹 毛蟹 扣蟹 幼蟹 蟹",
}
_MEANINGS = {word: meaning for meaning, words in _VOCABULARY.items() for word in words.split()}
_CHINESE = re.compile("|".join(word for word in _MEANINGS if not word.isascii()))


def infer_classes(
    photos: Sequence[LabelledPhoto], overrides: Mapping[str, str] | None = None
) -> tuple[ObjectClass, ...]:
    """Classes in order of name."""
    objects = [shape for photo in photos for shape in photo.objects]
    names = sorted({shape.label for shape in objects})
    with_point = {(shape.label, name) for shape in objects for name in shape.points}
    grouped = _roles_from_groups(photos)
    classes = []
    for name in names:
        found = class_from_name(name)
        if name in grouped and found.role != "part":
            found = ObjectClass(name, "part") if grouped[name] == "part" else replace(found, role="body")
        classes.append(replace(found, points=tuple(point for point in POINT_NAMES if (name, point) in with_point)))
    return with_roles(classes, overrides or {})


def with_roles(classes: Sequence[ObjectClass], overrides: Mapping[str, str]) -> tuple[ObjectClass, ...]:
    """An override reads like "body,female,precocious", or "none" for no role."""
    names = [object_class.name for object_class in classes]
    if unknown := set(overrides) - set(names):
        raise CrabsightError(f"No class is named {min(unknown)!r}. The classes are: {', '.join(names)}.")
    changed = {name: _with_traits(name, _override_traits(name, text)) for name, text in overrides.items()}
    return tuple(
        replace(changed.get(object_class.name, object_class), points=object_class.points) for object_class in classes
    )


def class_from_name(name: str) -> ObjectClass:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    words = re.findall(r"[a-z]+", re.sub(r"\b(non|not)[-_ ]*precocious", "normal", spaced.replace("_", " ")))
    # Chinese counts only if every character is known: 水母 is a jellyfish, not a female.
    if not re.search(r"[\u4e00-\u9fff]", _CHINESE.sub("", name)):
        words += _CHINESE.findall(name)
    traits = [_MEANINGS[word] for word in words if word in _MEANINGS]
    if "part" in traits:
        return ObjectClass(name, "part")
    sex_shows = {"female", "male"} & set(traits)
    return _with_traits(name, ["underside", *traits] if sex_shows else traits)


def _with_traits(name: str, traits: Sequence[str]) -> ObjectClass:
    values: dict[str, Any] = {_FIELDS[trait]: trait for trait in traits}
    return ObjectClass(name, **{"role": "body" if traits else None, **values})


def _override_traits(name: str, text: str) -> list[str]:
    traits = [trait for trait in re.split(r"[,\s]+", text.casefold()) if trait not in {"", "none"}]
    if unknown := set(traits) - set(_FIELDS):
        raise CrabsightError(f"{min(unknown)!r} is not a role for {name!r}. Choose from none, {', '.join(_FIELDS)}.")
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
                inside = intersection_area(body.box[None], shape.box[None]).item() > 0.5 * areas(shape.box)
                if inside and shape.label != body.label and areas(shape.box) < 0.7 * areas(body.box):
                    votes[body.label]["body"] += 1
                    votes[shape.label]["part"] += 1
    return {name: counts.most_common(1)[0][0] for name, counts in votes.items()}
