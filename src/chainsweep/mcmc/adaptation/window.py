"""Burn-in is cut into windows that grow. Each fit uses only the latest window's draws.

So the chain's way in from a distant start is soon forgotten.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.vectors import copy, welford, zeros
from chainsweep.mcmc.state import Outcome, State
from chainsweep.settings import Floats

LAST_START, LAST_END = 0.4, 0.85  # of the last window, as shares of the burn-in
GROWTH = 1.5  # the ratio of one boundary to the one before
SHORTEST_WINDOW = 12  # in draws that differ
KEPT_ENTRIES = 2**22  # the most numbers that a window keeps of its draws

START, MIDDLE, END, STRIDE = range(4)  # the entries of `Window.times`
DRAWS, GRADIENTS = range(2)  # along the axis `kind`
FIRST_HALF, SECOND_HALF, WHOLE = range(3)  # along the axis `part`


def window_boundaries(burn_in: int, steps_per_draw: int) -> list[int]:
    """The times between windows, in order. The first window begins after one step."""
    if burn_in == 0:
        return []
    shortest = min(SHORTEST_WINDOW * steps_per_draw, burn_in // 16 + 1)
    ends = [round(LAST_END * burn_in), round(LAST_START * burn_in)]
    while (end := min(round(ends[-1] / GROWTH), ends[-1] - shortest)) > 0.75 * shortest + 1:
        ends.append(end)
    return sorted({1, *ends} - {0})


@partial(elementwise, outputs=2)
def _add_jump(jumps: Any, previous: Any, x: Any) -> Any:
    return jumps + (x - previous) * (x - previous), x


@kernel
class Window(NamedTuple):
    """An observer that keeps running moments of the current window, and some of its points."""

    times: NDArray[np.int64]
    means: Floats  # of each half: (kind, part, dimension)
    squares: Floats  # the sums of squared deviations, likewise
    jumps: Floats  # each coordinate's sum of squared jumps
    previous: Floats  # the latest draw
    kept: Floats  # every STRIDE-th point: (kind, row, dimension)

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        times, point = self.times, state.current
        if time > times[END]:
            return
        half = SECOND_HALF if time > times[MIDDLE] else FIRST_HALF
        weight = 1 / (time - times[MIDDLE if half == SECOND_HALF else START])
        row, rest = divmod(time - times[START], times[STRIDE])
        _add_jump(self.jumps, self.previous, self.jumps, self.previous, point.x)
        for kind in range(len(self.means)):
            values = point.grad if kind == GRADIENTS else point.x
            mean, squares = self.means[kind, half], self.squares[kind, half]
            welford(mean, squares, mean, squares, values, weight)
            if rest == 0 and row <= self.kept.shape[1]:
                copy(self.kept[kind, row - 1], values)

    @property
    def length(self) -> int:
        return int(self.times[END] - self.times[START])

    @property
    def points(self) -> Floats:
        """The rows of `kept` that the window has filled."""
        return self.kept[:, : self.length // self.times[STRIDE]]

    @property
    def variances(self) -> Floats:
        """Of each half and of the whole: (kind, part, dimension)."""
        start, middle, end = (int(self.times[at]) for at in (START, MIDDLE, END))
        return _with_whole(self.squares / [[max(middle - start, 1)], [end - middle]], self.means)


def new_window(dimension: int, rows: int, with_gradients: bool = False) -> Window:
    kinds = 1 + with_gradients
    return Window(
        times=np.zeros(4, np.int64),
        means=zeros(kinds, 2, dimension),
        squares=zeros(kinds, 2, dimension),
        jumps=zeros(dimension),
        previous=zeros(dimension),
        kept=zeros(kinds, rows, dimension),
    )


def restart(window: Window, start: int, end: int, x: Floats) -> None:
    """Empty it for the steps after `start` up to `end`. The chain is at x."""
    stride = max(-((start - end) // max(window.kept.shape[1], 1)), 1)
    times = window.times
    times[START], times[MIDDLE], times[END], times[STRIDE] = start, (start + end) // 2, end, stride
    window.means[:] = window.squares[:] = window.jumps[:] = 0
    window.previous[:] = x
    if start == end:  # the last window is over, and zeros take no room in a stored run
        window.kept[:] = 0


def variances_of(points: Floats) -> Floats:
    """As `Window.variances`, from an even number of points: (kind, row, dimension)."""
    halves = points.reshape(len(points), 2, -1, points.shape[-1])
    return _with_whole(halves.var(axis=2), halves.mean(axis=2))


def _with_whole(halves: Floats, means: Floats) -> Floats:
    gap = means[:, FIRST_HALF] - means[:, SECOND_HALF]
    whole = 0.5 * (halves[:, FIRST_HALF] + halves[:, SECOND_HALF]) + 0.25 * gap * gap
    return np.concatenate([halves, whole[:, None]], axis=1)
