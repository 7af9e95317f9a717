"""Connected components of a block of links, kept as runs along its rows."""

import math
from dataclasses import dataclass

import numpy as np

from tiledseg.core.compiler import inline, kernel
from tiledseg.core.memory import buffer, strided
from tiledseg.core.simd import VECTOR_BYTES, count_bits, load, lowest_bit, mask_bits, splat, store
from tiledseg.regions.links import BACK, EMPTY, LEFT, UP

_ONE, _ALL_BITS = np.uint64(1), np.uint64(2**64 - 1)
# A line is cut into words of a vector's length. Each has a bit for every run that starts in it.
_START_BITS, _RUNS_BEFORE = 0, 1


@dataclass(frozen=True)
class Pieces:
    """The parts of regions that lie in one block of shape (d, h, w), numbered from 0."""

    shape: tuple[int, ...]
    starts: np.ndarray  # int32: where each run begins in the flattened block, and where the last one ends
    owners: np.ndarray  # int32: each run's piece, or -1 for no-data
    count: int

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> "Pieces":
        """A block without data, as one run. Any other run ends with its row, as painting requires."""
        return cls(shape, np.array([0, math.prod(shape)], np.int32), np.array([-1], np.int32), 0)

    def paint(self, values: np.ndarray, no_data: int = 0, out: np.ndarray | None = None) -> np.ndarray:
        """The block with each piece's value: in `out`, which may be a window, or else in a reused buffer."""
        if out is None:
            out = buffer(f"painted {values.dtype}", self.shape, values.dtype)
        values = np.append(values, values.dtype.type(no_data))
        _paint(self.starts, self.owners, *self.shape[1:], values, *strided(out))
        return out

    def raster(self) -> np.ndarray:
        """Each pixel's piece, or -1, in a reused buffer."""
        return self.paint(np.arange(self.count, dtype=np.int32), -1)

    def areas(self) -> np.ndarray:
        areas = np.zeros(self.count + 1, np.int32)
        _add_lengths(self.starts, self.owners, areas)
        return areas[:-1]

    def values_in(self, block: np.ndarray) -> np.ndarray:
        """Each piece's value in a block that is constant on pieces."""
        places = np.zeros(self.count + 1, np.intp)
        places[self.owners] = self.starts[:-1]
        return block[np.unravel_index(places[:-1], self.shape)]

    def regroup(self, group: np.ndarray, count: int) -> "Pieces":
        """With piece i renamed group[i], and the runs that now continue each other joined."""
        starts, owners = self.starts.copy(), self.owners.copy()
        runs = _rename_runs(starts, owners, group, self.shape[2])
        return Pieces(self.shape, starts[: runs + 1].copy(), owners[:runs].copy(), count)


