"""Two workers against one, beside a plain CPU loop.

python -m benchmarks.workers DATA WORK [--side 32768] [--methods classify segment]
"""

import subprocess
import sys
import time

from benchmarks.common import OPTIONS, mosaic_zarr, parser_for, run_method


def loop_seconds(copies):
    start = time.perf_counter()
    for loop in [subprocess.Popen([sys.executable, "-c", "sum(range(4 * 10**8))"]) for _ in range(copies)]:
        loop.wait()
    return time.perf_counter() - start


def main():
    parser = parser_for(__doc__, side=32768)
    parser.add_argument("--methods", nargs="+", choices=list(OPTIONS), default=list(OPTIONS))
    arguments = parser.parse_args()
    image = mosaic_zarr(arguments.data, arguments.folder, arguments.side)
    for method in arguments.methods:
        run_method(method, image, arguments.folder, region="0,0,1100,1100")  # compiles
        loop = 2 * loop_seconds(1) / loop_seconds(2)
        one, two = (run_method(method, image, arguments.folder, workers=n).wall_seconds for n in (1, 2))
        print(f"{method}: {one:.1f} s and {two:.1f} s, so {one / two:.2f} times; a plain loop {loop:.2f}")


if __name__ == "__main__":
    main()
