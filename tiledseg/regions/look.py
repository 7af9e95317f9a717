"""What a method hands to the region work: its view of one cell."""

from dataclasses import dataclass

import numpy as np

from tiledseg.core.memory import is_blank
from tiledseg.regions.links import equal_links


@dataclass(frozen=True)
class Look:
    """The arrays are (d, h, w), and may be reused for the next cell."""

    links: np.ndarray
    labels: np.ndarray | None = None  # if the links are those between equal labels
    features: np.ndarray | None = None  # (d, h, w, F), to merge by
    gradient: np.ndarray | None = None
    classes: np.ndarray | None = None  # the labels, if each region is to keep its own

    @classmethod
    def at_labels(cls, labels: np.ndarray, joined: int, are_classes: bool = False) -> "Look | None":
        """None where there is no data."""
        labels = labels.reshape(block_shape(labels.shape))
        if is_blank(labels):
            return None
        return cls(equal_links(labels, joined), labels, classes=labels if are_classes else None)


def block_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A cell's shape as (d, h, w): only one axis of planes is ever longer than 1."""
    return (1, *shape)[-3:]
