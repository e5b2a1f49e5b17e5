"""Procedural textures and colours. A material blends two colours by one texture."""

import colorsys
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from edge.common.arrays import Array

SIDE = 128
PER_KIND = 24


def create_clouds(rng: Generator, channels: int = 1) -> Array:
    """Return tiling noise with a natural, falling spectrum."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(SIDE), np.fft.fftfreq(SIDE))) + 1 / SIDE
    spectrum = np.fft.rfft2(rng.normal(size=(channels, SIDE, SIDE)))
    noise = np.fft.irfft2(spectrum / frequency ** rng.uniform(0.8, 2.2)).transpose(1, 2, 0)
    return np.asarray(np.clip(0.5 + (noise - noise.mean((0, 1))) / noise.std() / 4, 0, 1))


def _create_stripes(rng: Generator) -> Array:
    bands = np.repeat(rng.random(16) < rng.uniform(0.2, 0.6), SIDE // 16).astype(float)
    across, along = np.meshgrid(bands, bands)
    return np.asarray((across, along, (across + along) / 2, abs(across - along))[rng.integers(4)])


def _create_tiles(rng: Generator) -> Array:
    rows, columns = rng.choice([2, 4, 8, 16]), rng.choice([1, 2, 4, 8])
    tiles = np.kron(rng.random((rows, columns)), np.ones((SIDE // rows, SIDE // columns)))
    tiles = 0.5 * tiles + 0.3 * create_clouds(rng)[..., 0]
    tiles[:: SIDE // rows] = tiles[:, :: SIDE // columns] = 1
    return np.asarray(tiles)


def _create_marks(rng: Generator) -> Array:
    """Return a plain background with a few logos, cables or stains."""
    image = np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(rng.integers(1, 7)):
        points = (rng.integers(0, SIDE, 2) + rng.normal(0, 12, (5, 2))).astype(np.int32)
        if rng.random() < 0.5:
            cv2.polylines(image, [points], False, (255,), int(rng.integers(1, 3)), cv2.LINE_AA)
        else:
            cv2.fillPoly(image, [points], (int(rng.integers(90, 256)),), cv2.LINE_AA)
    return image / 255


def _create_clutter(rng: Generator) -> Array:
    """Return overlapping shapes of all sizes, which have the statistics of a photograph."""
    image = np.full((SIDE, SIDE, 3), 255 * sample_colour(rng), np.uint8)
    for size in np.sort(2 + 50 * rng.random(rng.integers(20, 200)) ** 4)[::-1]:
        shape = (rng.uniform(0, SIDE, 2), size * rng.uniform(0.3, 2, 2), rng.uniform(0, 180))
        fill_colour = (255 * sample_colour(rng)).tolist()
        if rng.random() < 0.5:
            cv2.ellipse(image, shape, fill_colour, -1, cv2.LINE_AA)  # type: ignore[arg-type]
        else:
            cv2.fillPoly(image, [cv2.boxPoints(shape).astype(np.int32)], fill_colour, cv2.LINE_AA)  # type: ignore[arg-type]
    return image / 255


KINDS: dict[str, Callable[[Generator], Array]] = {
    "wrinkles": lambda rng: create_clouds(rng, 3),
    "clouds": create_clouds,
    "stripes": _create_stripes,
    "tiles": _create_tiles,
    "marks": _create_marks,
    "clutter": _create_clutter,
}
LAYERS = len(KINDS) * PER_KIND


def create_texture_bank(rng: Generator) -> Array:
    """Return (layers, 128, 128, 3) uint8, with the layers of each kind together."""
    layers = [np.atleast_3d(make(rng)) for make in KINDS.values() for _ in range(PER_KIND)]
    bank = [np.broadcast_to(layer, (SIDE, SIDE, 3)) for layer in layers]
    return (np.stack(bank) * 255).astype(np.uint8)


def sample_colour(rng: Generator) -> Array:
    """Return mostly blacks, whites, browns and muted hues, as clothes and rooms are."""
    kind = rng.random()
    if kind < 0.36:
        grey = rng.choice([0.04, 0.09, 0.16, 0.35, 0.55, 0.75, 0.9])
        return np.asarray(np.clip(grey * rng.normal(1, 0.06, 3), 0, 1))
    hue = rng.uniform(0.03, 0.13) if kind < 0.52 else rng.random()
    return np.array(colorsys.hsv_to_rgb(hue, rng.uniform(0.08, 0.9), rng.uniform(0.15, 0.95)))


def sample_skin_tone(rng: Generator) -> Array:
    dark = rng.random() ** 1.4
    saturation = 0.24 + 0.3 * dark**0.6 + rng.normal(0, 0.04)
    return np.array(colorsys.hsv_to_rgb(rng.uniform(0.02, 0.08), saturation, 0.95 - 0.7 * dark))


def sample_material(rng: Generator, base: Array, patterned: float, metres: float) -> Array:
    """Return eight floats: colour, texture layer, second colour, repeats per metre.

    `patterned` is the probability of a bold pattern, and `metres` the typical size of one repeat.
    """
    kind, second = "clouds", base * rng.uniform(0.72, 1)
    if rng.random() < patterned:
        kind = str(rng.choice(["clouds", "stripes", "tiles", "marks", "marks", "clutter"]))
        second = base + (sample_colour(rng) - base) * rng.uniform(0.3, 1)
        if kind == "clutter":
            base, second = base * 0.3, base * 0.3 + 0.7
    layer = list(KINDS).index(kind) * PER_KIND + rng.integers(PER_KIND)
    return np.array([*base, layer, *second, rng.lognormal(0, 0.5) / metres], np.float32)
