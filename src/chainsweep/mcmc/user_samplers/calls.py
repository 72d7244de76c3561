"""The `target` that an outside sampler is given, and the splitting of its cost among the draws.

Such a sampler does not say when burn-in ends, nor when it makes each draw. But a draw is a point
that it has just asked about, so the log of its calls shows both.
"""

import math
import threading
from array import array
from collections import OrderedDict, deque
from collections.abc import Callable
from time import process_time
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.jit import specialise
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.whole import Returned, Spent
from chainsweep.mcmc.protocols import Density, Feature
from chainsweep.mcmc.state import NAN_EXAMPLES
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.user_samplers.steps import BAD_CHARGE, MOST_CHARGED
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError, blaming

MOST_REMEMBERED, REMEMBERED_ENTRIES = 256, 2**20  # points, and their coordinates in all
ROUNDING = 2.0**-46  # by which a draw may differ from the point that was asked about
IN_ORDER = 0.9  # the share of the draws that must follow the order of the calls

Counts = NDArray[np.int64]


def _value(density: Density, x: Floats, grad: Floats) -> float:
    return density.log_density(x)


def _value_and_grad(density: Density, x: Floats, grad: Floats) -> float:
    return density.value_and_grad(x, grad)


class CallLog:
    """An entry for each call: a density is one, and the gradient at the same point another."""

    def __init__(self, dimension: int) -> None:
        # Points are told apart by a projection, so that one that differs by rounding is found.
        self.direction = np.random.default_rng(0).uniform(1, 2, dimension)
        self.places, self.times, self.is_gradient = array("d"), array("d"), array("b")
        self.nans, self.nan_examples = array("q"), deque[tuple[int, Floats]](maxlen=NAN_EXAMPLES)
        self.began = process_time()  # of all threads, since a library may have its own

    def add(self, x: Floats, is_gradient: bool) -> None:
        self.places.append(float(x @ self.direction))
        self.times.append(process_time() - self.began)
        self.is_gradient.append(is_gradient)

    def add_own(self, calls: int) -> None:
        """Calls that the sampler has charged itself, which are at no point."""
        self.places.extend([math.inf] * calls)
        self.times.extend([process_time() - self.began] * calls)
        self.is_gradient.extend([False] * calls)

    def add_nan(self, x: Floats) -> None:
        self.nans.append(len(self.places))
        self.nan_examples.append((len(self.places), x))

    def first_calls(self, points: Floats) -> Counts:
        """How many calls had been made once each point was first asked about; 0 if it never was."""
        places, first = np.unique(np.nan_to_num(self.places), return_index=True)
        if len(places) < 2:
            return np.zeros(points.shape[:-1], np.int64)
        sought = points @ self.direction
        at = places.searchsorted(sought).clip(1, len(places) - 1)
        at -= sought - places[at - 1] < places[at] - sought
        is_found = abs(places[at] - sought) <= ROUNDING * (abs(points) @ self.direction)
        return (first[at] + 1) * is_found


