"""One loss for each model family, and one for learning from another network."""

from collections.abc import Callable
from typing import TypeAlias

from torch import Tensor

from crabsight.training.losses.edge import edge_loss
from crabsight.training.losses.lesson import Lesson
from crabsight.training.losses.rtnet import tood_loss
from crabsight.training.losses.spsd import yolo_loss

Loss: TypeAlias = Callable[[Lesson, Tensor, Tensor], dict[str, Tensor]]  # of a network's logits and offsets

LOSSES: dict[str, Loss] = {"edge": edge_loss, "yolo": yolo_loss, "tood": tood_loss}
