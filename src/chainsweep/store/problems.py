"""What is worked out once for a problem and kept, so that every worker uses the same bits."""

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
