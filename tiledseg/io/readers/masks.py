"""The --mask of an image, when it is another image: at any resolution, and of one plane or as many."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.core.errors import TiledsegError
from tiledseg.core.grid import Window, blocks, window_shape
from tiledseg.io.location import locate
from tiledseg.io.readers.axes import AmbiguousAxes
from tiledseg.io.readers.reading_plan import ReadingPlan
from tiledseg.io.readers.views import Mask, nearest

_POLYGON_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".fgb", ".kml")
_READ_PIXELS = 2**25  # of a mask that is finer than its image, at a time


@dataclass(frozen=True)
class ImageMask:
    image: Any
    scales: tuple[float, ...]  # per (T, Z, Y, X), from the masked image's coordinates to the mask's
    offsets: tuple[float, ...]

    @property
    def fingerprint(self) -> str:
        return self.image.identity()["fingerprint"]

    def inside(self, windows: Sequence[Window]) -> list[np.ndarray]:
        if sum(map(self._pixels_under, windows)) <= _READ_PIXELS:
            return self._inside(windows)
        if half := len(windows) // 2:
            return self.inside(windows[:half]) + self.inside(windows[half:])
        times, planes, rows, columns = window_shape(windows[0])
        bands = list(blocks(windows[0], (times, planes, -(-rows // 2), columns)))
        parts = self.inside(bands) if rows > 1 else self._inside(bands)
        whole = [np.broadcast_to(part, window_shape(band)) for part, band in zip(parts, bands, strict=True)]
        return [np.concatenate(whole, axis=2)]

    def _pixels_under(self, window: Window) -> float:
        return math.prod(
            max(n * abs(scale), 1) for n, scale in zip(window_shape(window), self.scales, strict=True)
        )

    def window_under(self, window: Window) -> Window:
        """What `inside` reads of the mask's image."""
        return self.image.plan.per_label_axis(self._picks(window)[-1])

    def _picks(self, window: Window) -> tuple[list[np.ndarray], list[np.ndarray], Window]:
        """Per axis: the mask's pixels under the window, the same clipped to the mask, and their span."""
        lengths = dict(zip(self.image.axes, self.image.shape, strict=True))
        last = [lengths.get(axis, 1) - 1 for axis in "tzyx"]
        picks = list(map(nearest, window, self.scales, self.offsets))
        clipped = list(map(np.clip, picks, [0] * 4, last))
        return picks, clipped, tuple(slice(int(p.min()), int(p.max()) + 1) for p in clipped)

    def _inside(self, windows: Sequence[Window]) -> list[np.ndarray]:
        places = list(map(self._picks, windows))
        found = self.image.read_many([self.image.plan.per_label_axis(span) for *_, span in places])
        return [
            _spread(self._marked(*block).reshape(window_shape(span)), picks, clipped)
            for block, (picks, clipped, span) in zip(found, places, strict=True)
        ]

    def _marked(self, pixels: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
        # JPEG leaves faint echoes round every edge.
        marked = pixels > 96 if self.image.plan.source.format == "JPEG" else pixels != 0
        marked = np.logical_or.reduce(np.ascontiguousarray(np.moveaxis(marked, -1, 0)))
        return marked if valid is None else marked & valid


def _spread(marks: np.ndarray, picks: list[np.ndarray], clipped: list[np.ndarray]) -> np.ndarray:
    """The mask's pixels at `picks`; False where those lie outside it."""
    if not marks.any() or marks.all():
        marks = marks[:1, :1, :1, :1]
    for axis in (3, 2, 1, 0):
        if marks.shape[axis] > 1:
            marks = marks.take(clipped[axis] - clipped[axis].min(), axis)
        if not (within := picks[axis] == clipped[axis]).all():
            marks = marks & within.reshape(-1, *(1,) * (3 - axis))
    return marks


def open_mask(mask: Any, plan: ReadingPlan, open_image: Callable[..., Any]) -> Mask:
    if isinstance(mask, str) and locate(mask).suffix.lower() in _POLYGON_SUFFIXES:
        from tiledseg.io.readers.polygons import open_polygons

        return open_polygons(locate(mask), plan)
    is_bare_stack = not hasattr(mask, "dims") and 2 < getattr(mask, "ndim", 0) <= len(plan.axes)
    try:
        image = open_image(mask, indexed=True, axes=plan.axes[-mask.ndim :] if is_bare_stack else None)
    except AmbiguousAxes as error:
        if len(error.shape) > len(plan.axes):
            raise TiledsegError(
                f"the mask has shape {error.shape}, but {plan.name} has only the axes {plan.axes}"
            ) from None
        image = open_image(mask, indexed=True, axes=plan.axes[-len(error.shape) :])
    planes = _plane_scales(image, plan)
    on_map = image.geometry.transform is not None and plan.geometry.transform is not None
    scales, offsets = _by_transforms(image, plan) if on_map else _by_extent(image, plan)
    return ImageMask(image, (*planes, *scales), (0.0, 0.0, *offsets))


def _plane_scales(mask: Any, plan: ReadingPlan) -> list[float]:
    own = dict(zip(mask.axes[:-2], mask.shape, strict=False))
    lengths = dict(zip("tz", plan.stored.shape, strict=False))
    for axis, length in own.items():
        # Fewer planes pass only as a coarser copy, not as a mask of some other stack.
        scale = mask.shape[-1] / plan.full_shape[-1]
        coarser = scale < 1 and abs(length - plan.full_shape["tz".index(axis)] * scale) < 1
        as_many = length in (lengths[axis], plan.full_shape["tz".index(axis)])
        if axis not in plan.axes or not (as_many or coarser):
            raise TiledsegError(
                f"the mask {mask.name} has {length} planes along {axis} and {plan.name} has {lengths[axis]}: "
                "give one plane for all, or one for each"
            )
    return [own.get(axis, 1) / lengths[axis] for axis in "tz"]


def _by_extent(mask: Any, plan: ReadingPlan) -> tuple[tuple[float, float], tuple[float, float]]:
    (height, width), (rows, columns) = plan.full_shape[-2:], mask.shape[-2:]
    if abs(rows - columns * height / width) > 1 + height / width + 0.01 * rows:
        raise TiledsegError(
            f"the mask {mask.name} is {columns} x {rows} pixels, which is not in proportion to "
            f"{plan.name} ({width} x {height}): a mask must cover the whole image"
        )
    high, wide = plan.geometry.source_scale
    return (high * rows / height, wide * columns / width), (0.0, 0.0)


def _by_transforms(mask: Any, plan: ReadingPlan) -> tuple[tuple[float, float], tuple[float, float]]:
    from rasterio import CRS, Affine

    own, other = mask.geometry, plan.geometry
    a, b, c, d, e, f = tuple(~Affine(*own.transform) @ Affine(*other.transform or ()))[:6]
    height, width = plan.view(plan.stored).shape[-2:]
    same_crs = own.crs is None or other.crs is None or CRS.from_wkt(own.crs) == CRS.from_wkt(other.crs)
    if not same_crs or abs(b) * height > 0.5 or abs(d) * width > 0.5:
        raise TiledsegError(
            f"the mask {mask.name} has another CRS or rotation than {plan.name}: "
            "warp it first, or give polygons"
        )
    for start, extent, length in ((f, e * height, mask.shape[-2]), (c, a * width, mask.shape[-1])):
        if max(start, start + extent) <= 0 or min(start, start + extent) >= length:
            raise TiledsegError(f"the mask {mask.name} does not overlap {plan.name}")
    return (e, a), (f, c)
