import numpy as np
import pytest
import scipy.ndimage

from tests.reference.regions import borders, greedy_merge, same_partition
from tiledseg.core.grid import Grid
from tiledseg.regions.components import find_pieces
from tiledseg.regions.graph import find_edges
from tiledseg.regions.links import equal_links
from tiledseg.regions.look import Look
from tiledseg.regions.merge import MergeRule
from tiledseg.regions.numbering import Numbering
from tiledseg.regions.tile import paint_tile, settle_tile


def merged(labels, features, gradient, rule, cell):
    """The labels after merging over the whole tree, and the largest frontier of a quarter of the image."""
    grid = Grid.of(labels.shape, cell)

    def look(window):
        part = labels[window][None]
        return Look(equal_links(part, 2), part, features[window][None], gradient[window][None].copy())

    pieces, _, outcome = settle_tile(grid, grid.root, look, rule)
    quarters = (
        [settle_tile(grid, child, look, rule)[1] for child in grid.children(grid.root)]
        if grid.root.level
        else []
    )
    result = np.zeros(labels.shape, np.uint32)
    paint_tile(grid, grid.root, pieces, outcome.ids(Numbering.at_root(1))[0], result)
    return result, max((len(part.graphs[0]) for part in quarters), default=0)


def scene(seed, channels):
    rng = np.random.default_rng(seed)
    labels = np.kron(np.arange(1, 49).reshape(6, 8) * (rng.random((6, 8)) < 0.9), np.ones((3, 3), int))
    features = rng.normal(0, 3, (49, channels))[labels] + rng.normal(0, 1, (*labels.shape, channels))
    return labels, features.astype(np.float32), rng.uniform(0.5, 2, labels.shape).astype(np.float32)


@pytest.mark.parametrize(
    ("seed", "channels", "threshold"), [(0, 1, 10), (1, 4, 60), (2, 4, 80), (3, 11, 230)]
)
def test_merging_within_a_cell_is_the_plain_greedy_one(seed, channels, threshold):
    labels, features, gradient = scene(seed, channels)

    def description(mask):
        return mask.sum() * np.log(features[mask].var(axis=0, dtype=float) + 0.5).sum() / 2

    def cost(a, b, length, total):
        lost = description(a | b) - description(a) - description(b) - 0.05 / (1 / a.sum() + 1 / b.sum())
        return max(lost, 0) * (total / length) ** 1.5 / length**0.5

    expected = greedy_merge(labels, cost, gradient, threshold)
    assert 3 < len(np.unique(expected)) < 35
    rule = MergeRule((threshold,), 1, (0.5,) * channels, (64,))
    assert same_partition(merged(labels, features, gradient, rule, 32)[0], expected)


def test_edges_of_a_volume():
    rng = np.random.default_rng(0)
    pieces = find_pieces(equal_links(rng.integers(0, 4, (4, 6, 19)), 3))
    raster = pieces.raster()
    gradient = rng.random(raster.shape, np.float32)
    edges, expected = find_edges(raster, pieces.count, gradient, 3), borders(raster + 1, gradient)
    assert sorted(map(tuple, edges.pairs + 1)) == sorted(expected)
    np.testing.assert_allclose(edges.borders, [expected[a + 1, b + 1] for a, b in edges.pairs], rtol=1e-6)


def test_faint_discs_leave_the_tree_with_the_side_not_the_area():
    frontiers = []
    for side in 128, 256, 512:
        discs, count = scipy.ndimage.label(np.tile(np.pad(np.ones((4, 4)), 2), (side // 8, side // 8)))
        features = (discs > 0)[..., None] * np.float32(0.1)
        rule = MergeRule((100.0,), 1, (1.0,), (8,))
        labels, frontier = merged(discs + 1, features, np.ones(discs.shape, np.float32), rule, 32)
        assert labels.max() == 1 < count
        frontiers.append(frontier)
    assert frontiers == [1 + 2 * side // 16 - 1 for side in (128, 256, 512)]
