"""See when SciPy loses a tail that compiled code keeps, so that the difference is no mismatch.

Most of SciPy's `logsf` and `logcdf` take the logarithm of a probability that may have underflowed.
"""

import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

UNDERFLOW = -700.0
# These take a tail as 1 - cdf, or from a series with few digits, and so lose it far sooner.
COARSE = {"betabinom": -18.0, "vonmises": -8.0}


def is_lost_tail(python: float, compiled: float, call: Callable[[], Any]) -> bool:
    """Whether two log densities may differ only because SciPy lost a tail during a `call`."""
    if not math.isfinite(compiled) or not (python == -math.inf or abs(python - compiled) < 5):
        return False
    lost, previous = [], sys.getprofile()

    def watch(frame: FrameType, event: str, result: Any) -> None:
        # SciPy calls these only inside a distribution's support, where no tail is truly zero.
        if event == "return" and frame.f_code.co_name in ("_logsf", "_logcdf"):
            in_scipy = frame.f_globals.get("__name__", "").startswith("scipy.stats")
            if in_scipy and result is not None:
                least = COARSE.get(getattr(frame.f_locals.get("self"), "name", ""), UNDERFLOW)
                lost.append(not np.all(result > least))

    sys.setprofile(watch)
    try:
        call()
    finally:
        sys.setprofile(previous)
    return any(lost)
