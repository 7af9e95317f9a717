"""The sample that models are fitted on: where its patches lie, and what a model remembers of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiledseg.core.features import FULL_SCALE, fit_feature_space
from tiledseg.core.grid import Window, block_counts, grow, shift, window_shape, window_start
from tiledseg.core.source import SourceInfo

PATCHES = 640  # on a grid this fine, a compact 0.5% of the image holds at least one patch
_JITTER = 0.3  # of the grid's spacing: enough to fall out of step with a periodic pattern


@dataclass(frozen=True)
class Sample:
    """Full-resolution patches: `pixels` (N, h, w, C) as they were read, and `valid` (N, h, w)."""

    pixels: np.ndarray
    valid: np.ndarray
    source: SourceInfo
    is_srgb: bool
    white: float

    def valid_pixels(self) -> np.ndarray:
        """(n, C)."""
        return self.pixels.reshape(-1, self.pixels.shape[-1]) if self.valid.all() else self.pixels[self.valid]

    def without_hot_pixels(self) -> "Sample":
        """Less the specks that lie far outside a channel's range, which would ruin a mean or take a class."""
        if self.is_srgb:
            return self
        pixels = self.valid_pixels()
        space = fit_feature_space(pixels[:: len(pixels) // 100_000 | 1], None)
        low, span = np.array(space.offset), FULL_SCALE / np.array(space.scale)
        far = ((self.pixels < low - span) | (self.pixels > low + 2 * span)).any(axis=-1) & self.valid
        if not far.any():
            return self
        cores = np.logical_and.reduce(_neighbourhood(far))  # an object holds a square of 3 x 3
        return replace(self, valid=self.valid & (~far | np.logical_or.reduce(_neighbourhood(cores))))


def _neighbourhood(mask: np.ndarray) -> list[np.ndarray]:
    framed = np.pad(mask, [(0, 0), (1, 1), (1, 1)])
    return [framed[:, y : y + mask.shape[1], x : x + mask.shape[2]] for y in range(3) for x in range(3)]


@dataclass(frozen=True)
class Marks:
    """Patches that the user has marked: `pixels` (N, h, w, C), and `labels` (N, h, w), 0 where unmarked."""

    pixels: np.ndarray
    labels: np.ndarray
    names: tuple[str, ...] = ()  # of the labels 1, 2, ...; without names, the labels are the class numbers


def patch_side(channels: int) -> int:
    """A power of two, so that a patch lies inside one chunk of the file; smaller for many channels."""
    return 32 if channels <= 8 else 16 if channels <= 64 else 8


def patch_windows(shape: Sequence[int], side: int, count: int, rng: np.random.Generator) -> list[Window]:
    """About `count` patches on a jittered grid over all axes, or every patch if there are no more.

    Patches start at multiples of `side`, and are one plane thick.
    """
    steps = [1] * (len(shape) - 2) + [side, side]
    slots = list(block_counts(shape, steps))
    lines = _grid_lines(slots, count)
    places = np.moveaxis(np.indices(lines), 0, -1) + 0.5
    wander = rng.uniform(-0.5, 0.5, places.shape)  # anywhere between its planes
    if len(shape) > 2:  # each layer of the grid is shifted, so that together they leave no column out
        places[..., -2:] += rng.random((*lines[:-2], 1, 1, 2)) * np.less(lines, slots)[-2:]
    wander[..., -2:] *= _JITTER
    places = (places + wander).reshape(-1, len(lines)) % lines
    corners = np.unique((places * slots / lines).astype(np.int64), axis=0) * steps
    return [
        tuple(slice(at, min(at + step, end)) for at, step, end in zip(corner, steps, shape, strict=True))
        for corner in corners.tolist()
    ]


def windows_around(
    found: Sequence[Window],
    shape: Sequence[int],
    side: int,
    radius: int,
    count: int,
    rng: np.random.Generator,
) -> list[Window]:
    """About `count` patches, on finer grids within `radius` pixels of the patches `found`."""
    windows = {}
    for patch in found:
        around = grow(patch, math.ceil(radius / side) * side, shape)
        for window in patch_windows(window_shape(around), side, math.ceil(count / len(found)), rng):
            placed = shift(window, window_start(around))
            windows[window_start(placed)] = placed
    return [windows[corner] for corner in sorted(windows)]


def _grid_lines(slots: list[int], count: int) -> list[int]:
    """Lines along each axis. Pixel axes get equal spacing, and plane axes as many lines as they have."""
    if math.prod(slots) <= count:
        return slots
    lines = [1] * len(slots)
    side = math.sqrt(slots[-2] * slots[-1])
    lengths = [side] * (len(slots) - 2) + slots[-2:]
    while math.prod(lines) < count:
        open_axes = [axis for axis in range(len(slots)) if lines[axis] < slots[axis]]
        lines[max(open_axes, key=lambda axis: lengths[axis] / lines[axis])] += 1
    return lines
