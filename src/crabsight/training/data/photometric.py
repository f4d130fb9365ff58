"""Photometric augmentation: changes of light, colour and sharpness, which move no label."""

import cv2
import numpy as np

from crabsight.core.arrays import Pixels
from crabsight.models.recipes import Augmentation

_LEVELS = np.arange(256, dtype=np.float32)


def distort(pixels: Pixels, augmentation: Augmentation, rng: np.random.Generator) -> Pixels:
    original = pixels
    for change, probability in (
        (shift_hue_and_saturation, augmentation.hue_and_saturation),
        (relight, augmentation.lighting),
    ):
        if rng.random() < probability:
            pixels = change(pixels, rng)
    if augmentation.colour < 1:
        pixels = cv2.addWeighted(pixels, augmentation.colour, original, 1 - augmentation.colour, 0)
    for change, probability in (
        (add_glare, augmentation.glare),
        (blur, augmentation.blur),
        (add_gaussian_noise, augmentation.gaussian_noise),
        (add_impulse_noise, augmentation.impulse_noise),
    ):
        if rng.random() < probability:
            pixels = change(pixels, rng)
    return pixels


def shift_hue_and_saturation(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    # Shell colour follows the moult and the species, so now and then any hue will do.
    turn = rng.uniform(-90, 90) if rng.random() < 0.2 else rng.normal(0, 10)  # OpenCV's hue runs to 180
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.5, 1.7)
    table = np.stack([(_LEVELS + round(turn)) % 180, (_LEVELS * saturation).clip(0, 255), _LEVELS], axis=-1)
    hsv = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), table.astype(np.uint8)[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def relight(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Brightness, gamma, white balance and haze."""
    gains = np.exp(rng.uniform(-1.3 if rng.random() < 0.35 else -0.6, 0.45) + rng.normal(0, 0.05, 3))
    curve = 255 * (_LEVELS / 255) ** np.exp(rng.uniform(-0.45, 0.35))
    table = curve[:, None] * gains + max(0, rng.normal(0, 12))
    return cv2.LUT(pixels, table.clip(0, 255).astype(np.uint8)[None])


def add_glare(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    height, width = pixels.shape[:2]
    centre, radii = (rng.beta(2, 2, 2) * (width, height)).astype(int).tolist(), rng.integers(3, 20, 2).tolist()
    glare = cv2.ellipse(np.zeros_like(pixels), centre, radii, rng.uniform(0, 180), 0, 360, (255, 255, 255), -1)
    return cv2.addWeighted(pixels, 1, cv2.blur(glare, (3, 3)), min(1, rng.uniform(0.3, 1.7)), 0)


def blur(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Poor focus, or motion along a line."""
    if rng.random() < 0.35:
        return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.4))
    x, y = rng.integers(-4, 5, 2).tolist()
    streak = cv2.line(np.zeros((9, 9), np.float32), (4 - x, 4 - y), (4 + x, 4 + y), (1,))
    return cv2.filter2D(pixels, -1, streak / streak.sum())


def add_gaussian_noise(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    noise = rng.standard_normal(pixels.shape, dtype=np.float32) * np.float32(rng.uniform(2, 12))
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def add_impulse_noise(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    height, width = pixels.shape[:2]
    count = round(height * width * rng.uniform(0.001, 0.02))
    speckled = pixels.copy()
    speckled[rng.integers(height, size=count), rng.integers(width, size=count)] = 255 * rng.integers(2, size=(count, 1))
    return speckled
