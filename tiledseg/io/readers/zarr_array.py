"""One zarr array, version 2 or 3.

Chunks in the usual codecs are fetched and decoded in the reading thread, because zarr-python passes all of
them through one event loop. It reads the other arrays.
"""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np

from tiledseg.core.errors import TiledsegError
from tiledseg.core.grid import Shape, Window
from tiledseg.io.location import (
    Location,
    child,
    display,
    http_status,
    on_network,
    read_bytes,
    read_ranges,
    reading,
    retried,
    zarr_store,
)
from tiledseg.io.readers.chunks import ChunkedPixels
from tiledseg.io.shards import ABSENT, read_index

_DECODERS = {"zstd": "zstd_decode", "blosc": "blosc_decode", "gzip": "gzip_decode", "zlib": "deflate_decode"}


def read_node(location: Location) -> dict[str, Any] | None:
    """The metadata of the array or group here, with "node_type" and "attributes" as in version 3."""
    if (node := _read_json(location, "zarr.json")) is not None:
        return {"attributes": {}} | node
    for name, kind in ((".zgroup", "group"), (".zarray", "array")):
        if (node := _read_json(location, name)) is not None:
            return node | {"node_type": kind, "attributes": _read_json(location, ".zattrs") or {}}
    return None


def _read_json(folder: Location, name: str) -> dict[str, Any] | None:
    try:
        return json.loads(read_bytes(child(folder, name)))
    except (FileNotFoundError, NotADirectoryError, KeyError):  # the last, in a zip archive
        return None
    except ValueError:
        raise ValueError(f"its {name} is damaged") from None
    except Exception as error:
        if http_status(error) == 403:  # how a bucket that cannot be listed says that a file is not there
            return None
        raise


@dataclass(frozen=True, kw_only=True)
class ZarrPixels(ChunkedPixels):
    """Through zarr-python, whatever the codecs."""

    may_be_unwritten: bool = False  # one of our own, which has no folder while it is blank

    def read(self, windows: Sequence[Window]) -> list[np.ndarray]:
        arrays = super().read(windows)
        # A missing chunk reads as blank, and so would all of an array that has moved or that a worker lacks.
        if not (self.may_be_unwritten or on_network(self.location)):
            with reading(self.location, "it has moved, or this worker cannot see it"):
                self.location.stat()
        return arrays

    def decode(self, index: Shape) -> np.ndarray:
        return retried(
            self.location, lambda: _zarr_array(self.location, self.token)[self.chunk_window(index)]
        )


@functools.lru_cache(64)
def _zarr_array(location: Location, token: str) -> Any:
    import zarr
    from imagecodecs.numcodecs import register_codecs

    register_codecs(verbose=False)  # slides in zarr 2 often have JPEG chunks
    return zarr.open_array(zarr_store(location), mode="r")


@dataclass(frozen=True, kw_only=True)
class _PlainZarrPixels(ZarrPixels):
    """Chunks that are an array's bytes, compressed or not, in a file each or in shards."""

    compressor: str | None
    fill: float
    key_prefix: tuple[str, ...]
    separator: str
    per_shard: Shape | None = None
    index_at_start: bool = False
    index_checked: bool = True

    def decode(self, index: Shape) -> np.ndarray:
        data = self._fetch(index)
        if data is None:
            return np.broadcast_to(np.array(self.fill, self.dtype), self.chunks)
        if self.compressor is None:
            return np.frombuffer(data, self.dtype).reshape(self.chunks)
        if self.compressor == "blosc" and int.from_bytes(data[12:16], "little") not in range(
            16, len(data) + 1
        ):
            raise ValueError("it is truncated")  # Blosc would trust its header, and read past the end
        chunk = np.empty(self.chunks, self.dtype)
        decode: Callable[..., Any] = getattr(imagecodecs, _DECODERS[self.compressor])
        if len(decode(data, out=chunk.reshape(-1).view(np.uint8))) != chunk.nbytes:
            raise ValueError("it holds too few pixels")
        return chunk

    def _fetch(self, index: Shape) -> bytes | None:
        if self.per_shard is None:
            try:
                return read_bytes(self._file(index))
            except (FileNotFoundError, KeyError):
                return None
        shard, inside = zip(*map(divmod, index, self.per_shard), strict=True)
        file, table = _shard(self, shard)
        offset, length = (ABSENT, 0) if table is None else table[inside].tolist()
        return None if offset == ABSENT else read_ranges(file, [(offset, length)])[0]

    def _file(self, index: Shape) -> Location:
        return child(self.location, self.separator.join([*self.key_prefix, *map(str, index)]))


