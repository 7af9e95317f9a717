"""A dataset in an HDF5 file."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tiledseg.core.errors import TiledsegError
from tiledseg.core.grid import Shape, Window, window_start
from tiledseg.io.geometry import Geometry
from tiledseg.io.location import missing_extra, reading
from tiledseg.io.readers.axes import axis_letters
from tiledseg.io.readers.choices import pick_series
from tiledseg.io.readers.chunks import WHOLE_BYTES
from tiledseg.io.readers.detect import Opening, require_local
from tiledseg.io.readers.source import Source


@dataclass(frozen=True)
class _Dataset:
    path: Path
    name: str
    shape: Shape
    dtype: np.dtype
    chunks: Shape

    def read(self, windows: Sequence[Window]) -> list[np.ndarray]:
        import h5py

        in_order = sorted(range(len(windows)), key=lambda index: window_start(windows[index]))
        # An open file would stay locked against its owner. HDF5's cache serves windows that share chunks.
        cache = WHOLE_BYTES if len(windows) > 1 else 0
        with reading(self.path), h5py.File(self.path, rdcc_nbytes=cache) as file:
            dataset = file[self.name]
            arrays = {index: dataset[windows[index]] for index in in_order}
        return [arrays[index] for index in range(len(windows))]


def open_source(opening: Opening) -> Source:
    path = require_local(opening.location)
    try:
        import h5py
    except ImportError:
        raise missing_extra(opening.name, "hdf5") from None
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        images = [name for name in names if isinstance(file[name], h5py.Dataset) and file[name].ndim >= 2]
        if not images:
            raise TiledsegError(f"{opening.name} holds no dataset with two or more axes")
        sizes = [math.prod(file[name].shape) for name in images]
        name = images[pick_series(opening.name, images, sizes, opening.series)]
        dataset = file[name]
        pixels = _Dataset(path, name, dataset.shape, dataset.dtype, dataset.chunks or (1,) * dataset.ndim)
        fill = np.ravel(dataset.attrs.get("_FillValue", []))
        return Source(
            "HDF5",
            (pixels,),
            _axes(dataset),
            nodata=tuple(fill[:1].astype(float).tolist()),
            geometry=_geometry(dataset),
            has_series=True,
            notes=(f"the dataset is '{name}'",),
        )


def _axes(dataset: Any) -> str:
    if "axistags" in dataset.attrs:  # ilastik's
        return axis_letters(axis["key"] for axis in json.loads(dataset.attrs["axistags"])["axes"])
    return axis_letters(dimension.label for dimension in dataset.dims)


def _geometry(dataset: Any) -> Geometry:
    """From the attribute that Fiji's HDF5 plugin writes."""
    sizes = np.ravel(dataset.attrs.get("element_size_um", [])).tolist()
    if len(sizes) not in (2, 3) or min(sizes) <= 0:
        return Geometry()
    return Geometry((1.0, 1.0, *sizes[-2:]), "micrometer", depth=sizes[0] if len(sizes) == 3 else None)
