"""What a job will take, from its plan alone. The numbers are fitted to runs on natural content."""

import math

from tiledseg.nuv.settings import SegmentSettings
from tiledseg.run.job import Job
from tiledseg.run.loading import Loads


def tile_seconds(job: Job) -> float:
    """CPU time of the pass over the tiles."""
    channels = len(job.image.channels)
    if isinstance(job.settings, SegmentSettings):
        passes = job.settings.rounds * job.settings.sweeps
        nanoseconds = 45 + channels * (10 + passes * 1.5) + 35 * (job.scales[-1] > 0)
    else:
        classes = len(job.model.means) if job.model else 4
        nanoseconds = 6 * channels + classes * (2 + 0.03 * channels**2) + 8 * job.has_regions
    return job.pixels * nanoseconds * 1e-9


def task_bytes(job: Job) -> int:
    """Peak memory of one running task, beyond that of an idle process."""
    tile, cell = (list(map(min, box, job.image.shape)) for box in (job.tile_shape, job.grid.cell))
    cell_pixels = math.prod(side + 2 * job.halo for side in cell[-2:])
    work = cell_pixels * (160 + 9 * len(job.image.channels) if job.has_regions else 40)
    return Loads(job).bytes_each + math.prod(tile) * (14 if job.has_regions else 4) + work


def disk_bytes(job: Job) -> int:
    """Of the result and the scratch data together."""
    segments = 0 if not job.has_regions else 1 if min(job.scales, default=1) > 0 else 4
    return int(job.pixels * (0.1 + 0.6 * ("confidence" in job.outputs) + segments))


def file_count(job: Job) -> int:
    """At its highest, just before the scratch data is removed."""
    stores = len(job.outputs) + 1
    return 12 + job.tiles * (3 * stores + (15 if job.has_regions else 2))
