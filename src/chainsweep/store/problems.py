"""What is worked out once for a problem and kept, so that every worker uses the same bits."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.errors import DamagedRunError
from chainsweep.store.checkpoints import load_arrays, save_arrays
from chainsweep.store.results import Results


def remembered(
    results: Results, key: str, compute: Callable[[], dict[str, Any]]
) -> dict[str, np.ndarray]:
    path = results.problems / f"{key}.npz"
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


def recalled(results: Results, key: str) -> dict[str, np.ndarray] | None:
    """What `remembered` holds under a key, or None if that is absent or damaged. It only reads."""
    try:
        return load_arrays(results.problems / f"{key}.npz")
    except (FileNotFoundError, NotADirectoryError, DamagedRunError):
        return None


def is_remembered(results: Results, key: str) -> bool:
    return os.path.exists(results.problems / f"{key}.npz")  # noqa: PTH110, which never raises
