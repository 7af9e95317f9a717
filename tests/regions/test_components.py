import numpy as np
import pytest

from tests.reference.regions import components, same_partition
from tiledseg.regions.components import find_pieces
from tiledseg.regions.links import equal_links


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64])
@pytest.mark.parametrize("width", [1, 7, 64, 65, 200])
def test_painting_into_a_window_leaves_the_rest_alone(dtype, width):
    rng = np.random.default_rng(width)
    labels = rng.integers(0, 3, (2, 5, width))[..., np.cumsum(rng.random(width) < 0.1) % width]
    pieces = find_pieces(equal_links(labels, 3))
    canvas, window = np.full((4, 9, width + 80), 255, dtype), np.s_[1:3, 2:7, 3 : 3 + width]
    pieces.paint(np.arange(1, pieces.count + 1, dtype=dtype), out=canvas[window])
    assert same_partition(canvas[window], components(labels))
    canvas[window] = 255
    assert (canvas == 255).all()
