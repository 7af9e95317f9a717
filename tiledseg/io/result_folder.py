"""OUT: what may be replaced in it, the hidden folder where a result is built, and its publication.

    OUT/.tiledseg/plan.json      the unfinished run
    OUT/.tiledseg/ID/result/     the result so far; complete once it has its run.json
    OUT/.tiledseg/ID/scratch/    intermediate data and done marks, unless they were moved

Each plan has a new ID, so that workers left over from a dead run cannot write into another one.
"""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tiledseg import __version__
from tiledseg.core.errors import TiledsegError
from tiledseg.io.done_marks import DoneMarks
from tiledseg.io.lease import Lease, lease
from tiledseg.io.location import Location, display, locate, read_bytes, write_bytes
from tiledseg.io.recipe import Recipe
from tiledseg.io.result_names import MODEL_FILE, RECORD_FILE, RESULT_NAMES
from tiledseg.io.run_record import RunRecord, encode_record, read_record
from tiledseg.io.tree import files_below, make_folder, move, names_in, remove, remove_if_empty, set_aside

WORK_FOLDER = ".tiledseg"
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


class Plan(msgspec.Struct, frozen=True):
    """What a resumed run must keep."""

    recipe: Recipe
    tile: int
    scratch: str | None
    id: uuid.UUID = msgspec.field(default_factory=uuid.uuid4)
    tiledseg: str = __version__


def visible_names(folder: Location) -> set[str]:
    return set(names_in(folder)) - _LITTER - {WORK_FOLDER}


def refuse_occupied(folder: Location, what: str) -> None:
    """For a folder that holds nothing of ours."""
    if folder.is_file():
        raise TiledsegError(f"{folder} is a file: OUT must be a folder, new or empty")
    if names := sorted(visible_names(folder)):
        listed = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        raise TiledsegError(
            f"{folder} holds something other than {what} ({listed}), and is never overwritten: "
            "choose a new or empty folder"
        )


@contextlib.contextmanager
def claimed(folder: Location) -> Iterator[Lease]:
    """Keep other runs out of `folder`, and leave no empty folder behind."""
    existed = folder.exists()
    try:
        with lease(folder / WORK_FOLDER) as held:
            yield held
    finally:
        remove_if_empty(folder / WORK_FOLDER)
        if not existed:
            remove_if_empty(folder)


def clear_work(folder: Location) -> None:
    for name in sorted(names_in(folder / WORK_FOLDER), key=lambda name: name == "plan.json"):
        if not name.startswith("lease-"):
            remove(folder / WORK_FOLDER / name)


