"""How an image is read, as `info` shows it."""

import math
from typing import Any

import numpy as np

from tiledseg.core.grid import blocks, whole_window
from tiledseg.io.image import Block, Image, spread_windows
from tiledseg.io.readers.chunks import WHOLE_BYTES
from tiledseg.io.readers.stored import along
from tiledseg.io.readers.views import turned

_FILL_SHARE = 0.005  # of the pixels; fewer are not worth a note


def describe(image: Image) -> dict[str, Any]:
    plan, geometry = image.plan, image.geometry
    source, stored = plan.source, plan.stored
    is_small = math.prod(image.shape) * image.pixel_bytes <= WHOLE_BYTES
    if is_small:
        looked_at = image.read_many(
            list(blocks(whole_window(image.shape), (*[1] * (len(image.axes) - 2), *image.shape[-2:])))
        )
    else:  # a file that must be decoded from its top would take minutes
        looked_at = (
            []
            if source.sequential
            else image.read_many(spread_windows(image.shape, 4 if source.slow else 8, 32))
        )
    seen = sum(math.prod(pixels.shape[:-1]) for pixels, _ in looked_at)
    valid = sum(
        math.prod(pixels.shape[:-1]) if valid is None else int(valid.sum()) for pixels, valid in looked_at
    )
    return {
        "path": image.name,
        "format": source.format,
        "axes": image.axes,
        "shape": list(image.shape),
        "height": image.shape[-2],
        "width": image.shape[-1],
        "channels": list(image.channels),
        "stored_channels": list(plan.names),
        "dtype": image.dtype.name,
        "srgb": image.is_srgb,
        "level": plan.level,
        "levels": [
            list(turned(along(level.shape, stored.axes, "yx"), source.orientation)) for level in source.levels
        ],
        "chunks": list(image.chunks),
        "staged": image.needs_staging,
        "nodata": None if stored.nodata is None else stored.nodata[0],
        "masked_by": _reasons(image),
        "valid_pixels": valid if is_small else None,
        "valid_fraction": valid / seen if seen else None,
        "pixel_size": geometry.pixel_size and list(geometry.pixel_size),
        "unit": geometry.unit,
        "crs": _crs_name(geometry.crs),
        "transform": geometry.transform and list(geometry.transform),
        "control_points": len(geometry.gcps),
        "notes": [*source.notes, *_notes(image), *_fill_note(image, looked_at)],
    }


def _reasons(image: Image) -> list[str]:
    stored = image.plan.stored
    reasons = {
        "the alpha channel": stored.alpha is not None,
        "the file's mask": hasattr(stored.pixels, "mask"),
        f"the value {(stored.nodata or [0])[0]:g} in every channel": stored.nodata is not None,
        "NaN or infinity": image.dtype.kind == "f",
        "--mask": image.mask is not None,
    }
    return [reason for reason, applies in reasons.items() if applies]


def _crs_name(wkt: str | None) -> str | None:
    if wkt is None:
        return None
    from rasterio import CRS

    return CRS.from_wkt(wkt).to_string()


def _notes(image: Image) -> list[str]:
    plan, geometry = image.plan, image.geometry
    declared = next(
        (value for value in plan.source.nodata if value is not None and math.isfinite(value)), None
    )
    is_unusable = declared is not None and plan.stored.nodata is None and plan.selection.nodata is None
    notes = {
        f"orientation {plan.source.orientation} is applied": plan.source.orientation != 1,
        f"the file's nodata value, {declared}, marks nothing: not every channel can hold it": is_unusable,
        "the file gives no distance between slices": "z" in image.axes
        and bool(geometry.unit)
        and not geometry.depth,
        "sizes are true ground sizes, which the projection distorts": geometry.area_varies,
        "it has no small tiles, so each run first copies it; convert does that once": image.needs_staging,
    }
    return [note for note, applies in notes.items() if applies]


def _fill_note(image: Image, looked_at: list[Block]) -> list[str]:
    """Fill takes in a corner, is 0 or an end of the range, and stands out from the values next to it."""
    if not looked_at or min(image.shape[-2:]) < 16:
        return []
    step = max(sum(block.pixels.size for block in looked_at) // 2**22, 1)
    values = np.concatenate([block.valid_pixels()[::step] for block in looked_at])
    corners = [block.valid_pixels() for block in image.read_many(spread_windows(image.shape, 2, 2))]
    for value in (values.min(), values.max(), values.dtype.type(0)) if values.size else ():
        is_fill = (values == value).all(axis=1)
        in_corner = any(corner.size and (corner == value).all() for corner in corners)
        if in_corner and _FILL_SHARE <= is_fill.mean() < 1 and _stands_out(values, is_fill, float(value)):
            return [
                f"{is_fill.mean():.1%} of the pixels, from a corner inwards, are exactly {value!s}. "
                f"If that is fill and not data, give --nodata {value!s}"
            ]
    return []


def _stands_out(values: np.ndarray, is_fill: np.ndarray, fill: float) -> bool:
    """A dark background or bright glass has noise, and so many values close by; a drawing has few at all."""
    distance = np.abs(values[~is_fill].astype(np.float64) - fill).max(axis=1)
    close = np.count_nonzero(distance <= max(np.percentile(distance, 99) / 100, values.dtype.kind != "f"))
    return bool(4 * close < is_fill.sum() and len(np.unique(distance)) > 8)
