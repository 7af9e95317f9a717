"""The file that an export writes: it appears whole or not at all, and replaces nothing unasked."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tiledseg.core.errors import TiledsegError
from tiledseg.io.location import locate
from tiledseg.io.result import StoredResult
from tiledseg.io.result_names import RECORD_FILE

# What QGIS, GDAL and SQLite keep beside a file. Left over from an old one, they would corrupt the new one.
_SIDECARS = (".aux.xml", ".ovr", "-wal", "-shm", "-journal")


def check_target(file: Path, result: StoredResult, overwrite: bool) -> None:
    source = result.record.input
    inputs = [source["path"], *source.get("files", ()), source["selection"].get("mask")]
    protected = {"the result": [result.folder / name for name in (*result.record.files, RECORD_FILE)]}
    protected["the result's input"] = [locate(path) for path in inputs if path and "://" not in path]
    for what, places in protected.items():
        if any(
            isinstance(place, Path) and file.resolve().is_relative_to(place.resolve()) for place in places
        ):
            raise TiledsegError(f"{file} is part of {what}, and is never written to: choose another FILE")
    if file.is_dir():
        raise TiledsegError(f"{file} is a folder: choose another FILE")
    if file.exists() and not overwrite:
        raise TiledsegError(f"{file} exists: give --overwrite to replace it")


@contextlib.contextmanager
def drafted(file: Path, overwrite: bool) -> Iterator[Path]:
    """A path to write to, in a scratch folder beside `file`. On success it becomes `file`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".tiledseg-export-", file.parent) as folder:
        draft = Path(folder, file.name)
        yield draft
        if file.exists() and not overwrite:
            raise TiledsegError(f"{file} has appeared during the export: give --overwrite to replace it")
        for suffix in _SIDECARS:
            Path(f"{file}{suffix}").unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):  # GDAL writes one for a CRS that TIFF cannot hold
                Path(f"{draft}{suffix}").replace(f"{file}{suffix}")
        draft.replace(file)
