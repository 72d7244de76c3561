"""Zarr v3 in a zip file, written and read directly.

For a short run, going through the zarr library costs ten times the chain. It also reads a
lost chunk as zeros, where this raises.
"""

import errno
import functools
import io
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydantic_core  # its JSON is several times quicker at numbers
from numcodecs import blosc

from chainsweep.errors import DamagedRunError, StoreError
from chainsweep.store.archive import Archive
from chainsweep.store.files import check_format, jsonable

METADATA = "zarr.json"
GROUP = b'{"zarr_format":3,"node_type":"group","attributes":{}}'
ROOT = (
    b'{"zarr_format":3,"node_type":"group","attributes":%b,'
    b'"consolidated_metadata":{"kind":"inline","must_understand":false,"metadata":{%b}}}'
)
SMALL_BYTES = 2**17  # a file up to this size is read into memory at once
FILL = {"float64": "NaN", "int64": 0, "uint8": 0, "bool": False}


def _in_one_thread(blosc_function: Callable[..., Any], *arguments: Any) -> Any:
    """Call Blosc without its thread pool, and leave the process's setting as it was.

    The pool stores blocks in the order in which they finish, so a run's bytes would vary.
    """
    if (setting := blosc.use_threads) is False:
        return blosc_function(*arguments)
    blosc.use_threads = False
    try:
        return blosc_function(*arguments)
    finally:
        blosc.use_threads = setting


def chunk_key(array: str, position: Sequence[int]) -> str:
    return f"{array}/c.{'.'.join(map(str, position))}"


def chunk_shape(array: Mapping[str, Any]) -> list[int]:
    return array["chunk_grid"]["configuration"]["chunk_shape"]


def chunk_counts(array: Mapping[str, Any]) -> list[int]:
    """How many chunks lie along each axis, given an array's metadata."""
    sides = zip(array["shape"], chunk_shape(array), strict=True)
    return [math.ceil(size / max(side, 1)) for size, side in sides]


@functools.lru_cache(256)  # the runs of a sweep have the same few arrays
def _array_node(
    dtype: str,
    sizes: tuple[tuple[str, int], ...],
    chunks: tuple[int, ...],
    attributes: tuple[tuple[str, str], ...],
) -> bytes:
    lz4 = {"cname": "lz4", "clevel": 5, "shuffle": "noshuffle", "blocksize": 0}
    node = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [size for _, size in sizes],
        "dimension_names": [dim for dim, _ in sizes],
        "data_type": dtype,
        "fill_value": FILL[dtype],
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "blosc", "configuration": {"typesize": np.dtype(dtype).itemsize, **lz4}},
        ],
        "attributes": dict(attributes),
    }
    return pydantic_core.to_json(node)


class ZipWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self.archive = Archive(file)
        self.nodes: dict[str, bytes] = {}
        self.chunks: dict[str, tuple[int, ...]] = {}

    def _describe(self, path: str, node: bytes) -> None:
        self.nodes[path] = node
        self.archive.put(f"{path}/{METADATA}", node)

    def declare(
        self, path: str, dtype: str, sizes: dict[str, int], chunks: Sequence[int], **attributes: str
    ) -> None:
        if (group := path.rpartition("/")[0]) not in self.nodes:
            self._describe(group, GROUP)
        self.chunks[path] = chunks = tuple(chunks)
        self._describe(path, _array_node(dtype, (*sizes.items(),), chunks, (*attributes.items(),)))

    def write_chunk(self, path: str, position: Sequence[int], values: np.ndarray) -> None:
        if values.shape != (shape := self.chunks[path]):  # a chunk at the edge is stored whole
            values = np.pad(values, [(0, a - b) for a, b in zip(shape, values.shape, strict=True)])
        values = np.ascontiguousarray(values)
        packed = _in_one_thread(blosc.compress, values, b"lz4", 5, blosc.NOSHUFFLE)
        self.archive.put(chunk_key(path, position), packed)

    def write_array(self, path: str, dims: Sequence[str], values: np.ndarray) -> None:
        sizes = dict(zip(dims, values.shape, strict=True))
        self.declare(path, values.dtype.name, sizes, values.shape)
        self.write_chunk(path, [0] * values.ndim, values)

    def finish(self, attributes: dict[str, Any]) -> None:
        """Write the store's own metadata, consolidated with that of its nodes."""
        to_json = pydantic_core.to_json
        # zarr loses arrays unless those of each group stand together.
        entries = (b"%b:%b" % (to_json(path), self.nodes[path]) for path in sorted(self.nodes))
        self.archive.put(METADATA, ROOT % (to_json(jsonable(attributes)), b",".join(entries)))
        self.archive.close()


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    """Turn a failure to read into `DamagedRunError`. A garbled zip can raise almost anything."""
    try:
        yield
    except (StoreError, FileNotFoundError, MemoryError):
        raise
    except Exception as error:
        # A system error may be temporary, so is not damage; but a garbled offset gives EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise StoreError(f"cannot read {path}: {error.strerror}") from None
        raise DamagedRunError(f"{path} is damaged: {error}", path) from None


class ZipReader:
    """Every read is checked against the zip's CRC."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with damage_named(path):
            self.is_in_memory = path.stat().st_size <= SMALL_BYTES
            self.zip = zipfile.ZipFile(io.BytesIO(path.read_bytes()) if self.is_in_memory else path)
            root = pydantic_core.from_json(self.zip.read(METADATA))
            self.attributes: dict[str, Any] = root["attributes"]
            check_format(self.attributes, path)
            self.nodes: dict[str, Any] = root["consolidated_metadata"]["metadata"]

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_in_memory:  # one in memory has no file to close, and may be used again
            self.zip.close()

    def read_chunk(self, path: str, position: Sequence[int]) -> np.ndarray:
        node = self.nodes[path]
        values = np.empty(shape := chunk_shape(node), node["data_type"])
        with damage_named(self.path):
            _in_one_thread(blosc.decompress, self.zip.read(chunk_key(path, position)), values)
        sides = zip(node["shape"], position, shape, strict=True)
        return values[tuple(slice(size - at * step) for size, at, step in sides)]

    def read_array(self, path: str) -> np.ndarray:
        """An array that is stored as one chunk."""
        return self.read_chunk(path, [0] * len(self.nodes[path]["shape"]))

    def verify(self) -> None:
        """Check every checksum, and that this is the run that its name promises."""
        if not self.path.name.startswith(run_id := self.attributes["id"]):
            raise DamagedRunError(f"{self.path} is damaged: it holds run {run_id}", self.path)
        for _ in self.entries():
            pass

    def entries(self) -> Iterator[tuple[str, bytes]]:
        """Every entry that the metadata lists. One that the zip has lost raises an error."""
        for path, node in self.nodes.items():
            keys = [f"{path}/{METADATA}"]
            if node["node_type"] == "array":
                keys += [chunk_key(path, at) for at in product(*map(range, chunk_counts(node)))]
            for key in keys:
                with damage_named(self.path):
                    content = self.zip.read(key)
                yield key, content
