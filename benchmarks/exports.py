"""Time and peak memory of every export, beside the run that made the result, and the viewer's first view.

python -m benchmarks.exports DATA WORK [--side 32768] [--only classify]

For a gigapixel, WORK needs 20 GB besides the mosaic.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import rasterio

from benchmarks.common import Usage, mosaic_zarr, parser_for, run_tiledseg
from tests.viewer.browser import chromium, wait_until_drawn

RASTERS = ["plain.tif", "map.tif", "a.ome.tif", "a.png", "a.png --size 12000"]
TABLES = ["a.csv", "a.gpkg", "a.parquet", "a.geojson", "a.gpkg --simplify 1.5"]
JOBS = {
    "classify": ("--classes 4", RASTERS),
    "segment": ("--scale 1,8,64", [*RASTERS, "a.png --style mean", *TABLES, "a.gpkg --scale 8"]),
}


def on_a_map(result: Path) -> Path:
    """The same stores under a record that is georeferenced, which the mosaic is not."""
    twin = result.with_name(f"{result.name}-on-a-map")
    twin.mkdir()
    record = json.loads((result / "run.json").read_text())
    for name in record["files"]:
        (twin / name).symlink_to(result / name)
    record["geometry"] |= {
        "crs": rasterio.CRS.from_epsg(32633).to_wkt(),
        "transform": [1, 0, 5e5, 0, -1, 4e6],
    }
    (twin / "run.json").write_text(json.dumps(record))
    return twin


def first_view(result: Path) -> tuple[float, float]:
    """Seconds from the command to its address, and from opening that to a full 1080p window."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        start = time.perf_counter()
        command = [sys.executable, "-m", "tiledseg", "view", result]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server:
            address, served = server.stdout.readline().strip(), time.perf_counter()
            page.goto(address)
            wait_until_drawn(page)
            drawn = time.perf_counter()
            server.terminate()
    return served - start, drawn - served


def report(name: str, usage: Usage, run: Usage, note: str = "") -> None:
    times = f"{usage.wall_seconds:6.1f} s {usage.cpu_seconds:6.1f} CPU-s"
    times += f" ({usage.cpu_seconds / run.cpu_seconds:.2f} of the run)"
    print(f"{name:28} {times} {usage.peak_bytes / 1e9:5.2f} GB peak  {note}", flush=True)


def main() -> None:
    parser = parser_for(__doc__, side=32768)
    parser.add_argument("--only", choices=JOBS)
    parser.add_argument("--keep", action="store_true", help="leave the results in WORK/exports")
    given = parser.parse_args()
    image, folder = mosaic_zarr(given.data, given.folder, given.side), given.folder.absolute() / "exports"
    for method in [given.only] if given.only else JOBS:
        options, exports = JOBS[method]
        result = folder / f"{method}-{given.side}"
        run = run_tiledseg(method, image, result, *options.split(), "--overwrite")
        report(f"{method} {options}", run, run)
        twin = on_a_map(result)
        for export in exports:
            name, *options = export.split()
            usage = run_tiledseg("export", twin if name == "map.tif" else result, twin / name, *options)
            report(f"  {export}", usage, run, f"{(twin / name).stat().st_size / 1e6:,.0f} MB")
            (twin / name).unlink()
        shutil.rmtree(twin)
        print("  viewer: {:.2f} s to start, {:.2f} s to draw".format(*first_view(result)), flush=True)
        if not given.keep:
            shutil.rmtree(result)


if __name__ == "__main__":
    main()
