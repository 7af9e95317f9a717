"""Exact, local absorption of specks.

Go through the cut edges by rising contrast, ties by direction and position, and rejoin one when either side
has fewer than `min_size` pixels. A side is that small only if all of it lies within `min_size` pixels of the
edge, so blocks with that halo give the same regions as the whole image.
"""

import numpy as np

from tiledseg.core.compiler import inline, kernel
from tiledseg.core.grid import Window, grow, relative
from tiledseg.core.memory import buffer
from tiledseg.core.simd import (
    LANES,
    VECTOR_BYTES,
    convert,
    load,
    load_like,
    lowest_bit,
    mask_bits,
    maximum,
    reinterpret,
    select,
    store,
)
from tiledseg.regions.components import find_pieces, find_root
from tiledseg.regions.links import LEFT, UP, equal_links

# An edge's rank is 0 if it is not cut. Otherwise it is 1 + the top bits of its squared float32 contrast,
# which makes steps of about 1% in contrast.
_RANK_SHIFT = 18
NO_EDGE = 1 << (31 - _RANK_SHIFT)  # the rank of an edge to no-data
# The slope at an edge counts towards its contrast. The pixels of a blurred border then join the flat parts
# on either side, and do not form a sliver along it.
SLOPE_WEIGHT = 4.0


def rank_edges(planes: np.ndarray, slopes: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The ranks (2, h, w) of each pixel's edges to the left and upwards, in a reused buffer.

    `planes` are NaN-padded features (C, h, w), and `slopes` their gradient's magnitude.
    """
    ranks = buffer("edge ranks", (2, *links.shape), np.uint16)
    _rank_edges(planes, slopes, links, ranks)
    return ranks


@kernel
def _rank_edges(planes: np.ndarray, slopes: np.ndarray, links: np.ndarray, ranks: np.ndarray) -> None:
    size, pitch = links.size, links.shape[1]
    for i in range(pitch, size, LANES):
        flags = convert(load_like(links, i, load(slopes, i)), np.int32)
        for axis, offset, bit in (0, 1, LEFT), (1, pitch, UP):
            here, there = load(slopes, i), load(slopes, i - offset)
            contrast = (here * here + there * there) * (SLOPE_WEIGHT / 2)
            for c in range(len(planes)):
                step = load(planes, c * size + i) - load(planes, c * size + i - offset)
                contrast = contrast + step * step
            rank = select(flags & bit > 0, 0, (reinterpret(contrast, np.int32) >> _RANK_SHIFT) + 1)
            store(ranks, axis * size + i, select(contrast == contrast, rank, NO_EDGE))


def absorb_specks(links: np.ndarray, ranks: np.ndarray, inner: Window, min_size: int) -> np.ndarray:
    """The links of the `inner` window after absorption.

    `links` (h, w) and `ranks` extend `min_size` beyond `inner`, or up to the image's edge.
    """
    pieces = find_pieces(links[None])
    sizes, (raster,) = pieces.areas(), pieces.raster()
    # What reaches the far side of a halo may go on beyond it, and is no speck if it also reaches `inner`.
    for part, lines in zip(inner, (raster, raster.T), strict=True):
        for halo, line in (part.start, lines[0]), (len(lines) - part.stop, lines[-1]):
            if halo == min_size:
                sizes[line[line >= 0]] = min_size
    height, width = links.shape
    padded = buffer("padded ranks", (2, height + 4 + VECTOR_BYTES // width, width), np.uint16)
    padded[:, 2 : height + 2] = ranks
    padded[:, :2] = padded[:, height + 2 :] = padded[0, :, 0] = padded[1, 2] = NO_EDGE
    edges, parent = (
        buffer("speck edges", (2, 2 * links.size + 1), np.uint64),
        np.arange(pieces.count, dtype=np.int32),
    )
    _rejoin(padded, raster.reshape(-1), min_size, sizes, *edges, parent, np.zeros(NO_EDGE + 2, np.uint32))
    around = grow(inner, 1, links.shape)
    return equal_links(pieces.paint(parent + 1)[:, *around], 2)[0][relative(inner, around)]


@inline
def _candidates(ranks: np.ndarray, i: int, upwards: int) -> int:
    """A bit for each of a vector's worth of edges that might be rejoined.

    The last edge round a square of four pixels never is: by its turn, its sides are joined or both are large.
    """
    _, height, width = ranks.shape
    at, up = i + 2 * width, i + (height + 2) * width
    leftward, upward = load(ranks, at), load(ranks, up)
    above, beside = load(ranks, at - width), load(ranks, up - 1)
    if upwards:
        later_square = (upward < maximum(load(ranks, at - width + 1), load(ranks, at + 1))) | (
            upward <= load(ranks, up + 1)
        )
        rank, matters = upward, (upward < maximum(maximum(above, beside), leftward)) & later_square
    else:
        below = maximum(
            load(ranks, at + width), maximum(load(ranks, up + width - 1), load(ranks, up + width))
        )
        rank, matters = (
            leftward,
            ((leftward < above) | (leftward <= maximum(beside, upward))) & (leftward <= below),
        )
    return mask_bits(matters & (rank > 0) & (rank < NO_EDGE))


@kernel
def _rejoin(
    ranks: np.ndarray, piece: np.ndarray, min_size: int, sizes: np.ndarray, edges: np.ndarray,
    ordered: np.ndarray, parent: np.ndarray, places: np.ndarray,
) -> None:  # fmt: skip
    """Leaves each piece's root in `parent`. Branches on the data are avoided: none can be predicted."""
    # An edge is packed into one number: its rank, and then its two pieces in 24 bits each.
    one, bits, top, mask = np.uint64(1), np.uint64(24), np.uint64(48), np.uint64(0xFFFFFF)
    count, width, flat_ranks = np.uint64(0), ranks.shape[2], ranks.reshape(-1)
    for upwards in range(2):
        back, first = np.uint64(width if upwards else 1), np.uint64((upwards * ranks.shape[1] + 2) * width)
        for i in range(0, piece.size, VECTOR_BYTES // 2):
            found = _candidates(ranks, i, upwards)
            while found:
                at = np.uint64(i) + lowest_bit(found)
                rank, a, b = (
                    np.uint64(flat_ranks[first + at]),
                    np.uint64(piece[at]),
                    np.uint64(piece[at - back]),
                )
                wanted = np.uint64((a != b) & (min(sizes[a], sizes[b]) < min_size))
                edges[count] = rank << top | a << bits | b
                places[rank + one] += wanted
                count += wanted
                found &= found - one
    for level in range(NO_EDGE):
        places[level + 1] += places[level]
    for k in range(count):
        rank = edges[k] >> top
        ordered[places[rank]] = edges[k]
        places[rank] += one
    for k in range(count):
        p, q = find_root(parent, ordered[k] >> bits & mask), find_root(parent, ordered[k] & mask)
        small, large = np.uint32(p if sizes[p] < sizes[q] else q), np.uint32(q if sizes[p] < sizes[q] else p)
        joins = (p != q) & (sizes[small] < min_size)
        parent[small] = large if joins else small
        sizes[large] += sizes[small] * joins
    for item in range(parent.size):
        parent[item] = find_root(parent, item)
