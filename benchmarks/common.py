"""What the benchmarks share: test images of natural content, and measures of CPU time and peak memory."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

_PHOTO = 320  # every Berkeley photograph holds a square of this side
OPTIONS = {"classify": {"classes": 4}, "segment": {}}


def parser_for(description: str, side: int | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds bsds500")
    parser.add_argument("folder", type=Path, metavar="WORK", help="takes large files, and keeps the inputs")
    if side:
        parser.add_argument("--side", type=int, default=side, help="of the square image")
    return parser


def photographs(data: Path) -> list[np.ndarray]:
    """Squares from the validation part of BSDS500, on which nothing is tuned."""
    paths = sorted(Path(data, "bsds500/images/val").glob("*.jpg"))
    return [np.asarray(Image.open(path).convert("RGB"))[:_PHOTO, :_PHOTO] for path in paths]


def mosaic(photos: list[np.ndarray], rows: slice, columns: slice) -> np.ndarray:
    """A window of an endless mosaic of randomly chosen and turned photographs."""

    def square(y, x):
        choice = np.random.default_rng([y, x]).integers(4 * len(photos))
        return np.rot90(photos[choice // 4], choice % 4)

    ys, xs = (range(part.start // _PHOTO, -(-part.stop // _PHOTO)) for part in (rows, columns))
    whole = np.concatenate([np.concatenate([square(y, x) for x in xs], axis=1) for y in ys])
    top, left = rows.start % _PHOTO, columns.start % _PHOTO
    return np.ascontiguousarray(
        whole[top : top + rows.stop - rows.start, left : left + columns.stop - columns.start]
    )


def write_zarr(path: Path, side: int, window) -> Path:
    """A square RGB zarr (zstd, 512 px chunks) from `window(rows, columns)`, unless it is there already."""
    import zarr

    if not path.exists():
        partial = path.with_suffix(".partial")
        layout = {"shape": (side, side, 3), "chunks": (512, 512, 3), "dtype": "uint8", "overwrite": True}
        array = zarr.create_array(partial, **layout)
        for y in range(0, side, 2048):
            for x in range(0, side, 2048):
                rows, columns = slice(y, min(y + 2048, side)), slice(x, min(x + 2048, side))
                array[rows, columns] = window(rows, columns)
        partial.rename(path)
    return path


def mosaic_zarr(data: Path, folder: Path, side: int) -> Path:
    photos = photographs(data)
    return write_zarr(Path(folder, f"mosaic-{side}.zarr"), side, lambda *window: mosaic(photos, *window))


def cpu_seconds(function, repeats: int = 3) -> float:
    """The least CPU time of this process, over all its threads, for one call after a warm-up."""
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times[1:])


@dataclass
class Usage:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int  # of the process and its children together


def run_measured(*command) -> Usage:
    before, start, peak = os.times(), time.perf_counter(), 0
    process = psutil.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    while True:
        try:
            peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(True)]))
            status = process.wait(0.25)
            break
        except (psutil.TimeoutExpired, psutil.NoSuchProcess):
            continue
    if status:
        raise RuntimeError(f"{command} ended with status {status}")
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Usage(time.perf_counter() - start, cpu, peak)


def run_tiledseg(*arguments) -> Usage:
    return run_measured(sys.executable, "-m", "tiledseg", *arguments)


def flags(options: dict) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]


def run_method(method: str, image, folder: Path, **options) -> Usage:
    """One run from the command line to a new result, which is then removed."""
    with tempfile.TemporaryDirectory(dir=folder) as out:
        return run_tiledseg(method, image, out, *flags(OPTIONS[method] | options))
