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


def draw_rubble(rng: np.random.Generator) -> np.ndarray:
    """Rough, mottled lumps under a slanting light, as stones and weed are. A crab's back is much like them."""
    height, colour = 12 * _fractal(rng, 1.3), np.zeros((SIDE, SIDE, 3), np.float32)
    tint, places = rng.uniform(50, 190) * np.exp(rng.normal(0, 0.3, 3)), np.mgrid[:SIDE, :SIDE].astype(np.float32)
    places += rng.uniform(2, 14) * np.array([_fractal(rng, 1), _fractal(rng, 1)])
    colour[:] = tint * rng.uniform(0.3, 1.2)
    for _ in range(rng.integers(3, 30)):
        radii, centre = np.exp(rng.uniform(np.log(18), np.log(130))) * rng.uniform(0.5, 1, 2), rng.uniform(0, SIDE, 2)
        across, along = (places[axis] - np.float32(centre[axis]) for axis in (0, 1))
        dome = (
            1
            - (across / np.float32(radii[0])) ** 2
            - ((along + rng.normal(0, 0.4) * across) / np.float32(radii[1])) ** 2
        )
        inside = dome > 0
        height[inside] = radii.mean() * np.sqrt(dome[inside])
        colour[inside] = tint * np.exp(rng.normal(0, 0.35) + rng.normal(0, 0.12, 3))
    slopes = np.gradient(cv2.GaussianBlur(height + rng.uniform(1, 9) * _fractal(rng, 0.9), (0, 0), 0.8))
    lit = (0.7 + np.tensordot(rng.normal(0, 0.5, 2), slopes, 1)) / np.sqrt(1 + np.square(slopes).sum(axis=0))
    mottle = np.exp(rng.uniform(0.1, 0.45) * _fractal(rng, 0.3)[..., None] * rng.normal(1, 0.25, 3))
    gloss = rng.uniform(0, 400) * (lit - np.percentile(lit, 97)).clip(0)
    return (colour * mottle * (0.5 + lit.clip(0))[..., None] + gloss[..., None]).clip(0, 255).astype(np.uint8)


def _fractal(rng: np.random.Generator, smoothness: float) -> np.ndarray:
    """Noise of deviation 1, whose amplitude grows with its wavelength to this power."""
    noise = sum(
        cv2.resize(rng.standard_normal((cells, cells), np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        / cells**smoothness
        for cells in (5, 11, 23, 47, 97, 199)
    )
    return noise / noise.std()
