import pytest

from tiledseg.core.grid import Grid


@pytest.mark.parametrize(
    ("shape", "joined", "cell"),
    [
        ((5000, 5000), 2, (512, 512)),
        ((257, 5000), 2, (512, 512)),
        ((64, 65536), 2, (512, 4096)),
        ((65536, 100), 2, (2048, 512)),
        ((1, 10**6), 2, (512, 8192)),
        ((9, 5000, 5000), 2, (1, 512, 512)),
        ((9, 5000, 5000), 3, (8, 512, 512)),
        ((1000, 64, 64), 2, (64, 512, 4096)),
    ],
)
def test_the_shape_of_a_cell(shape, joined, cell):
    """Segments depend on it, so a change here changes users' results."""
    assert Grid.of(shape, 512, joined).cell == cell
