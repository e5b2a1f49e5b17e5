"""Simulates the blur, exposure, noise and compression of a real camera."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from edge.common.arrays import Array
from edge.geometry.lens import Lens

_MAX_NOISE_OFFSET = 1 << 16


@lru_cache(maxsize=2)
def get_circle_maps(lens: Lens) -> tuple[Array, Array]:
    """Return which pixels are in the image circle, and their angles as fractions of the largest."""
    angles = np.arccos(lens.unproject(lens.get_pixel_grid())[..., 2]) / lens.max_angle
    return lens.is_in_circle(lens.get_pixel_grid()), angles.astype(np.float32)


@lru_cache(maxsize=16)
def _get_noise(count: int) -> Array:
    """Each frame uses a random slice, since sampling noise costs more than all other effects."""
    return np.random.default_rng(0).standard_normal(count + _MAX_NOISE_OFFSET, np.float32)


@dataclass(frozen=True)
class Sensor:
    gain: float = 1.0
    gamma: float = 1.0
    black: float = 0.0
    vignette: float = 0.2
    blur: float = 0.0  # pixels
    smear: int = 0  # pixels of motion blur
    noise: float = 1.5
    monochrome: bool = False
    jpeg: int | None = None

    @classmethod
    def sample(cls, rng: Generator) -> "Sensor":
        return cls(
            gain=rng.uniform(0.35, 0.7) if rng.random() < 0.12 else rng.uniform(0.85, 1.4),
            gamma=rng.lognormal(0.08, 0.2),
            black=rng.uniform(0, 26) * (rng.random() < 0.5),
            vignette=rng.uniform(0, 0.65),
            blur=rng.uniform(0.4, 1.3) * (rng.random() < 0.45),
            smear=int(rng.integers(3, 8)) * (rng.random() < 0.1),
            noise=min(rng.exponential(3), 14),
            monochrome=rng.random() < 0.12,
            jpeg=int(rng.integers(35, 95)) if rng.random() < 0.4 else None,
        )

    def apply_effects(self, image: Array, lens: Lens, rng: Generator) -> Array:
        if self.monochrome:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        if self.smear:
            streak = np.eye(self.smear) if rng.random() < 0.5 else np.ones((1, self.smear))
            image = cv2.filter2D(image, -1, np.rot90(streak, int(rng.integers(2))) / self.smear)
        if self.blur:
            image = cv2.GaussianBlur(image, (0, 0), self.blur)
        angles = get_circle_maps(lens)[1]
        rim = np.clip((1 - angles) / (0.01 + 0.1 * self.vignette), 0, 1)
        # Automatic exposure pulls dark and bright scenes most of the way to mid-grey.
        brightness = image[::8, ::8][angles[::8, ::8] < 0.9].mean() / 255
        gain = self.gain * (0.38 / (brightness**self.gamma + 0.03)) ** 0.7
        curve = (np.linspace(0, 1, 256) ** self.gamma * 255 * gain).astype(np.float32)
        light = np.atleast_3d(cv2.LUT(image, curve))
        light *= (rim * (1 - self.vignette * angles**2))[..., None]
        start = rng.integers(_MAX_NOISE_OFFSET)
        noise = _get_noise(light.size)[start : start + light.size].reshape(light.shape)
        image = cv2.addWeighted(light, 1, noise, self.noise, self.black, dtype=cv2.CV_8U)
        if self.jpeg:
            packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg])[1]
            return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if self.monochrome else image
