"""Names for the arrays that pass between packages."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[Any]  # (height, width, 3), RGB, uint8
