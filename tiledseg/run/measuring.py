"""The segment table of any label array, in memory."""

import pyarrow as pa

from tiledseg.core.grid import Node, grow, relative
from tiledseg.io.image import Image
from tiledseg.io.table import TableLayout
from tiledseg.regions.components import find_pieces
from tiledseg.regions.links import equal_links
from tiledseg.regions.look import block_shape
from tiledseg.regions.measure import (
    PERIMETER_REACH,
    Measures,
    complete_measures,
)
from tiledseg.run.cell_measures import cell_perimeters, cell_tally, fold_cells
from tiledseg.run.executor import run_stages
from tiledseg.run.job import Job, LabelSettings
from tiledseg.run.loading import Surroundings
from tiledseg.run.methods import label_values
from tiledseg.run.stage import Stage


def measure_labels(labels: Image, image: Image | None, tile: int) -> pa.Table:
    """A row for each value other than 0, over the pixels that have it and are valid in `image`."""
    job = Job(labels, None, LabelSettings(), tile)
    grid, geometry = job.grid, (image if image and image.geometry.unit else labels).geometry
    by_node: dict[Node, Measures] = {}

    def measure_tile(index: int) -> None:
        outer = grow(grid.window(job.node(index)), PERIMETER_REACH, grid.shape)
        values = label_values(labels.read(outer))
        block = image.read(outer) if image else None
        if block and block.valid is not None:
            values = values * block.valid
        by_cell = []
        for cell in map(grid.window, grid.cells(job.node(index))):
            inner = values[relative(cell, outer)]
            inner = inner.reshape(block_shape(inner.shape))
            pieces = find_pieces(equal_links(inner, grid.joined))
            tally = cell_tally(pieces, cell, block and Surroundings(block, outer), geometry)
            perimeters = cell_perimeters(grid, cell, pieces, values if grid.joined == 2 else None, outer)
            by_cell.append(complete_measures(tally, pieces.values_in(inner), [], perimeters))
        by_node[job.node(index)] = fold_cells(grid, job.node(index), by_cell)

    run_stages([Stage("measuring", job.tiles, measure_tile, 0)])
    measures = grid.fold(grid.root, by_node.pop, lambda _, parts: Measures.combine(parts), job.tile_level)
    return TableLayout(labels.axes, image.channels if image else (), geometry, grid.joined == 3).table(
        measures
    )
