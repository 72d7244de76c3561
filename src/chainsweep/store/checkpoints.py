"""Checkpoints of a long run: the draws so far, and its chain's state."""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.errors import StoreError
from chainsweep.store.files import whole_file
from chainsweep.store.runs import Layout, Strip
from chainsweep.store.zipped import damage_named

STATE = "state.npz"


def save_arrays(path: Path, arrays: Mapping[str, Any], replace: bool = True) -> None:
    with whole_file(path, replace=replace) as file:
        _write_arrays(file, arrays)


def _write_arrays(file: IO[bytes], arrays: Mapping[str, Any]) -> None:
    np.savez(file, **arrays, contents=list(arrays))  # the list shows if damage loses an entry


def load_arrays(path: Path, names: Sequence[str] | None = None) -> dict[str, np.ndarray]:
    with damage_named(path):
        return _read_arrays(path, names)


def _read_arrays(file: Path | IO[bytes], names: Sequence[str] | None) -> dict[str, np.ndarray]:
    def load(name: str) -> np.ndarray:
        # NumPy's own reader trusts an array's header, and may stop short of the checksum.
        return np.load(io.BytesIO(archive.read(f"{name}.npy")))

    with zipfile.ZipFile(file) as archive:
        return {name: load(name) for name in names or load("contents").tolist()}


def packed(parts: Sequence[Any]) -> NDArray[np.uint8]:
    """Arrays and NumPy generators as one array of bytes, which a run's file can hold."""
    _write_arrays(file := io.BytesIO(), _numbered(parts))
    return np.frombuffer(file.getbuffer(), np.uint8)


def unpack(content: np.ndarray, parts: Sequence[Any]) -> None:
    """Overwrite the parts with what was `packed`. An array may be longer."""
    _overwrite(parts, _read_arrays(io.BytesIO(content.tobytes()), None).values())


class Checkpoints:
    """One run's checkpoint. Any two workers would write the same bits, so it needs no lock."""

    def __init__(self, folder: Path, fit: str = "") -> None:
        """The fits of a study's block share a folder, in which each has its own name."""
        self.folder, self.is_shared = folder, bool(fit)
        self.path = folder / (f"fit-{fit}.npz" if fit else STATE)

    def first_part(self) -> np.ndarray:
        return load_arrays(self.path, ["0"])["0"]

    def position(self) -> int:
        """How many steps are safe on disk."""
        try:
            return int(load_arrays(self.path, ["position"])["position"])
        except (FileNotFoundError, StoreError):
            return 0

    def save(self, position: int, parts: Sequence[Any]) -> None:
        """Keep arrays and NumPy generators."""
        save_arrays(self.path, {"position": position, **_numbered(parts)})

    def restore(self, parts: Sequence[Any]) -> bool:
        """Overwrite the parts with what was saved, and tell whether anything was."""
        if not (path := self.path).exists():
            return False
        saved = load_arrays(path)
        del saved["position"]
        with damage_named(path):  # or it was saved by a release with other parts
            _overwrite(parts, saved.values())
        return True

    def discard(self) -> None:
        if self.is_shared:
            self.path.unlink(missing_ok=True)
        elif os.path.lexists(self.folder):  # most runs are too short to have one
            shutil.rmtree(self.folder, ignore_errors=True)


def _numbered(parts: Sequence[Any]) -> dict[str, np.ndarray]:
    return {str(number): _as_array(part) for number, part in enumerate(parts)}


def _overwrite(parts: Sequence[Any], saved: Iterable[np.ndarray]) -> None:
    for part, value in zip(parts, saved, strict=True):
        if isinstance(part, np.random.Generator):
            part.bit_generator.state = json.loads(value.item())
        else:
            part[(*map(slice, value.shape), ...)] = value


def _as_array(part: Any) -> np.ndarray:
    if isinstance(part, np.random.Generator):
        return np.array(json.dumps(part.bit_generator.state, default=np.ndarray.tolist))
    return part


class GrowingDraws:
    """A run's draws: full pieces in files, and the last one in memory."""

    def __init__(self, folder: Path, layout: Layout) -> None:
        self.folder, self.layout = folder, layout
        self.spilled = np.array(0)
        self.last: dict[Strip, np.ndarray] = {}

    def spill(self, piece: Mapping[Strip, np.ndarray]) -> None:
        save_arrays(self._path(int(self.spilled)), {_name(strip): piece[strip] for strip in piece})
        self.spilled += 1

    def pieces(self, strip: Strip) -> Iterator[np.ndarray]:
        for number in range(self.spilled):
            yield from load_arrays(self._path(number), [_name(strip)]).values()
        if len(self.last[strip]):
            yield self.last[strip]

    def _path(self, number: int) -> Path:
        return self.folder / f"draws-{number}.npz"


def _name(strip: Strip) -> str:
    return f"{strip.array} {strip.position}"
