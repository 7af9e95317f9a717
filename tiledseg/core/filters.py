"""Blur and gradient of NaN-padded feature planes. No-data is a free boundary: it repeats the centre pixel."""

import math
from typing import Any

import numpy as np

from tiledseg.core.compiler import inline, kernel
from tiledseg.core.memory import buffer
from tiledseg.core.simd import LANES, load, select, sqrt, store


def blur(planes: np.ndarray, step: int, limit: float = math.inf, out: np.ndarray | None = None) -> None:
    """Filter (C, h, w) on both axes with [1 2 1] / 4, whose taps are `step` apart; in place without `out`.

    The padding must exceed `step`. A neighbour that differs by `limit` or more counts as no-data, which keeps
    strong edges sharp.
    """
    across = buffer("blur", planes.shape[1:], np.float32)
    for plane, target in zip(planes, planes if out is None else out, strict=True):
        _blur_plane(plane, step, np.float32(limit), across, target)


@inline
def _neighbour(plane: np.ndarray, index: int, centre: Any) -> Any:
    value = load(plane, index)
    return select(value == value, value, centre)


@inline
def _smooth_row(source: np.ndarray, y: int, offset: int, limit: float, target: np.ndarray) -> None:
    pitch = source.shape[1]
    for i in range(y * pitch, (y + 1) * pitch, LANES):
        centre = load(source, i)
        before, after = load(source, i - offset) - centre, load(source, i + offset) - centre
        pull = select(before * before < limit * limit, before, 0) + select(
            after * after < limit * limit, after, 0
        )
        store(target, i, centre + pull * 0.25)


@kernel
def _blur_plane(plane: np.ndarray, step: int, limit: float, across: np.ndarray, out: np.ndarray) -> None:
    height, pitch = plane.shape
    for y in range(height):
        if step <= y < height - step:
            _smooth_row(plane, y, step, limit, across)
        else:
            for x in range(pitch):
                across[y, x] = out[y, x] = np.nan
        if y >= 2 * step:  # the vertical pass follows close behind, while the rows are in the cache
            _smooth_row(across, y - step, step * pitch, limit, out)


@kernel
def gradient_magnitude(planes: np.ndarray, out: np.ndarray) -> None:
    """The length of the central differences over all channels of (C, h, w)."""
    channels, height, pitch = planes.shape
    for x in range(pitch):
        out[0, x] = out[height - 1, x] = np.nan
    for i in range(pitch, (height - 1) * pitch, LANES):
        total = load(planes, i) * 0  # NaN at no-data
        for c in range(channels):
            at = c * height * pitch + i
            centre = load(planes, at)
            across = _neighbour(planes, at + 1, centre) - _neighbour(planes, at - 1, centre)
            down = _neighbour(planes, at + pitch, centre) - _neighbour(planes, at - pitch, centre)
            total = total + across * across + down * down
        store(out, i, sqrt(total) * 0.5)
