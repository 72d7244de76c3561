"""`solve_ivp`'s events, as a larger system whose slope is zero once one of them has happened.

To the solver that is a jump like any other, which it finds and differentiates.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainsweep.compiler.graph.nodes import refuse
from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import as_tensor, asarray, traced
from chainsweep.compiler.record.dispatch import dispatch, fail_where

# A crossing counts after this share of the time was spent on the side that it leaves. So the stages
# of a step over a crossing in the other direction, which may lie on either side, make none.
WAIT = 1e-6


class Stop(NamedTuple):
    """Where a solve has ended, and for each event whether that ended it."""

    time: Any
    state: Any
    by: Any
    success: Any


class Stopping:
    """Its state is y, a clock, and for each event the time spent before it and after it."""

    def __init__(
        self, slope: Any, events: Sequence[Any], args: Any, start: Any, first: Tensor
    ) -> None:
        self._slope, self._events, self._args, self._start = slope, events, args, start
        self._size = len(first)
        self.first = np.concatenate([first, as_tensor(start), np.zeros(2 * len(events))], axis=None)
        # Each event as a fall through zero. One of either direction falls from where it starts.
        begun = self._values(start, traced(first.copy()))
        directions = np.array([getattr(each, "direction", 0) for each in events], float)
        self._signs = dispatch(np.where, directions, -np.sign(directions), 2.0 * (begun >= 0) - 1)
        self._is_ready = self._signs * begun >= 0
        self._is_over = (directions == 0) & (begun == 0)

    def _values(self, time: Any, y: Any) -> Any:
        values = (as_tensor(each(time, y, *self._args)).item() for each in self._events)
        return traced(np.array(list(values)))

    def _parts(self, state: Any) -> tuple[Any, Any, Any, Any]:
        n = self._size
        return state[:n], state[n], state[n + 1 :: 2], state[n + 2 :: 2]

    def slope(self, time: Any, state: Any) -> Any:
        y, clock, waited, _ = self._parts(state)
        is_past = self._signs * self._values(clock, y.copy()) < 0
        is_ready = self._is_ready | (abs(waited) > WAIT * abs(clock - self._start))
        happened = (is_past & is_ready) | self._is_over
        rates = np.append(np.broadcast_to(as_tensor(self._slope(time, y)).ravel(), y.shape), 1.0)
        rates = as_tensor(dispatch(np.where, happened.any(), 0.0, traced(rates)))
        spent = [as_tensor(1.0 * asarray(each)) for each in (~is_past, happened)]
        return traced(np.append(rates, np.transpose(spent)))

    def stop(self, last: Any, success: Any) -> Stop:
        y, clock, _, after = self._parts(last)
        return Stop(clock, y, abs(after) > 0, success)


class Never(np.ndarray):
    """The times or the states of an event that has not happened.

    To read one ends only that path, where a plain array's `IndexError` would end the trace.
    """

    def __getitem__(self, index: Any) -> Any:
        try:
            return np.empty(0)[index]
        except IndexError as error:
            fail_where(True, error)


class FirstOnly:
    """The times or the states of an event that is not terminal, and so may happen many times."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find

    def __getitem__(self, index: Any) -> Any:
        first = index[0] if isinstance(index, tuple) else index
        return self._find()[index] if isinstance(first, int) and not first else len(self)

    def __len__(self, *_: Any, **__: Any) -> int:
        refuse("of an event that is not terminal, only the first occurrence is covered")

    __array__ = __getattr__ = __iter__ = __len__
