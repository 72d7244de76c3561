"""The cache in `problems/`: arrays that are computed once, so every worker uses the same bits."""

import os
import re
from collections.abc import Callable, Container, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainsweep.errors import DamagedRunError
from chainsweep.store.checkpoints import load_arrays, save_arrays
from chainsweep.store.files import writing
from chainsweep.store.results import ID, Results


class Kind(StrEnum):
    """Everything that may be cached. `gc` recognises an entry's file by this list."""

    SOLUTION = "solution"  # what a target computes before it can be sampled, such as its mode
    MOMENTS = "moments"  # a target's exact moments, or those of its exact draws
    LAG = "lag"  # a coupling's lag, from a pilot run
    PILOT = "pilot"  # the step size at which `h: search` begins
    REFERENCE = "reference"  # the moments of a user's reference draws
    CHECK = "check"  # the verdict of a check of a user's code


class CacheKey(NamedTuple):
    """`subject` is a `settings.digest`. `variant` is a second one, or a version number."""

    kind: Kind
    subject: str
    variant: str | int = ""

    @property
    def file_name(self) -> str:
        if self.kind is Kind.SOLUTION:
            return f"{self.subject}.npz"
        return f"{self.subject}-{self.kind}-{self.variant}.npz"


FILE_NAME = rf"{ID}(-({'|'.join(Kind)})-[0-9a-f]*)?\.npz"  # a pattern for every `file_name`


def cached(
    results: Results, key: CacheKey, compute: Callable[[], Mapping[str, Any]]
) -> dict[str, np.ndarray]:
    """The arrays under a key, computed and stored if need be. An empty result is not stored."""
    path = results.problems / key.file_name
    try:
        return load_arrays(path)
    except FileNotFoundError:
        pass
    except DamagedRunError:
        results.set_aside(path)
    if not (arrays := compute()):
        return {}
    save_arrays(path, arrays, replace=False)
    return load_arrays(path)  # another worker's, if it was quicker


def read_cached(results: Results, key: CacheKey) -> dict[str, np.ndarray] | None:
    """The arrays under a key, or None if they are absent or damaged. Nothing is written."""
    try:
        return load_arrays(results.problems / key.file_name)
    except (FileNotFoundError, NotADirectoryError, DamagedRunError):
        return None


def cached_files(results: Results, subjects: Container[str] | None = None) -> list[Path]:
    """The files of the entries about these subjects, or of every entry."""
    files = (at for at in results.problems.glob("*.npz") if re.fullmatch(FILE_NAME, at.name))
    return sorted(at for at in files if subjects is None or at.name[:32] in subjects)


def note_length(results: Results, lineage: str, length: int) -> None:
    """Record that a run of this length can be continued. A lineage is a setup less its length."""
    with writing(folder := results.problems / f"{lineage}-lengths"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(length)).touch()


def noted_lengths(results: Results, lineage: str) -> list[int]:
    try:
        names = os.listdir(f"{results.problems}/{lineage}-lengths")  # noqa: PTH208, a glob is slow
    except OSError:
        return []
    return [int(name) for name in names if name.isdecimal()]
