from dataclasses import replace

import pytest
from helpers import labelled

from crabsight.core.classes import class_from_name
from crabsight.core.errors import CrabsightError
from crabsight.data.roles import infer_classes


@pytest.mark.parametrize(
    ("names", "description"),
    [
        ("tail Tail 蟹尾 female_tail 母蟹脐", "part"),
        ("male 公 雄蟹 MaleCrab", "body, underside, male"),
        ("早熟母 precocious_female", "body, underside, female, precocious"),
        ("非早熟 non-precocious not_precocious no_precocious 无早熟 未性早熟", "body, normal"),
        ("back 背面", "body, shell-up"),
        ("fish 水母 公交车 backpack detail crab_trap not_crab", "no role"),
        ("crab_claw crabLeg female_claw 蟹钳 左螯 back_leg mouth", "part"),
        ("crab_no_claw crab_in_tray green_crab 大闸蟹", "body"),
    ],
)
def test_names_tell_roles(names, description):
    assert {class_from_name(name).describe() for name in names.split()} == {description}


def test_groups_tell_roles_and_overrides_win():
    photo = labelled("a", ("A", [0, 0, 90, 90]), ("B", [10, 10, 40, 40]))
    photos = [replace(photo, objects=tuple(replace(shape, group=1) for shape in photo.objects))]
    assert [object_class.role for object_class in infer_classes([photo])] == [None, None]
    assert [object_class.role for object_class in infer_classes(photos)] == ["body", "part"]
    overridden = infer_classes(photos, {"A": "female,precocious", "B": "none"})
    assert [object_class.describe() for object_class in overridden] == ["body, female, precocious", "no role"]
    with pytest.raises(CrabsightError, match="'leg' is not a role"):
        infer_classes(photos, {"A": "leg"})
