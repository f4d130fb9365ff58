"""95 % intervals of a share."""

import math

Z = 1.959964


def wilson(hits: int, total: int) -> tuple[float, float]:
    """The 95 % Wilson interval, which unlike the usual one stays honest for a share near zero."""
    middle, half = hits + Z**2 / 2, Z * math.sqrt(hits * (total - hits) / total + Z**2 / 4)
    return max(0, (middle - half) / (total + Z**2)), min(1, (middle + half) / (total + Z**2))
