"""Names for the arrays that pass between packages."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Pixels = NDArray[Any]  # (height, width, 3), RGB, uint8
