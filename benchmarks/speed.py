"""tiledseg beside its peers, per CPU-second, in one run.

python -m benchmarks.speed DATA WORK [--side 32768] [--parts peers interfaces breadth small] [--plot FILE]

GRASS and Orfeo ToolBox are timed where they are on the PATH.
"""

import shutil
from pathlib import Path
from typing import NamedTuple

import dask.array as da

import tiledseg
from benchmarks import breadth, interfaces, peers
from benchmarks.common import OPTIONS, cpu_seconds, mosaic, mosaic_zarr, parser_for, photographs, run_method
from tiledseg.core.scenes import KATO_COVARIANCES, KATO_MEANS, kato_scene

PARTS = ["peers", "interfaces", "breadth", "small"]
_PEER_SIDE, _MEMORY_SIDE, _LABEL_SIDE, _LABEL_CHUNK = 1024, 4096, 8192, 1024


class Row(NamedTuple):
    """Times are CPU-ns a pixel."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: int

    @property
    def ratio(self):
        return self.theirs / self.ours


def per_pixel(seconds, side):
    return seconds / side**2 * 1e9


def file_to_file(method, data, folder, side, **options):
    run_method(method, mosaic_zarr(data, folder, 1024), folder, **options)  # compiles
    runs = [run_method(method, mosaic_zarr(data, folder, side), folder, **options) for _ in range(2)]
    usage = min(runs, key=lambda usage: usage.cpu_seconds)
    print(f"{method} {options}, {side} px: {usage.wall_seconds:.0f} s, peak {usage.peak_bytes / 1e9:.2f} GB")
    return per_pixel(usage.cpu_seconds, side)


def classify_rows(natural, from_file):
    scene, truth = kato_scene(_PEER_SIDE)
    model = tiledseg.fit(natural, 4)
    expansion = per_pixel(peers.expansion_seconds(scene, KATO_MEANS, KATO_COVARIANCES, 3.5), _PEER_SIDE)
    ours = per_pixel(cpu_seconds(lambda: tiledseg.classify(natural, model), 10), _MEMORY_SIDE)
    yield Row("classify in memory", ours, "alpha-expansion", expansion, 60)
    yield Row("classify, file to file", from_file, "alpha-expansion", expansion, 20)
    if shutil.which("grass"):
        smap = per_pixel(peers.smap_seconds(scene, truth), _PEER_SIDE)
        yield Row("classify, file to file", from_file, "i.smap", smap, 8)


def segment_rows(natural, from_file):
    photo = natural[:_PEER_SIDE, :_PEER_SIDE].copy()
    hfs = per_pixel(cpu_seconds(lambda: peers.hfs(photo)), _PEER_SIDE)
    ours = per_pixel(cpu_seconds(lambda: tiledseg.segment(natural, scale=0)), _MEMORY_SIDE)
    yield Row("segment --scale 0 in memory", ours, "HFS", hfs, 6)
    yield Row("segment, file to file", from_file, "HFS", hfs, 4)
    if shutil.which("otbcli_LargeScaleMeanShift"):
        lsms = per_pixel(peers.lsms_seconds(photo), _PEER_SIDE)
        yield Row("segment, file to file", from_file, "LSMS", lsms, 50)


def label_rows(data):
    mask = tiledseg.classify(mosaic(photographs(data), *[slice(0, _LABEL_SIDE)] * 2), classes=4) > 2
    lazy = da.from_array(mask, chunks=_LABEL_CHUNK)
    elf, from_numpy, from_dask = (
        per_pixel(cpu_seconds(run, 5), _LABEL_SIDE)
        for run in (
            lambda: peers.elf_label(mask, _LABEL_CHUNK),
            lambda: tiledseg.label(mask, tile=_LABEL_CHUNK),
            lambda: tiledseg.label(lazy).compute(),
        )
    )
    yield Row("label, NumPy", from_numpy, "elf", elf, 2)
    yield Row("label, dask", from_dask, "elf", elf, 2)
    yield Row(
        "label, dask", from_dask, "dask-image", per_pixel(peers.dask_image_seconds(lazy), _LABEL_SIDE), 50
    )


def against_peers(data, folder, side, natural):
    from_file = {method: file_to_file(method, data, folder, side) for method in OPTIONS}
    file_to_file("classify", data, folder, side, segments=True)
    rows = [
        *classify_rows(natural, from_file["classify"]),
        *segment_rows(natural, from_file["segment"]),
        *label_rows(data),
    ]
    print("| Work | ns | Peer | Its ns | Target | Ratio |\n|---|---|---|---|---|---|")
    for row in rows:
        print("| {} | {:.1f} | {} | {:.1f} | {} | {:.1f} |".format(*row, row.ratio))
    return rows


def plot(rows, file):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    ratios = [row.ratio for row in rows]
    bars = axes.barh([f"{row.work}: {row.peer}" for row in rows], ratios, color="#3b7ea1", log=True)
    axes.bar_label(bars, [f" {ratio:.{0 if ratio > 11 else 1}f}" for ratio in ratios])
    axes.set(xlim=(1, 2 * max(ratios)), xlabel="times the peer's speed, per CPU-second")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=100)


def main():
    parser = parser_for(__doc__, side=32768)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    data, folder, side = arguments.data, arguments.folder, arguments.side
    natural = mosaic(photographs(data), *[slice(0, _MEMORY_SIDE)] * 2)
    if "peers" in arguments.parts:
        rows = against_peers(data, folder, side, natural)
        if arguments.plot:
            plot(rows, arguments.plot)
    if "interfaces" in arguments.parts:
        interfaces.compare_ways(data, folder, side)
    if "breadth" in arguments.parts:
        breadth.in_memory(square := natural[:2048, :2048].copy())
        breadth.chunk_shapes(square, folder)
    if "small" in arguments.parts:
        interfaces.small_work(data, folder, side, natural)


if __name__ == "__main__":
    main()
