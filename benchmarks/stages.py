"""Where the time of a run goes, and how far each step is from its floor.

python -m benchmarks.stages DATA WORK [--side 16384]
"""

import cProfile
import pstats
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np

import tiledseg
from benchmarks.common import OPTIONS, cpu_seconds, mosaic_zarr, parser_for
from tiledseg.core.compiler import kernel
from tiledseg.core.simd import LANES, load, store

# Each step is the whole time in some functions, as "file:function".
SHARED = {
    "sample and fit": ["model:model_for"],
    "reading": ["loading:load"],
    "colour conversion": ["features:_convert_colours"],
    "writing and pyramids": ["pyramid:write", "result_stages:_fill_level"],
    "preview": ["preview:write_preview"],
}
STEPS = {
    "classify": SHARED
    | {
        "class costs": ["propagation:add"],
        "belief propagation": ["propagation:_propagate"],
    },
    "segment": SHARED
    | {
        "smoothing": ["segment:_smooth"],
        "edge cutting": ["cutting:cut_edges"],
        "absorption": ["absorb:rank_edges", "absorb:absorb_specks"],
        "merge features": ["evidence:gather"],
        "components and graph": ["tile:_cell_graph"],
        "merging": ["tree:settle_cell", "tree:join_frontiers"],
        "painting labels": ["stitching:final_arrays"],
        "table": ["table_writer:measure", "table_writer:keep_rims", "table_writer:_write_node"],
    },
}


@kernel
def _multiply_and_add(values, repeats):
    a, b, c = load(values, 0), load(values, LANES), load(values, 2 * LANES)
    d, e, f = a + 1, b + 1, c + 1
    for _ in range(repeats):
        a, b, c, d, e, f = a * 0.5 + 1, b * 0.5 + 1, c * 0.5 + 1, d * 0.5 + 1, e * 0.5 + 1, f * 0.5 + 1
    store(values, 0, a + b + c + d + e + f)


def operations_per_second():
    """Of float32 vectors, in registers."""
    return 12 * LANES * 1e7 / cpu_seconds(lambda: _multiply_and_add(np.ones(3 * LANES, np.float32), 10**7))


def codec_floors(image, result, name):
    """Nanoseconds a pixel for zstd alone: decoding each chunk once, and encoding the labels' pyramid."""
    chunks = [file.read_bytes() for file in sorted(image.glob("c/[0-3]/[0-7]/0"))]
    labels = getattr(result, name)[0][:2048, :4096].compute()
    parts = labels.reshape(4, 512, 8, 512).swapaxes(1, 2).reshape(32, 512, 512).copy()
    decoding = cpu_seconds(lambda: [len(imagecodecs.zstd_decode(chunk)) for chunk in chunks])
    encoding = cpu_seconds(lambda: [len(imagecodecs.zstd_encode(part, 1)) for part in parts]) * 4 / 3
    return {"reading": decoding / labels.size * 1e9, "writing and pyramids": encoding / labels.size * 1e9}


def arithmetic_floors():
    """Vector operations a pixel, counted in the kernels' source, for RGB with default settings."""
    sends, cuts = 8 * (32 + 3 * 12) / 2, 2 * (25 + 3 * 28) / 2
    blur = 2 * 11
    propagation = 12 * 4 * 20 / 2 / 4  # on bytes, of which a vector holds four times as many
    counts = {
        "colour conversion": 70,
        "smoothing": (3 + 2) * blur,  # chroma is blurred twice
        "merge features": (3 + 1) * blur + 3 * 14 + 14,  # with a gradient, and the texture
        "edge cutting": sends + cuts,
        "class costs": 4 * 24,
        "belief propagation": propagation,
    }
    return {step: count / operations_per_second() * 1e9 for step, count in counts.items()}


def main():
    parser = parser_for(__doc__, side=16384)
    arguments = parser.parse_args()
    image, scale = mosaic_zarr(arguments.data, arguments.folder, arguments.side), 1e9 / arguments.side**2
    for method, layer in ("classify", "classes"), ("segment", "segments"):
        function, options = getattr(tiledseg, f"{method}_to"), OPTIONS[method]
        with tempfile.TemporaryDirectory(dir=arguments.folder) as out:
            function(image, f"{out}/warm", region="0,0,600,600", **options)
            profile = cProfile.Profile()
            profile.runcall(function, image, f"{out}/run", workers=1, **options)
            floors = arithmetic_floors() | codec_floors(image, tiledseg.open_result(f"{out}/run"), layer)
        stats = pstats.Stats(profile)
        spent = {
            f"{Path(file).stem}:{name}": entry[3] * scale for (file, _, name), entry in stats.stats.items()
        }
        steps = {step: sum(spent[name] for name in names) for step, names in STEPS[method].items()}
        steps["the rest"] = stats.total_tt * scale - sum(steps.values())
        print(f"\n| {method}: {stats.total_tt * scale:.1f} ns | ns | Floor |\n|---|---|---|")
        for step, nanoseconds in steps.items():
            print(f"| {step} | {nanoseconds:.1f} | {f'{floors[step]:.1f}' if step in floors else ''} |")


if __name__ == "__main__":
    main()
