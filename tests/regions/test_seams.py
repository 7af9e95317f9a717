import numpy as np
import pytest

from tests.reference.regions import borders
from tiledseg.core.grid import Grid
from tiledseg.regions.components import find_pieces
from tiledseg.regions.links import equal_links
from tiledseg.regions.look import Look, block_shape
from tiledseg.regions.seams import Ports, cell_ports


@pytest.mark.parametrize("by_links", [False, True])
@pytest.mark.parametrize("has_no_data", [False, True])
@pytest.mark.parametrize("shape", [(21, 30), (4, 130), (7, 11, 19)])
def test_ports_find_the_borders_between_cells(shape, has_no_data, by_links):
    rng, grid = np.random.default_rng(0), Grid.of(shape, 8, len(shape))
    coarse = rng.integers(not has_no_data, 4, shape)
    labels = coarse[np.ix_(*(np.cumsum(rng.random(side) < 0.5) % side for side in shape))]
    links = equal_links(labels.reshape(block_shape(shape)), grid.joined).reshape(shape)
    gradient = rng.random(shape, np.float32)
    pieces, cell_of, ports, firsts = np.zeros(shape, int), {}, [], []
    for cell in grid.cells(grid.root):
        window = grid.window(cell)
        own = [array[window].reshape(block_shape(array[window].shape)) for array in (links, labels, gradient)]
        look = Look(own[0].copy(), None if by_links else own[1], None, own[2].copy())
        found, first = find_pieces(look.links), len(cell_of)
        ports.append(cell_ports(grid, cell, found, look))
        firsts.append(first)
        pieces[window] = found.paint(np.arange(found.count) + first + 1).reshape(pieces[window].shape)
        cell_of |= {first + 1 + piece: cell for piece in range(found.count)}

    edges, linked, still_open = Ports.concatenate(ports, firsts).close(grid)

    value = dict(zip(pieces.ravel(), labels.ravel(), strict=True))
    assert linked.tolist() == [value[a] == value[b] for a, b in edges.pairs + 1] and 0 < linked.mean() < 1
    expected = {
        (a, b): edge for (a, b), edge in borders(pieces, gradient).items() if cell_of[a] != cell_of[b]
    }
    edges = edges.coalesced(len(cell_of))
    assert sorted(map(tuple, edges.pairs + 1)) == sorted(expected) and not len(still_open.runs)
    assert edges.borders[:, 0].tolist() == [expected[a + 1, b + 1][0] for a, b in edges.pairs]
    if not has_no_data:  # a run has its mean gradient, so only the sum over a whole seam is exact
        assert edges.borders[:, 1].sum() == pytest.approx(sum(total for _, total in expected.values()))


def test_a_face_stays_open_until_both_sides_are_there():
    labels, grid = np.arange(1, 25).reshape(1, 1, 24).repeat(8, 1), Grid.of((8, 24), 8)
    ports = []
    for cell in grid.touching(0, (slice(0, 8), slice(0, 24))):
        look = Look.at_labels(labels[:, *grid.window(cell)], 2)
        ports.append(cell_ports(grid, cell, find_pieces(look.links), look))
    edges, _, rest = Ports.concatenate(ports[:2], [0, 8]).close(grid)
    assert edges.pairs.tolist() == [[7, 8]] and rest.regions.tolist() == [15]
    edges, _, rest = Ports.concatenate([rest, ports[2]], [0, 16]).close(grid)
    assert edges.pairs.tolist() == [[15, 16]] and not len(rest.runs)
