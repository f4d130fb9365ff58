"""What a class of objects means, and what its name tells of that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

from crabsight.core.i18n import joined, tr, translate

_TRAIT_FIELDS = {
    **dict.fromkeys(("body", "part"), "role"),
    **dict.fromkeys(("underside", "shell-up"), "side"),
    **dict.fromkeys(("female", "male"), "sex"),
    **dict.fromkeys(("precocious", "normal"), "maturity"),
}
TRAITS = tuple(_TRAIT_FIELDS)
TITLES = {  # the names of traits, and of the shipped models' classes and points, which are shown in any language
    title.template: title
    for title in (
        *(tr("body"), tr("part"), tr("underside"), tr("shell-up"), tr("precocious"), tr("normal")),
        *(tr("female"), tr("male"), tr("back"), tr("tail"), tr("hinge"), tr("tip")),
    )
}
_PARTS = {
    "tail": "tail tails flap abdomen apron 尾部 尾巴 腹甲 尾 脐",
    "claw": "claw claws pincer pincers chela chelae cheliped chelipeds 螯足 钳子 螯 钳",
    "leg": "leg legs limb limbs 步足 腿 脚 爪",
    "mouth": "mouth mouthparts 口器 嘴巴 嘴 口",
    "eye": "eye eyes 眼睛 眼",
}
_VOCABULARY = {
    **_PARTS,
    "normal": "normal immature nonprecocious unprecocious 正常",
    "precocious": "precocious 性早熟 早熟",
    "female": "female females 雌性 雌 母",
    "male": "male males 雄性 雄 公",
    "shell-up": "back dorsal carapace 背面 背部 背甲 背",
    "underside": "underside ventral belly 腹面",
    "body": "crab crabs body juvenile 中华绒螯蟹 大闸蟹 螃蟹 河蟹 毛蟹 扣蟹 幼蟹 蟹",
    "not": "no non not without missing lost 没有 不是 非 未 不 无 没",
    "gear": "basket burrow cage food hole label meat net pot rope tag tank trap tray",  # as in crab_trap
    "handed": "左侧 右侧 左 右",
}
_MEANINGS = {word: meaning for meaning, words in _VOCABULARY.items() for word in words.split()}
_CHINESE = re.compile("|".join(sorted((word for word in _MEANINGS if not word.isascii()), key=len, reverse=True)))


@dataclass(frozen=True)
class ObjectClass:
    """A class and its role.

    Bodies exclude one another: a crab gets one of them. A part belongs to a body. A class without a role competes
    only with itself.
    """

    name: str
    role: Literal["body", "part"] | None = None
    side: Literal["underside", "shell-up"] | None = None
    sex: Literal["female", "male"] | None = None
    maturity: Literal["precocious", "normal"] | None = None
    points: tuple[str, ...] = ()  # the names of its key points

    @classmethod
    def with_traits(cls, name: str, traits: Sequence[str]) -> ObjectClass:
        """From some of `TRAITS`. Any trait but "part" makes it a body."""
        values: dict[str, Any] = {_TRAIT_FIELDS[trait]: trait for trait in traits}
        return cls(name, **{"role": "body" if traits else None, **values})

    @property
    def part_kind(self) -> str | None:
        """Such as "claw". A part whose name does not tell is taken for a tail."""
        if self.role != "part":
            return None
        return next((meaning for meaning in _meanings(self.name) if meaning in _PARTS), "tail")

    @property
    def meaning(self) -> tuple[str | None, ...] | None:
        """Equal for two names of one thing, such as tail and 蟹尾. None without a role."""
        return (self.role, self.part_kind, self.side, self.sex, self.maturity) if self.role else None

    def describe(self) -> str:
        traits = (self.role or tr("no role"), self.side, self.sex, self.maturity, *self.points)
        return joined(TITLES.get(trait, trait) for trait in traits if trait)


@lru_cache(maxsize=4096)
def class_from_name(name: str) -> ObjectClass:
    meanings = _meanings(name)
    if meanings[-1:] == ["gear"] and not re.search(r"(?i)(?<![a-z])(in|on|with)(?![a-z])", name):  # but crab_in_tray
        return ObjectClass(name)
    if _PARTS.keys() & meanings:
        return ObjectClass(name, "part")
    traits = [meaning for meaning in meanings if meaning in TRAITS]
    return ObjectClass.with_traits(name, ["underside", *traits] if {"female", "male"} & set(traits) else traits)


def class_title(name: str, language: str | None = None) -> str:
    return translate(TITLES.get(name, name), language)


def tail_names(classes: Sequence[ObjectClass]) -> list[str]:
    """The parts that have a hinge, or else those named as tails, or else any that may be one."""
    parts = [object_class for object_class in classes if object_class.role == "part"]
    return (
        [part.name for part in parts if "hinge" in part.points]
        or [part.name for part in parts if "tail" in _meanings(part.name)]
        or [part.name for part in parts if part.part_kind == "tail"]
    )


def _words(name: str) -> list[str]:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    # Chinese counts only if every character is known: 水母 is a jellyfish, not a female.
    return words if re.search(r"[\u4e00-\u9fff]", _CHINESE.sub("", name)) else words + _CHINESE.findall(name)


def _meanings(name: str) -> list[str]:
    """Of a name's known words. A negation makes "precocious" normal, and cancels any other: crab_no_claw is a crab."""
    meanings = []
    for before, meaning in pairwise([None, *map(_MEANINGS.get, _words(name))]):
        if meaning and before != "not":
            meanings.append(meaning)
        elif meaning == "precocious":
            meanings.append("normal")
    return meanings
