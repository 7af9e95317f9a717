"""Fit a job to the cores and memory that there are."""

import math
from dataclasses import dataclass, replace

from tiledseg.core.errors import TiledsegError
from tiledseg.io.image import Image
from tiledseg.io.readers.chunks import CACHE_BYTES
from tiledseg.run.forecast import task_bytes
from tiledseg.run.job import Job
from tiledseg.run.loading import Loads, has_deep_chunks
from tiledseg.run.request import Request
from tiledseg.run.settings import THREADS_PER_PROCESS, gigabytes

PROCESS_BYTES = 290_000_000  # Python, the libraries, the kernels and the preview
TILE_SIDES = (2048, 1024, 512)
_TILE_VALUES = 2048**2 * 8  # of all channels, in the tile of an array function
_THREADS_THAT_SCALE = 4
_SECONDS_WORTH_A_PROCESS = 5  # for each thread: less is done before a process has started
_PIXELS_PER_SECOND = 10_000_000


@dataclass(frozen=True)
class Capacity:
    """Threads, and the memory that they share. A cluster's are as they are; this machine's are chosen."""

    threads: int
    memory: float = math.inf
    processes: int | None = None  # besides the one that drives the run; None if they are ours to choose
    is_cluster: bool = False

    @property
    def process_bytes(self) -> int:
        return PROCESS_BYTES * ((self.processes or 0) + (not self.is_cluster))

    def peak_bytes(self, job: Job) -> int:
        image_bytes = job.pixels * job.image.pixel_bytes
        caches = (self.processes or 1) * min(CACHE_BYTES, image_bytes)
        return self.process_bytes + caches + min(self.threads, len(Loads(job))) * task_bytes(job)

    def settled(self, threads: int, seconds: float) -> "Capacity":
        """With only `threads`, and with processes if threads alone would hold up so much work."""
        if self.processes is not None:
            return replace(self, threads=threads, processes=min(self.processes, threads))
        large = threads > _THREADS_THAT_SCALE and seconds > threads * _SECONDS_WORTH_A_PROCESS
        return replace(self, threads=threads, processes=math.ceil(threads / THREADS_PER_PROCESS) * large)

    def of_one_thread(self) -> "Capacity":
        return Capacity(1, PROCESS_BYTES + (self.memory - self.process_bytes) / self.threads, 0)


def size_job(image: Image, request: Request, capacity: Capacity, tile: int | None) -> tuple[Job, Capacity]:
    """The largest tile with which every thread has work and memory; failing that, fewer threads."""
    sides = [tile] if tile else _tile_sides(image)
    jobs = [Job(image, request.model, request.settings, side) for side in sides]
    while len(jobs) > 1 and capacity.threads > 1 and _is_too_coarse(jobs[0], capacity.threads):
        del jobs[0]
    for threads in range(capacity.threads, capacity.threads - 1 if capacity.is_cluster else 0, -1):
        used = capacity.settled(threads, math.prod(image.shape) / _PIXELS_PER_SECOND)
        for job in jobs if threads == capacity.threads else jobs[-1:]:
            if used.peak_bytes(job) <= capacity.memory:
                return job, used
    raise TiledsegError(_too_little_memory(jobs[-1], used))


def array_tile(image: Image) -> int:
    """For the array functions: small enough to share out a middling image, and to hold many channels."""
    sides = _tile_sides(image) if math.prod(image.shape[-2:]) > 4096**2 else TILE_SIDES[1:]
    return next((side for side in sides if side * side * len(image.channels) <= _TILE_VALUES), sides[-1])


def _tile_sides(image: Image) -> tuple[int, ...]:
    """A pile of the largest tiles could not be as deep as a deep chunk."""
    return TILE_SIDES[1:] if has_deep_chunks(image) else TILE_SIDES


def _is_too_coarse(job: Job, threads: int) -> bool:
    """Fewer piles will do than tiles, since smaller ones decode their deep chunks again for each halo."""
    return job.tiles < 4 * threads or len(Loads(job)) < 2 * threads


def _too_little_memory(job: Job, used: Capacity) -> str:
    need, have = (gigabytes(size / used.threads) for size in (used.peak_bytes(job), used.memory))
    fix = "give the workers more memory or fewer threads" if used.is_cluster else "allow more --memory"
    smaller = ", or start again with a smaller --tile" if job.tile > TILE_SIDES[-1] else ""
    return f"a tile of {job.tile} px needs about {need} for one core, and there is {have}: {fix}{smaller}"