@dataclass(frozen=True)
class ResultFolder:
    location: Location

    @property
    def work(self) -> Location:
        return self.location / WORK_FOLDER

    def staged(self, plan: Plan) -> Location:
        return self.work / plan.id.hex / "result"

    def scratch(self, plan: Plan) -> Location:
        if plan.scratch:
            return locate(plan.scratch) / f"tiledseg-{plan.id.hex}"
        return self.work / plan.id.hex / "scratch"

    def marks(self, plan: Plan) -> DoneMarks:
        """They lie with the scratch data, so that if that is lost the work is done again."""
        return DoneMarks(self.scratch(plan) / "done")

    def record(self) -> RunRecord | None:
        if RECORD_FILE not in names_in(self.location):
            return None
        try:
            return read_record(self.location)
        except TiledsegError as error:
            raise TiledsegError(f"{error}. Nothing there is overwritten: choose another OUT") from None

    def plan(self) -> Plan | None:
        if "plan.json" not in names_in(self.work):
            return None
        try:
            return msgspec.json.decode(read_bytes(self.work / "plan.json"), type=Plan)
        except msgspec.DecodeError:
            raise TiledsegError(
                f"the unfinished run cannot be read: delete {self.work} to start again"
            ) from None

    def check_ours(self) -> None:
        """Files that the user has put beside a result are left alone, but none may stand in the way."""
        if getattr(self.location, "protocol", "").startswith("http"):
            raise TiledsegError("OUT cannot be a web address: give a folder, or an s3:// address")
        record, plan = self.record(), self.plan()
        if not (record or plan):
            refuse_occupied(self.location, "a tiledseg result")
        if plan and self.is_complete(plan):
            return
        if foreign := visible_names(self.location) & set(RESULT_NAMES) - set(record.files if record else ()):
            raise TiledsegError(f"{self.location / min(foreign)} was not written by this run: move it away")

    def check_not_input(self, recipe: Recipe) -> None:
        """OUT may neither replace what is being read nor lie inside it."""
        read = [recipe.input["path"], recipe.input["selection"].get("mask"), recipe.settings.get("train")]
        out = _resolved(self.location)
        for source in (_resolved(locate(path)) for path in read if path):
            if any(source.startswith(f"{out}{name}/") for name in RESULT_NAMES):
                raise TiledsegError(
                    f"the new result would replace its own input {source[:-1]}: choose another OUT"
                )
            if out.startswith(source) and not out.startswith(f"{source}labels/"):
                raise TiledsegError(f"OUT lies inside the input {source[:-1]}: choose another place")

    def has_model(self, plan: Plan) -> bool:
        return MODEL_FILE in names_in(self.staged(plan))

    def finish_publishing(self) -> bool:
        """Publish a result that a dead run had completed, and say whether there was one."""
        plan = self.plan()
        if plan is None or not self.is_complete(plan):
            return False
        self.publish(plan)
        return True

    def start(self, plan: Plan) -> None:
        write_bytes(self.work / "plan.json", msgspec.json.encode(plan))
        make_folder(self.staged(plan))
        make_folder(self.scratch(plan), 0o700 if plan.scratch else 0o777)  # /tmp, say, is open to all

    def is_complete(self, plan: Plan) -> bool:
        return RECORD_FILE in names_in(self.staged(plan)) or self._is_published(plan)

    def complete(self, plan: Plan, record: RunRecord) -> None:
        """From here on, whichever run comes next will finish the publication."""
        self.check_ours()
        staged = self.staged(plan)
        files = tuple(sorted(set(RESULT_NAMES) & set(names_in(staged))))
        write_bytes(staged / RECORD_FILE, encode_record(msgspec.structs.replace(record, files=files)))

    def sweep(self, plan: Plan) -> None:
        """Remove what killed writers have left."""
        for file in files_below(self.staged(plan)):
            if file.name.endswith(".partial"):
                file.unlink(missing_ok=True)

    def publish(self, plan: Plan) -> None:
        """Replace the old result, with run.json out first and in last. Any step may be repeated."""
        staged, own = self.staged(plan), self.work / plan.id.hex
        if not self._is_published(plan):
            if "cleared" not in names_in(own):
                there = names_in(self.location)
                for name in filter(there.__contains__, (RECORD_FILE, *RESULT_NAMES)):
                    set_aside(self.location / name, own / "old")
                write_bytes(own / "cleared", b"")
            for name in set(RESULT_NAMES) & set(names_in(staged)):
                move(staged / name, self.location / name)
            write_bytes(self.work / RECORD_FILE, read_bytes(staged / RECORD_FILE))
            move(self.work / RECORD_FILE, self.location / RECORD_FILE)
        self.discard(plan)

    def discard(self, plan: Plan | None) -> None:
        """Remove all work. The marks go first, lest they outlive their data, and the plan last."""
        if plan:
            remove(self.marks(plan).folder)
            remove(self.scratch(plan))
        clear_work(self.location)

    def _is_published(self, plan: Plan) -> bool:
        record = self.record()
        return record is not None and record.run_id == plan.id.hex


def _resolved(location: Location) -> str:
    return (location.resolve().as_posix() if isinstance(location, Path) else display(location)).rstrip(
        "/"
    ) + "/"
