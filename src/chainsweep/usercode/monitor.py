"""The names and shapes of what a user's `monitor` gives."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from chainsweep.errors import InputError
from chainsweep.settings import Floats
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.calling.marshalling import read_only
from chainsweep.usercode.loading.trials import on_trial

TAKEN_NAMES = ("lp", "accepted", "norm2", "chain", "draw", "coordinate")

Shapes = dict[str, tuple[int, ...]]


def monitored_shapes(
    monitor: UserFunction, parameters: Collection[str], points: Iterable[Floats]
) -> Shapes:
    """Find them from the first point at which `monitor`, a function of x, does not raise.

    `parameters` are the names of the model's parameters, or empty if it has only x.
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
    values: Mapping[Any, Any], parameters: Collection[str], monitor: UserFunction
) -> Shapes:
    """Each name becomes a folder in a run's store."""
    shapes, taken = {}, {*TAKEN_NAMES, *(parameters or ["x"])}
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
