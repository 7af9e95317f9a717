"""Ports: what a box of cells shows on its faces, as runs of pixels, to match with a neighbour's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.core.compiler import kernel
from tiledseg.core.grid import Grid, Node, Shape
from tiledseg.core.memory import buffer, strided
from tiledseg.regions.components import Pieces
from tiledseg.regions.graph import Edges
from tiledseg.regions.links import BACK, LEFT, UP
from tiledseg.regions.look import Look

# A place is a face's number times the cell's volume, plus a pixel's index in that face, from either side.
_START, _STOP, _IS_LATER, _MARK, _REGION = range(5)


@dataclass(frozen=True)
class Ports:
    """Runs that cover each open face; no-data is region -1. Facing pixels with equal marks are linked."""

    runs: np.ndarray  # int64 (n, 5)
    gradients: np.ndarray  # float64: each run's mean

    @property
    def regions(self) -> np.ndarray:
        return self.runs[:, _REGION]

    @classmethod
    def concatenate(cls, parts: Sequence["Ports"], offsets: Sequence[int]) -> "Ports":
        runs = np.concatenate([part.runs for part in parts])
        shifts = np.repeat(offsets, [len(part.runs) for part in parts])
        runs[:, _REGION] += shifts * (runs[:, _REGION] >= 0)
        return cls(runs, np.concatenate([part.gradients for part in parts]))

    def renamed(self, names: np.ndarray) -> "Ports":
        runs = self.runs.copy()
        runs[:, _REGION] = np.append(names, -1)[self.regions]
        return Ports(runs, self.gradients)

    def close(self, grid: Grid) -> tuple[Edges, np.ndarray, "Ports"]:
        """Match the faces that are here from both sides: their edges, which link, and what stays open."""
        order, size = np.argsort(self.runs[:, _START]), len(self.runs)
        pairs, borders = np.empty((size, 2), np.int32), np.empty((size, 2))
        linked, is_open = np.empty(size, bool), np.ones(size, bool)
        count = _match(
            self.runs, self.gradients, order, math.prod(grid.cell), pairs, borders, linked, is_open
        )
        remaining = Ports(self.runs[is_open], self.gradients[is_open])
        return Edges(pairs[:count], borders[:count]), linked[:count], remaining


@kernel
def _match(
    runs: np.ndarray, gradients: np.ndarray, order: np.ndarray, face_places: int, pairs: np.ndarray,
    borders: np.ndarray, linked: np.ndarray, is_open: np.ndarray,
) -> int:  # fmt: skip
    """Go along both sides of each face at once. Between two starts, run `a` faces run `b`."""
    count = a = b = 0
    face_end, is_closed = -1, False
    for i in range(len(order)):
        run = order[i]
        start = runs[run, _START]
        both_start = i + 1 < len(order) and runs[order[i + 1], _START] == start
        if start >= face_end:
            face_end, is_closed = start + face_places, both_start
        is_open[run] = not is_closed
        a, b = (a, run) if runs[run, _IS_LATER] else (run, b)
        if is_closed and not both_start and min(runs[a, _REGION], runs[b, _REGION]) >= 0:
            length = min(runs[a, _STOP], runs[b, _STOP]) - start
            pairs[count, 0], pairs[count, 1] = runs[a, _REGION], runs[b, _REGION]
            borders[count, 0], borders[count, 1] = length, length * (gradients[a] + gradients[b])
            linked[count] = runs[a, _MARK] == runs[b, _MARK]
            count += 1
    return count


def cell_ports(grid: Grid, cell: Node, pieces: Pieces, look: Look) -> Ports:
    """Facing pixels link if their labels are equal or, without labels, if the later one's links say so."""
    marks = look.links if look.labels is None else look.labels
    flat_marks, strides = strided(marks.view(f"u{marks.itemsize}"))
    gradient = np.empty(0, np.float32) if look.gradient is None else look.gradient.reshape(-1)
    room = sum(2 * marks.size // side for side in marks.shape[-grid.joined :])
    runs, gradients = buffer("port runs", (room, 5), np.int64), buffer("port gradients", room, np.float64)
    count = 0
    for axis, is_later, number in _inner_faces(grid, cell):
        bit = (BACK, UP, LEFT)[axis]
        kept_bits, set_bits = (-1, 0) if look.labels is not None else (bit, 0 if is_later else bit)
        first, stop = [0, 0, 0], list(marks.shape)
        first[axis], stop[axis] = (0, 1) if is_later else (stop[axis] - 1, stop[axis])
        count += _face_runs(
            pieces.starts, pieces.owners, marks.shape, tuple(first), tuple(stop), flat_marks, strides,
            kept_bits, set_bits, gradient, number * math.prod(grid.cell), is_later, runs[count:],
            gradients[count:],
        )  # fmt: skip
    return Ports(runs[:count].copy(), gradients[:count].copy())


def _inner_faces(grid: Grid, cell: Node) -> Iterator[tuple[int, int, int]]:
    """Those with a cell beyond them: the axis, whether this cell is the later one, and the face's number."""
    counts = grid.counts(0)
    index = int(np.ravel_multi_index(cell.position, counts))
    for axis in range(-1, -grid.joined - 1, -1):
        if cell.position[axis] + 1 < counts[axis]:  # a face is numbered after the later cell
            yield axis, 0, 3 * (index + math.prod(counts[axis:][1:])) - axis
        if cell.position[axis] > 0:
            yield axis, 1, 3 * index - axis


@kernel
def _face_runs(
    starts: np.ndarray, owners: np.ndarray, shape: Shape, first: Shape, stop: Shape, marks: np.ndarray,
    strides: Shape, kept_bits: int, set_bits: int, gradient: np.ndarray, place: int, is_later: int,
    runs: np.ndarray, gradients: np.ndarray,
) -> int:  # fmt: skip
    """Of the pixels from `first` up to `stop`, which are numbered from `place`."""
    last, run, one = -1, np.uint64(0), np.uint64(1)
    for z in range(first[0], stop[0]):
        for y in range(first[1], stop[1]):
            for x in range(first[2], stop[2]):
                at = (z * shape[1] + y) * shape[2] + x
                while starts[run + one] <= at:
                    run += one
                mark = (
                    np.int64(marks[z * strides[0] + y * strides[1] + x * strides[2]]) & kept_bits | set_bits
                )
                if last < 0 or owners[run] != runs[last, _REGION] or mark != runs[last, _MARK]:
                    last += 1
                    runs[last, _START], runs[last, _IS_LATER], gradients[last] = place, is_later, 0
                    runs[last, _MARK], runs[last, _REGION] = mark, owners[run]
                runs[last, _STOP] = place = place + 1
                gradients[last] += gradient[at] if gradient.size else 0
    for k in range(last + 1):
        gradients[k] /= runs[k, _STOP] - runs[k, _START]
    return last + 1
