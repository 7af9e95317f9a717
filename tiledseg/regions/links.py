"""Links: a byte per pixel that says which of its earlier neighbours lie in the same region."""

import numpy as np

from tiledseg.core.compiler import kernel
from tiledseg.core.memory import strided

LEFT, UP, BACK = 1, 2, 4  # to the previous column, row and plane
EMPTY = 128  # the pixel is no-data; such pixels link only to each other


def equal_links(labels: np.ndarray, joined: int) -> np.ndarray:
    """Link equal neighbours of (d, h, w) integer labels along the last `joined` axes. Label 0 is no-data."""
    links, (source, strides) = np.empty(labels.shape, np.uint8), strided(labels)
    if strides[2] != 1:
        source, strides = strided(labels.copy())
    # Only equality matters, so one compilation serves all types of a width.
    _link_equals(source.view(f"u{labels.itemsize}"), *strides[:2], joined == 3, links)
    return links


@kernel
def _link_equals(
    labels: np.ndarray, plane_pitch: int, row_pitch: int, is_volume: bool, links: np.ndarray
) -> None:
    depth, height, width = links.shape
    for z in range(depth):
        for y in range(height):
            at, out = z * plane_pitch + y * row_pitch, links[z, y]
            has_back = is_volume and z > 0
            row, above, behind = (
                labels[at:],
                labels[at - row_pitch * (y > 0) :],
                labels[at - plane_pitch * has_back :],
            )
            up, back = np.uint8(UP * (y > 0)), np.uint8(BACK * has_back)
            for x in range(width):
                out[x] = (
                    (EMPTY if row[x] == 0 else 0)
                    | (up if row[x] == above[x] else 0)
                    | (back if row[x] == behind[x] else 0)
                )
            for x in range(width - 1):
                out[x + 1] |= LEFT * (row[x + 1] == row[x])