def find_pieces(links: np.ndarray) -> Pieces:
    """The components of (d, h, w) links, in raster order of their first pixels.

    Links that lead out of the block are ignored.
    """
    depth, height, width = links.shape
    padded = buffer("padded links", links.size + VECTOR_BYTES, np.uint8)
    padded[: links.size].reshape(links.shape)[...] = links
    starts, owners = buffer("runs", (2, links.size + 1), np.int32)
    words = buffer("run words", (depth * height, -(-width // VECTOR_BYTES), 2), np.uint64)
    runs, count = _label_runs(padded, height, width, words, starts, owners)
    return Pieces(links.shape, starts[: runs + 1].copy(), owners[:runs].copy(), count)


def linked_groups(count: int, pairs: np.ndarray) -> tuple[np.ndarray, int]:
    """The group of each of `count` items that `pairs` (n, 2) link, in order of their first items."""
    group = np.arange(count, dtype=np.int32)
    return group, _group_pairs(group, np.ascontiguousarray(pairs, np.int32))


@inline
def find_root(parent: np.ndarray, item: int) -> int:
    at = np.uint32(item)
    while parent[at] != at:
        parent[at] = parent[np.uint32(parent[at])]
        at = np.uint32(parent[at])
    return at  # type: ignore[return-value]


@inline
def _unite(parent: np.ndarray, a: int, b: int) -> None:
    """The earlier root stays, so that a parent always comes before its child."""
    a, b = find_root(parent, a), find_root(parent, b)
    parent[max(a, b)] = min(a, b)


@kernel
def _group_pairs(parent: np.ndarray, pairs: np.ndarray) -> int:
    for i in range(len(pairs)):
        _unite(parent, pairs[i, 0], pairs[i, 1])
    count = 0
    for item in range(parent.size):
        is_root = parent[item] == item
        parent[item] = count if is_root else parent[parent[item]]
        count += is_root
    return count


@inline
def _link_bits(links: np.ndarray, row: int, word: int, width: int, link: int) -> tuple[int, int]:
    """For a vector's worth of a row: a bit for each pixel that has `link`, and one for each pixel."""
    present = _ALL_BITS >> np.uint64(64 - min(width - word * VECTOR_BYTES, VECTOR_BYTES))
    return mask_bits(load(links, row + word * VECTOR_BYTES) & link != 0) & present, present  # type: ignore[return-value]


@inline
def _run_at(words: np.ndarray, line: int, word: int, up_to: int) -> int:
    """The run that holds the last of the pixels whose bits are in `up_to`."""
    return words[line, word, _RUNS_BEFORE] + count_bits(words[line, word, _START_BITS] & up_to) - _ONE


@inline
def _join_lines(
    links: np.ndarray, line: int, other: int, width: int, link: int, words: np.ndarray, parent: np.ndarray
) -> None:
    """Unite the runs of a line with those of an earlier line to which they have a `link`."""
    for word in range(words.shape[1]):
        linked, _ = _link_bits(links, line * width, word, width, link)
        # A link beside another says nothing new, unless a run starts here in either line.
        linked &= ~(linked << _ONE) | words[line, word, _START_BITS] | words[other, word, _START_BITS]
        while linked:
            up_to = linked ^ (linked - _ONE)
            _unite(parent, _run_at(words, line, word, up_to), _run_at(words, other, word, up_to))
            linked &= linked - _ONE


@kernel
def _label_runs(
    links: np.ndarray, height: int, width: int, words: np.ndarray, starts: np.ndarray, parent: np.ndarray
) -> tuple[int, int]:
    runs = np.uint64(0)
    for line in range(len(words)):
        for word in range(words.shape[1]):
            continued, present = _link_bits(links, line * width, word, width, LEFT)
            fresh = ~continued & present | np.uint64(word == 0)
            words[line, word, _START_BITS], words[line, word, _RUNS_BEFORE] = fresh, runs
            while fresh:
                starts[runs] = line * width + word * VECTOR_BYTES + np.int64(lowest_bit(fresh))
                parent[runs] = runs
                runs += _ONE
                fresh &= fresh - _ONE
        if line % height:
            _join_lines(links, line, line - 1, width, UP, words, parent)
        if line >= height:
            _join_lines(links, line, line - height, width, BACK, words, parent)
    starts[runs] = len(words) * width
    count = 0
    for run in range(runs):
        above = np.uint64(parent[run])
        is_root, is_data = above == run, links[np.uint32(starts[run])] < EMPTY
        number, inherited = count if is_data else -1, parent[above]
        parent[run] = number if is_root else inherited
        count += is_root & is_data
    return np.int64(runs), count  # type: ignore[return-value]


@kernel
def _paint(
    starts: np.ndarray, owners: np.ndarray, height: int, width: int, values: np.ndarray, out: np.ndarray,
    strides: tuple[int, int, int],
) -> None:  # fmt: skip
    """Whole vectors: each run paints over what the last one spilled. Only the end of a row must be exact."""
    lanes, run = VECTOR_BYTES // out.itemsize, np.uint64(0)
    for line in range(starts[-1] // width):
        end = (line + 1) * width
        shift = line // height * strides[0] + line % height * strides[1] - line * width
        while starts[run + _ONE] + lanes <= end:
            at, value = starts[run], splat(values[owners[run]])
            run += _ONE
            while at < starts[run]:
                store(out, shift + at, value)
                at += lanes
        at = starts[run]
        while at < end:
            stop, number = starts[run + _ONE], values[owners[run]]
            for place in range(np.uint64(shift + at), np.uint64(shift + stop)):
                out[place] = number
            at, run = stop, run + _ONE


@kernel
def _rename_runs(starts: np.ndarray, owners: np.ndarray, group: np.ndarray, width: int) -> int:
    kept, previous, row_end = 0, -2, 0
    for run in range(owners.size):
        start, owner = starts[run], group[owners[run]] if owners[run] >= 0 else -1
        starts[kept], owners[kept] = start, owner
        new_row = start == row_end
        kept += new_row | (owner != previous)
        previous, row_end = owner, row_end + new_row * width
    starts[kept] = starts[owners.size]
    return kept


@kernel
def _add_lengths(starts: np.ndarray, owners: np.ndarray, areas: np.ndarray) -> None:
    for run in range(owners.size):
        areas[owners[run]] += starts[run + 1] - starts[run]