class CountedTarget:
    """Its methods take one point, or several in rows. Each call of them calls `beat`."""

    def __init__(self, target: Target, beat: Callable[[], None]) -> None:
        self._target, self._density, self._beat = target, target.density(), beat
        x = np.zeros(d := target.dimension)
        self._value = specialise(_value, self._density, x, x)
        self._has_gradient = target.offers(Feature.GRADIENT)
        if self._has_gradient:
            self._value_and_grad = specialise(_value_and_grad, self._density, x, x)
        self._known: OrderedDict[bytes, tuple[float, Floats | None]] = OrderedDict()
        self._room = min(MOST_REMEMBERED, REMEMBERED_ENTRIES // d + 3)
        self._lock, self.owed = threading.Lock(), 0.0
        self.fault: ChainError | None = None  # which a library may wrap or swallow
        self.log = CallLog(d)

    def log_density(self, x: Any) -> Any:
        """Up to a constant. A NaN is counted, and given as -inf so that the point is rejected."""
        return self._each(x, False)

    def grad_log_density(self, x: Any) -> Any:
        return self._each(x, True)

    def charge(self, calls: float) -> None:
        if not 0 <= calls < MOST_CHARGED:
            raise MisuseError(f"{BAD_CHARGE}, not {calls}")
        with self._lock:
            self._beat()
            whole, self.owed = divmod(self.owed + calls, 1)
            self.log.add_own(int(whole))

    def __reduce__(self) -> NoReturn:
        raise MisuseError(
            "`target` cannot be copied or sent to another process, where its calls would go"
            " uncounted; give the library no pool"
        )

    @np.errstate(all="ignore")
    def _each(self, x: Any, with_grad: bool) -> Any:
        points, d = np.array(x, float, order="C", ndmin=1), self._target.dimension
        with self._lock:
            try:
                if points.ndim > 2 or points.shape[-1] != d:
                    raise MisuseError(
                        f"`target` was asked about an array of shape {points.shape}; it takes"
                        f" a point ({d},) or several in rows (n, {d})"
                    )
                if with_grad and not self._has_gradient:
                    raise MisuseError(f"{self._target.title} has no gradient")
                self._beat()
                if points.ndim == 1:
                    return self._answer(points, with_grad)
                return np.array([self._answer(row, with_grad) for row in points])
            except ChainError as error:
                self.fault = self.fault or error
                raise

    def _answer(self, x: Floats, with_grad: bool) -> Any:
        """As for a step of a user's sampler, an answer that is remembered is not charged again."""
        known = self._known.pop(key := x.tobytes(), None)
        if known is None:
            self.log.add(x, False)
        if known is None or (with_grad and known[1] is None):
            known = self._evaluate(x, with_grad)
        self._known[key] = lp, grad = known
        if len(self._known) > self._room:
            self._known.popitem(last=False)
        return grad.copy() if with_grad and grad is not None else lp

    def _evaluate(self, x: Floats, with_grad: bool) -> tuple[float, Floats | None]:
        lp, grad = math.nan, np.zeros(len(x))
        if np.isfinite(x).all():
            with blaming(self._density):
                lp = (self._value_and_grad if with_grad else self._value)(self._density, x, grad)
        if with_grad and lp > -math.inf:  # outside the support there is none
            self.log.add(x, True)
        if math.isnan(lp) or (with_grad and lp > -math.inf and np.isnan(grad).any()):
            self.log.add_nan(x)
        return lp if lp > -math.inf else -math.inf, grad if with_grad else None


class Marks(NamedTuple):
    """Some draws, counted from 1, and the calls made by the time each was asked about."""

    draws: Counts
    calls: Counts


def _marks(log: CallLog, points: Floats) -> Marks | None:
    """None unless the draws were asked about in their order, with all walkers in step."""
    moved = (points[1:] != points[:-1]).any(axis=-1)  # the first draw may be an old point
    calls = log.first_calls(points[1:]) * moved
    rows = np.flatnonzero(calls.any(axis=1))
    last, first = calls[rows].max(axis=1), np.where(calls, calls, 2**62)[rows].min(axis=1)
    rises = np.diff(last) > 0
    if len(rows) < 2 or rises.mean() < IN_ORDER:
        return None
    if np.median(last - first) > 2 * (last[-1] - last[0]) / (rows[-1] - rows[0]):
        return None
    kept = np.r_[True, rises] & np.r_[rises, True]
    return Marks(rows[kept] + 2, np.maximum.accumulate(last[kept])) if kept.sum() > 1 else None


def _calls_by_draw(marks: Marks | None, total: int, burn_in: int, draws: int) -> Counts:
    """How many calls had been made at the end of burn-in, and at the end of each draw."""
    left = np.arange(draws, -1, -1)
    if marks is None:
        return total - total * left // (burn_in + draws)
    rate = (total - marks.calls[0]) / (draws - marks.draws[0])
    even = total - round(rate) * left
    lag = marks.calls - even[marks.draws]
    if even[0] >= 0 and (abs(lag) <= round(rate)).all():  # every step costs the same
        return even if burn_in else np.r_[0, even[1:]]
    first = max(marks.calls[0] - rate * marks.draws[0], 0) if burn_in else 0
    inner = marks.draws < draws
    known = np.r_[0, marks.draws[inner], draws], np.r_[first, marks.calls[inner], total]
    return np.interp(np.arange(draws + 1), *known).round().astype(np.int64)


def split_cost(log: CallLog, points: Floats, burn_in: int, budget: int | None) -> Returned:
    """Split a finished run's cost between burn-in and the draws, and cut those to a budget.

    `points` are the draws, as (draw, walker, dimension). `budget` is in calls after burn-in.
    """
    seconds, total, made = process_time() - log.began, len(log.places), len(points)
    marks = _marks(log, points)
    by_draw = _calls_by_draw(marks, total, burn_in, made)
    first, calls = int(by_draw[0]), by_draw[1:] - by_draw[0]
    kept = min(int(calls.searchsorted(budget)) + 1, made) if budget else made
    last = int(by_draw[kept])

    # A library may compile just before its first draw, so the draws are timed from there on.
    timed = max(first, marks.calls[0] if marks else 1)
    if timed < total:
        each = (seconds - log.times[timed - 1]) / (total - timed)
        times = max(seconds - each * (total - first), 0.0), each * (last - first)
    else:
        times = seconds * burn_in / (burn_in + made), seconds * kept / (burn_in + made)

    def spent(start: int, stop: int, seconds: float) -> Spent:
        gradients = log.is_gradient[start:stop].count(True)
        nans = sum(start < at <= stop for at in log.nans)
        return Spent(stop - start - gradients, gradients, nans, seconds)

    moves = [
        (_nearest(points[max(int(by_draw.searchsorted(at)) - 2, 0)], y), y)
        for at, y in log.nan_examples
        if at > first
    ]
    costs = spent(0, first, times[0]), spent(first, last, times[1])
    return Returned(points[:kept], calls[:kept], *costs, np.array(moves))


@np.errstate(all="ignore")
def _nearest(walkers: Floats, x: Floats) -> Floats:
    return walkers[((walkers - x) ** 2).sum(axis=1).argmin()]
