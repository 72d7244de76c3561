"""What is kept of a stage of burn-in, for the metric to be fitted to."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.loops import elementwise
from chainsweep.compiler.simd.vectors import copy, welford, zeros
from chainsweep.mcmc.state import Point
from chainsweep.settings import Floats

START, MIDDLE, END, STRIDE = range(4)
DRAWS, GRADIENTS = range(2)


@partial(elementwise, outputs=2)
def _add_jump(jumps: Any, previous: Any, x: Any) -> Any:
    return jumps + (x - previous) * (x - previous), x


@kernel
class Stage(NamedTuple):
    """The first axis of `means`, `squares` and `kept` is the draws, then any gradients."""

    times: NDArray[np.int64]
    means: Floats  # in each half of the stage: (kind, half, dimension)
    squares: Floats  # the sums of squared deviations, likewise
    jumps: Floats  # each coordinate's sum of squared jumps
    previous: Floats  # the latest draw
    kept: Floats  # evenly spaced points: (kind, row, dimension)

    def add_draw(self, time: int, point: Point) -> None:
        times = self.times
        if time > times[END]:
            return
        half = int(time > times[MIDDLE])
        weight, (row, rest) = 1 / (time - times[half]), divmod(time - times[START], times[STRIDE])
        _add_jump(self.jumps, self.previous, self.jumps, self.previous, point.x)
        for kind in range(len(self.means)):
            values = point.grad if kind == GRADIENTS else point.x
            mean, squares = self.means[kind, half], self.squares[kind, half]
            welford(mean, squares, mean, squares, values, weight)
            if rest == 0 and row <= self.kept.shape[1]:
                copy(self.kept[kind, row - 1], values)


def new_stage(kinds: int, rows: int, dimension: int) -> Stage:
    return Stage(
        times=np.zeros(4, np.int64),
        means=zeros(kinds, 2, dimension),
        squares=zeros(kinds, 2, dimension),
        jumps=zeros(dimension),
        previous=zeros(dimension),
        kept=zeros(kinds, rows, dimension),
    )


def restart(stage: Stage, start: int, end: int, x: Floats) -> None:
    """Empty it for the steps after `start` up to `end`. The chain is at x."""
    stride = max(-((start - end) // max(stage.kept.shape[1], 1)), 1)
    stage.times[:] = start, (start + end) // 2, end, stride
    stage.means[:] = stage.squares[:] = stage.jumps[:] = 0
    stage.previous[:] = x
    if start == end:  # the last stage is over, and zeros take no room in a stored run
        stage.kept[:] = 0


def kept_points(stage: Stage) -> Floats:
    start, _, end, stride = stage.times
    return stage.kept[:, : (end - start) // stride]


def variances(stage: Stage) -> Floats:
    """Over the first half, the second half and the whole: (kind, 3, dimension)."""
    start, middle, end, _ = stage.times.tolist()
    halves = stage.squares / [[max(middle - start, 1)], [end - middle]]
    return _with_whole(halves, stage.means)


def variances_of(points: Floats) -> Floats:
    """The same of an even number of kept points."""
    halves = points.reshape(len(points), 2, -1, points.shape[-1])
    return _with_whole(halves.var(axis=2), halves.mean(axis=2))


def _with_whole(halves: Floats, means: Floats) -> Floats:
    gap = means[:, :1] - means[:, 1:]
    return np.concatenate([halves, 0.5 * (halves[:, :1] + halves[:, 1:]) + 0.25 * gap * gap], 1)
