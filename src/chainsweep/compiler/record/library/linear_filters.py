"""SciPy's functions that are linear in one array. SciPy gives their matrix, from the identity."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from chainsweep.compiler.record.arrays import asarray, is_traced
from chainsweep.compiler.record.dispatch import dispatch
from chainsweep.compiler.record.library.scipy_functions import BY_MODULE
from chainsweep.compiler.record.wrappers import plain

LINEAR = {
    "scipy.integrate": "simpson cumulative_simpson",
    "scipy.ndimage": "convolve1d correlate1d gaussian_filter1d uniform_filter1d",
    "scipy.signal": "detrend savgol_filter",
}
LONGEST = 4096  # along the axis


def _by_its_matrix(module: str, name: str) -> Callable[..., Any]:
    def handler(signal: Any, *required: Any, axis: int = -1, **options: Any) -> Any:
        if is_traced([required, options]):
            raise ValueError("more than its first argument depends on the parameters")
        if (length := (signal := asarray(signal)).shape[axis]) > LONGEST:
            raise ValueError(f"it is given over {LONGEST:,} entries along its axis")
        function, basis = getattr(sys.modules[module], name), np.eye(length + 1, length)
        images = function(basis, *plain(required), **plain(options), axis=-1)
        offset = images[-1]  # of zeros, as from a constant beyond the edges
        result = dispatch(np.moveaxis, signal, axis, -1) @ (images[:-1] - offset) + offset
        return dispatch(np.moveaxis, result, -1, axis) if images.ndim > 1 else result

    return handler


for _module, _names in LINEAR.items():
    BY_MODULE.setdefault(_module, {}).update(
        {x: _by_its_matrix(_module, x) for x in _names.split()}
    )
