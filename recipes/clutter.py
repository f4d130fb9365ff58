"""Pictures of nothing in particular, which teach a model that a striped or rounded thing need not be a crab."""

import cv2
import numpy as np

SIDE = 512


def draw_clutter(rng: np.random.Generator) -> np.ndarray:
    """Shapes that hide one another, with sizes spread as in natural scenes: the "dead leaves" model."""
    palette = rng.uniform(20, 235, 3) + rng.normal(0, 45, (5, 1)) + rng.normal(0, rng.uniform(8, 50), (5, 3))
    canvas = np.full((SIDE, SIDE, 3), palette[0], np.float32)
    places = np.mgrid[:SIDE, :SIDE].T.astype(np.float32)
    grains = [cv2.resize(rng.standard_normal((side, side), np.float32), (SIDE, SIDE)) for side in (12, 40, 130)]
    for radius in np.sort(np.exp(rng.uniform(np.log(8), np.log(150), rng.integers(8, 90))))[::-1]:
        centre, turn = rng.uniform(0, SIDE, 2), rng.uniform(0, 2 * np.pi)
        angles = np.linspace(0, 2 * np.pi, rng.choice([3, 5, 8, 40, 40]), endpoint=False)
        reach = radius * (1 + rng.uniform(0, 0.25) * np.sin(rng.integers(1, 7) * angles))
        axes = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        local = np.column_stack([np.cos(angles), rng.uniform(0.3, 1) * np.sin(angles)]) * reach[:, None]
        inside = cv2.fillPoly(np.zeros((SIDE, SIDE), np.uint8), [(centre + local @ axes).astype(np.int32)], 1) > 0
        own = (places[inside] - centre) @ axes.T / radius
        shading = own @ rng.normal(0, 20, 2) + rng.normal(0, 35) * np.square(own).sum(axis=1)
        stripes = np.sin(rng.uniform(5, 25) * own[:, rng.integers(2)]) * rng.uniform(0, 45) * (rng.random() < 0.4)
        grain = grains[rng.integers(3)][inside] * rng.uniform(0, 25)
        canvas[inside] = rng.choice(palette) + (shading + stripes + grain)[:, None]
    return cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.5, 2)).clip(0, 255).astype(np.uint8)
