"""The same work through each way of running it, and the fixed costs that small work shows."""

import functools
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import tifffile
import zarr
from PIL import Image

import tiledseg
from benchmarks import peers
from benchmarks.common import (
    OPTIONS,
    cpu_seconds,
    mosaic_zarr,
    run_measured,
    run_method,
    run_tiledseg,
    write_zarr,
)

_ROUNDS = {"classify": 7, "segment": 3}  # short runs are the noisier


def jpeg_slide(image):
    """A JPEG-tiled TIFF of a zarr image, and a zarr of the pixels that it decodes to."""
    pixels = zarr.open_array(image)
    side = pixels.shape[0]
    slide = image.with_name(f"slide-{side}.tif")
    if not slide.exists():
        strips = (pixels[y : y + 512] for y in range(0, side, 512))
        tiles = (
            strip[y : y + 256, x : x + 256] for strip in strips for y in (0, 256) for x in range(0, side, 256)
        )
        layout = {"shape": pixels.shape, "dtype": "uint8", "tile": (256, 256), "bigtiff": True}
        tifffile.imwrite(partial := slide.with_suffix(".partial"), tiles, compression="jpeg", **layout)
        partial.rename(slide)
    opened = tiledseg.open_image(slide)
    return slide, write_zarr(slide.with_suffix(".zarr"), side, lambda *window: opened.read(window).pixels)


def run_lazily(method, image, folder, source="path", scheduler=None):
    """A script that writes the lazy labels of `source`, an expression in the image's `path`."""
    with tempfile.TemporaryDirectory(dir=folder) as out:
        script = [
            f"import dask.array as da, tiledseg; path = {str(image)!r}",
            f"import distributed; client = distributed.Client({scheduler!r})" if scheduler else "",
            f"tiledseg.{method}({source}, **{OPTIONS[method]}).to_zarr({out!r} + '/labels.zarr')",
        ]
        return run_measured(sys.executable, "-c", "\n".join(script))


@contextmanager
def running_cluster():
    """A LocalCluster with dask's defaults, as a function that gives a run's CPU time and its own."""
    import distributed

    def own_seconds():
        members = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return sum(sum(member.cpu_times()[:2]) for member in members)

    def seconds(run, method, image, folder):
        before = own_seconds()
        usage = run(method, image, folder, scheduler=cluster.scheduler_address)
        return usage.cpu_seconds + own_seconds() - before

    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    environment = os.environ.copy()
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster:
        os.environ.clear()  # dask has put the workers' settings there, which would slow every later command
        os.environ.update(environment)
        yield seconds


def compare_ways(data, folder, side):
    """CPU time as a multiple of the command line's on zarr: a ratio for each round, since machines drift."""
    image = mosaic_zarr(data, folder, side)
    slide, decoded_slide = jpeg_slide(image)

    def command(method, source=image, **options):
        return run_method(method, source, folder, **options).cpu_seconds

    def lazily(method, **options):
        return run_lazily(method, image, folder, **options).cpu_seconds

    def on_cluster(method, run=run_method):
        with running_cluster() as seconds:
            seconds(run, method, mosaic_zarr(data, folder, 8192), folder)  # the workers load tiledseg
            return seconds(run, method, image, folder)

    ways = {
        "command line": command,
        "lazy": lazily,
        "lazy, from_zarr": functools.partial(lazily, source="da.from_zarr(path)"),
        "lazy, computed": functools.partial(lazily, source="da.from_zarr(path) + 0"),
        "running cluster": on_cluster,
        "lazy on it": functools.partial(on_cluster, run=run_lazily),
        "--processes 2": functools.partial(command, processes=2),
        "slide": functools.partial(command, source=slide),
        "slide as zarr": functools.partial(command, source=decoded_slide),
    }
    for method in OPTIONS:
        print(f"{method}, lazy: peak {run_lazily(method, image, folder).peak_bytes / 1e9:.2f} GB")
        rounds = [[way(method) for way in ways.values()] for _ in range(_ROUNDS[method])]
        times = dict(zip(ways, np.transpose(rounds), strict=True))
        for name, seconds in times.items():
            ratios = seconds / times["slide as zarr" if "slide" in name else "command line"]
            spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
            print(
                f"{method}, {name}: {np.median(ratios):.2f} ({spread}); CPU-s {seconds.round(1)}", flush=True
            )


def small_work(data, folder, side, natural):
    def seconds(run):
        return min(run().wall_seconds for _ in range(3))

    print(f"--help: {seconds(functools.partial(run_tiledseg, '--help')):.2f} s")
    Image.fromarray(natural[:512, :512]).save(image := folder / "small.png")
    photo = np.asarray(Image.open(min(Path(data, "bsds500/images/val").glob("*.jpg"))))
    ratio = cpu_seconds(lambda: peers.hfs(photo), 9) / cpu_seconds(lambda: tiledseg.segment(photo), 9)
    print(f"segment of a photograph in memory: {ratio:.1f} times HFS")
    for source in image, mosaic_zarr(data, folder, side):
        fitting = cpu_seconds(functools.partial(tiledseg.fit, source, 5))
        print(f"fit of 5 classes to {source.name}: {fitting:.1f} CPU-s")
    for method in OPTIONS:
        warm = seconds(functools.partial(run_method, method, image, folder))
        with tempfile.TemporaryDirectory(dir=folder) as os.environ["TILEDSEG_CACHE_DIR"]:
            cold = run_method(method, image, folder).wall_seconds
        del os.environ["TILEDSEG_CACHE_DIR"]
        print(f"{method} of 512 px: {warm:.1f} s, and {cold:.0f} s when it has to compile")