@functools.lru_cache(64)
def _shard(pixels: _PlainZarrPixels, index: Shape) -> tuple[Location, np.ndarray | None]:
    assert pixels.per_shard is not None
    file = pixels._file(index)
    try:
        return file, read_index(file, pixels.per_shard, pixels.index_at_start, pixels.index_checked)
    except (FileNotFoundError, KeyError):
        return file, None


def zarr_pixels(location: Location, metadata: dict[str, Any]) -> ZarrPixels:
    common: dict[str, Any] = {"location": location, "shape": tuple(metadata["shape"])}
    fill = metadata["fill_value"] or 0
    if "pickle" in json.dumps([metadata.get(key) for key in ("filters", "compressor", "codecs")]):
        raise TiledsegError(
            f"{display(location)} is stored as pickles, which could run any code: save it plainly"
        )
    plain = _plain_v2(metadata) if metadata["zarr_format"] == 2 else _plain_v3(metadata)
    if (
        plain
        and plain["compressor"] in (None, *_DECODERS)
        and (fill == "NaN" or isinstance(fill, int | float))
    ):
        return _PlainZarrPixels(**common, **plain, fill=np.nan if fill == "NaN" else fill)
    array = _zarr_array.__wrapped__(location, "")
    return ZarrPixels(**common, dtype=array.dtype, chunks=array.chunks)


def _plain_v2(metadata: dict[str, Any]) -> dict[str, Any] | None:
    if metadata.get("filters") or metadata["order"] != "C" or not isinstance(metadata["dtype"], str):
        return None
    return {
        "dtype": np.dtype(metadata["dtype"]),
        "chunks": tuple(metadata["chunks"]),
        "compressor": (metadata["compressor"] or {}).get("id"),
        "key_prefix": (),
        "separator": metadata.get("dimension_separator") or ".",
    }


def _plain_v3(metadata: dict[str, Any]) -> dict[str, Any] | None:
    grid, keys, codecs = metadata["chunk_grid"], metadata["chunk_key_encoding"], metadata["codecs"]
    known_type = isinstance(metadata["data_type"], str) and metadata["data_type"] in np.sctypeDict
    if grid["name"] != "regular" or keys["name"] not in ("default", "v2") or not known_type:
        return None
    prefix, separator = (("c",), "/") if keys["name"] == "default" else ((), ".")
    plain = {"key_prefix": prefix, "separator": keys.get("configuration", {}).get("separator", separator)}
    chunks = grid["configuration"]["chunk_shape"]
    if _names(codecs) == ["sharding_indexed"]:
        sharding = codecs[0]["configuration"]
        if _names(sharding["index_codecs"]) not in (["bytes"], ["bytes", "crc32c"]):
            return None
        plain |= {
            "per_shard": tuple(
                outer // inner for outer, inner in zip(chunks, sharding["chunk_shape"], strict=True)
            ),
            "index_at_start": sharding.get("index_location") == "start",
            "index_checked": len(sharding["index_codecs"]) == 2,
        }
        chunks, codecs = sharding["chunk_shape"], sharding["codecs"]
    if len(codecs) > 2 or codecs[0]["name"] != "bytes":
        return None
    order = ">" if codecs[0].get("configuration", {}).get("endian") == "big" else "<"
    return plain | {
        "dtype": np.dtype(metadata["data_type"]).newbyteorder(order),
        "chunks": tuple(chunks),
        "compressor": codecs[1]["name"] if len(codecs) == 2 else None,
    }


def _names(codecs: list[dict[str, Any]]) -> list[str]:
    return [codec["name"] for codec in codecs]
