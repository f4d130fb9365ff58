"""Anchors that can reach the user's objects."""

import cv2
import numpy as np

from crabsight.core.arrays import Array

Anchors = tuple[tuple[float, float], ...]

MAX_ANCHOR_RATIO = 4.0  # an anchor can stretch this far, along each side
_ENOUGH = 0.98


def reached_share(sizes: Array, anchors: Anchors) -> float:
    """Of (n, 2) widths and heights, the share that some anchor can stretch to."""
    return float((abs(np.log(sizes[:, None] / anchors)).max(axis=2) < np.log(MAX_ANCHOR_RATIO)).any(axis=1).mean())


def refitted(sizes: Array, anchors: Anchors) -> Anchors:
    """`anchors` if they reach nearly every object, and otherwise clusters of `sizes`, smallest first."""
    sizes = np.maximum(sizes, 2)
    if reached_share(sizes, anchors) >= _ENOUGH:
        return anchors
    # Training turns and scales every object, which also gives a tiny dataset enough to cluster.
    seen = np.concatenate([turned * zoom for turned in (sizes, sizes[:, ::-1]) for zoom in (0.6, 0.8, 1, 1.2, 1.45)])
    logs = np.log(seen).astype(np.float32)
    by_area = (logs.sum(axis=1).argsort().argsort() * len(anchors) // len(logs)).astype(np.int32)
    until = (cv2.TERM_CRITERIA_MAX_ITER, 30, 0)
    centres = cv2.kmeans(logs, len(anchors), by_area[:, None], until, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
    ordered = np.exp(centres[centres.sum(axis=1).argsort()], dtype=float).round(1)
    fitted = tuple((width, height) for width, height in ordered.tolist())
    return max(anchors, fitted, key=lambda candidate: reached_share(sizes, candidate))
