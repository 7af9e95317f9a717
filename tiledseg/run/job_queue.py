"""Workers as jobs of SLURM, PBS or LSF: submitted for work, replaced when lost, cancelled when idle."""

import asyncio
import itertools
import math
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import distributed

from tiledseg.run.cluster import ClientExecutor, secure_cluster
from tiledseg.run.executor import CannotGoOn
from tiledseg.run.job_script import BATCH_SYSTEMS, ClusterFile, batch_job, log_file
from tiledseg.run.progress import Progress

_SECONDS_BETWEEN_QUERIES = 5  # one job at a time, to spare the batch system
_FAILED_STARTS = 3


@contextmanager
def job_queue(file: ClusterFile, shared_folder: Path, progress: Progress) -> Iterator[ClientExecutor]:
    """The workers find their key in a private folder in `shared_folder`, which is removed afterwards."""
    security = distributed.Security.temporary()
    place = {"interface": file.interface} if file.interface else {"host": file.host or socket.gethostname()}
    with (
        tempfile.TemporaryDirectory(prefix=".tiledseg-keys-", dir=shared_folder) as private,
        secure_cluster(security, file.dashboard, n_workers=0, **place) as client,
    ):
        folder = Path(private).absolute()
        for name, text in (("key.pem", security.tls_worker_key), ("cert.pem", security.tls_worker_cert)):
            (folder / name).touch(mode=0o600)
            (folder / name).write_text(text)
        executor = QueueExecutor(client, progress, file, folder)
        try:
            yield executor
        finally:
            executor.cancel(list(executor.jobs))


def _job_name(worker_name: object) -> str:
    return str(worker_name).partition("-")[0]


class _Arrivals(distributed.SchedulerPlugin):
    """Tells of each worker's job as it connects. Polling would miss one that is gone a moment later."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell

    def add_worker(self, scheduler: distributed.Scheduler, worker: str) -> None:
        self._tell(_job_name(scheduler.workers[worker].name))


class QueueExecutor(ClientExecutor):
    """dask's adaptive scaling sees only the window of tasks, not the many that wait behind it. This does."""

    def __init__(self, client: distributed.Client, progress: Progress, file: ClusterFile, folder: Path):
        super().__init__(client, progress)
        self.file = file
        self.folder = folder
        self.jobs: dict[str, Any] = {}  # by name, the longest unqueried first
        self._names = (f"job{number}" for number in itertools.count(1))
        self._connected: set[str] = set()
        self._failed_starts = 0
        self._queried = self._all_needed = time.monotonic()
        client.cluster.scheduler.add_plugin(_Arrivals(self._note_arrival))

    def tend(self, tasks_left: int) -> None:
        super().tend(tasks_left)
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        job_of = {address: _job_name(worker["name"]) for address, worker in workers.items()}
        silent = [name for name in self.jobs if name not in job_of.values()]
        if silent and time.monotonic() - self._queried > _SECONDS_BETWEEN_QUERIES:
            self._forget_if_ended(min(silent, key=lambda name: name not in self._connected))
        self._scale(min(self.file.max_jobs, math.ceil(tasks_left / self.file.cores)), job_of)

    def _note_arrival(self, job: str) -> None:
        if job not in self._connected:
            self._connected.add(job)
            self._failed_starts = 0

    def _scale(self, wanted: int, job_of: dict[str, str]) -> None:
        if wanted >= len(self.jobs):
            self._all_needed = time.monotonic()
            for _ in range(wanted - len(self.jobs)):
                self._submit()
        elif time.monotonic() - self._all_needed > self.file.idle_seconds:
            busy = {job_of.get(address) for address, tasks in self.client.processing().items() if tasks}
            waiting_first = sorted(set(self.jobs) - busy, key=lambda name: name in self._connected)
            self.cancel(waiting_first[: len(self.jobs) - wanted])

    def _submit(self) -> None:
        name = next(self._names)
        self.jobs[name] = batch_job(self.file, name, self.client.scheduler.address, self.folder)
        try:
            self.client.sync(self.jobs[name].start)
        except (RuntimeError, OSError, ValueError) as error:
            reason = str(error).rpartition("stderr:")[2].strip()
            raise CannotGoOn(f"cannot submit a {self.file.system} job: {reason}") from None

    def cancel(self, names: list[str]) -> None:
        async def close_all() -> None:
            await asyncio.gather(*(self.jobs.pop(name).close() for name in names))

        self.client.sync(close_all)

    def _forget_if_ended(self, name: str) -> None:
        job = self.jobs[name] = self.jobs.pop(name)
        system = BATCH_SYSTEMS[self.file.system]
        answer = subprocess.run([*system.query, job.job_id], capture_output=True, text=True, check=False)
        self._queried = time.monotonic()
        if re.search(system.alive, answer.stdout):
            return
        self.cancel([name])
        if name in self._connected:
            self.progress.say(f"Job {job.job_id} has ended. Its tasks go to other workers.")
            return
        self._failed_starts += 1
        if self._failed_starts >= _FAILED_STARTS:
            raise CannotGoOn(f"jobs end before their workers connect. {self._last_words(name)}")

    def _last_words(self, name: str) -> str:
        log = log_file(self.file, name, self.folder)
        if not log.exists():
            return f"They leave no log: can the nodes write to {log.parent}?"
        return "The last one wrote:\n" + "\n".join(log.read_text(errors="replace").splitlines()[-10:])
