"""A terapixel's count of tiles, each tiny, through a dask cluster: the memory and CPU time of the one
process that is both driver and scheduler.

    python -m benchmarks.many_tiles DATA WORK [--method segment] [--across 500]
"""

import resource
import shutil
import time

import tiledseg
from benchmarks.common import OPTIONS, mosaic_zarr, parser_for

TILE = 4


class Counter(tiledseg.Progress):
    tasks = 0

    def advance(self, work):
        self.tasks += 1


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--method", choices=list(OPTIONS), default="classify")
    parser.add_argument("--across", type=int, default=500, help="tiles along each side")
    arguments = parser.parse_args()
    image, out = (
        mosaic_zarr(arguments.data, arguments.folder, arguments.across * TILE),
        arguments.folder / "tiny",
    )
    options = {"cell": TILE, "tile": TILE, "workers": 2, "processes": 2, "progress": (counter := Counter())}
    model = tiledseg.fit(image, classes=4) if arguments.method == "classify" else None

    cpu, wall = time.process_time(), time.perf_counter()
    record = getattr(tiledseg, f"{arguments.method}_to")(image, out, model, **options)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    assert record.summary["valid_pixels"] == (arguments.across * TILE) ** 2
    print(f"{arguments.method}: {arguments.across**2:,} tiles, {counter.tasks:,} tasks, {wall:.0f} s")
    print(f"driver: peak {peak / 1e6:.0f} MB, {cpu / counter.tasks * 1e3:.2f} CPU-ms a task")
    print(
        f"of the wall time, publishing and removing scratch data: {wall - sum(record.timings.values()):.1f} s"
    )
    shutil.rmtree(out)


if __name__ == "__main__":
    main()
