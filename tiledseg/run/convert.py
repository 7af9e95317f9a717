"""Any image as a sharded OME-Zarr pyramid that reads back as the same image."""

import contextlib
import functools
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tiledseg.core.errors import TiledsegError
from tiledseg.core.grid import Window
from tiledseg.io import converted
from tiledseg.io.image import Block, Image
from tiledseg.io.location import Location, display
from tiledseg.io.pyramid import CHUNK, Pyramid
from tiledseg.run.dask_input import NOTHING_COMPUTED, Computed, DaskInput, Feed
from tiledseg.run.executor import Executor, run_stages
from tiledseg.run.progress import Progress
from tiledseg.run.pyramid_stages import pyramid_stages
from tiledseg.run.staging import Copy, shard_shape, staging_stages


def convert_image(
    image: Image, out: Location, overwrite: bool, executor: Executor, progress: Progress
) -> None:
    _check_target(image, out, overwrite)
    with _workplace(out) as (store, scratch):
        stages, image = staging_stages(image, scratch)
        # Whole chunks across planes, but not whole strips: viewers and tiles read squares.
        chunks = (*image.chunks[:-2], 1, 1) if image.staged is None else (1,) * len(image.axes)
        shard = shard_shape(
            image.shape,
            tuple(min(side, CHUNK // 8) for side in chunks),
            image.pixel_bytes,
        )
        pixels = Pyramid(store, image.shape, image.axes, image.dtype, shard, image.geometry, image.channels)
        given = DaskInput(image)
        copy = Copy.into(functools.partial(_read, given.light), pixels, store / converted.NODATA)
        copying = replace(copy.stage("copying"), feed=Feed([given], pixels.shard_window))
        pixels.create()
        run_stages([*stages, copying, *pyramid_stages(pixels)], executor, progress=progress)
        if has_nodata := copy.nodata.location.exists():
            copy.nodata.create()
            run_stages(list(pyramid_stages(copy.nodata)), executor, progress=progress)
        converted.finish(image, pixels, copy.nodata if has_nodata else None)


def _read(image: Image, window: Window, computed: Computed = NOTHING_COMPUTED) -> Block:
    return computed.put_in(image).read(window)


def _check_target(image: Image, out: Location, overwrite: bool) -> None:
    if out.suffix.lower() != ".zarr":
        raise TiledsegError(f"convert writes OME-Zarr, so {display(out)} must end in .ome.zarr")
    if any(f"{display(part)}/".startswith(f"{display(out)}/") for part in image.plan.parts):
        raise TiledsegError(f"{display(out)} is the input: choose another name")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not converted.is_converted(out):
        raise TiledsegError(
            f"{display(out)} holds something other than a finished conversion: choose another name"
        )
    if not overwrite:
        raise TiledsegError(f"{display(out)} exists: give --overwrite to replace it")


@contextlib.contextmanager
def _workplace(out: Location) -> Iterator[tuple[Location, Location]]:
    """Where to write the store, and scratch data. On a disk, `out` changes only once all is written."""
    if not isinstance(out, Path):
        yield from _in_bucket(out)
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(".partial", f".{out.name}.", out.parent))
    try:
        yield folder / out.name, folder / "scratch"
        if out.exists():
            out.rename(folder / "replaced")
        (folder / out.name).rename(out)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _in_bucket(out: Location) -> Iterator[tuple[Location, Location]]:
    """A bucket cannot rename, so an old store goes first; the new one is no image until its last write."""

    def remove(folder: Location) -> None:
        with contextlib.suppress(FileNotFoundError):
            folder.fs.rm(folder.path, recursive=True)  # type: ignore[union-attr]

    remove(out)
    try:
        yield out, out / "scratch"
    except BaseException:
        remove(out)
        raise
    remove(out / "scratch")
