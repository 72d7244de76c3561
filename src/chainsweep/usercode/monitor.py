"""The names and shapes of what a user's `monitor` gives."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from chainsweep.errors import InputError
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.settings import Floats
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.loading.code import on_trial

TAKEN_NAMES = ("lp", "accepted", "norm2", "chain", "draw", "coordinate")

Shapes = dict[str, tuple[int, ...]]


def monitored_shapes(
    monitor: UserFunction, parameters: Parameters | None, points: Iterable[Floats]
) -> Shapes:
    """Find them from the first call that does not raise.

    Parameters
    ----------
    monitor
        As a function of x.
    parameters
        The model's, if they are named.
    points
        Where to try it.
    """
    for x in points:
        with on_trial():
            values = monitor(read_only(x))
            values = values["own"] if parameters else values
            if isinstance(values, dict):
                return _of_dict(values, parameters, monitor)
            count = len(values) if isinstance(values, list | tuple) else np.size(values)
            monitor.keep(np.empty(count), values)
            return {"monitor": ()} if count == 1 else {f"monitor_{k}": () for k in range(count)}
    return {"monitor": ()}  # it always raises, and the runs will say why


def _of_dict(
    values: Mapping[Any, Any], parameters: Parameters | None, monitor: UserFunction
) -> Shapes:
    """Each name becomes a folder in a run's store."""
    shapes, taken = {}, {*TAKEN_NAMES, *(parameters.by_name if parameters else ["x"])}
    for key, value in values.items():
        name = re.sub(r"\W+", "_", str(key)).strip("_")
        if not name or name in taken or name in shapes:
            raise InputError(
                f"{monitor.title}: the name {key!r} is taken or has no letters; use another"
            )
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.empty(0)
        if not array.size or array.dtype.kind not in "biuf":
            raise InputError(f"{monitor.title}: {key}: expected numbers, got {value!r:.40}")
        shapes[name] = () if array.size == 1 and not parameters else array.shape
    return shapes
