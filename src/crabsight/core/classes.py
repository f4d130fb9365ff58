"""What a class of objects means."""

from dataclasses import dataclass
from typing import Literal

POINT_NAMES = ("hinge", "tip")  # where the flap meets the body's rear edge, and its free end
ON_A_BODY = 0.7  # the share of a part's box that must lie within a body's for it to be that crab's


@dataclass(frozen=True)
class ObjectClass:
    """A class and its role.

    Bodies exclude one another: a crab gets one of them. A part lies on a body and gets a second, closer look.
    A class without a role competes only with itself.
    """

    name: str
    role: Literal["body", "part"] | None = None
    side: Literal["underside", "shell-up"] | None = None
    sex: Literal["female", "male"] | None = None
    maturity: Literal["precocious", "normal"] | None = None
    points: tuple[str, ...] = ()

    @property
    def meaning(self) -> tuple[str | None, ...] | None:
        """Equal for two names of one thing, such as tail and 蟹尾. None without a role."""
        return (self.role, self.side, self.sex, self.maturity) if self.role else None

    def describe(self) -> str:
        traits = (self.role or "no role", self.side, self.sex, self.maturity, *self.points)
        return ", ".join(trait for trait in traits if trait)
