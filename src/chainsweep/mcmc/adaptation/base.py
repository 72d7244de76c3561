"""A sampler's adaptation is a list of tuners.

A tuner can act in two places. Its observers are compiled into the chain's loop, and see every step
of burn-in. Its `fit` runs in Python between windows (see `window.py`), a few times a chain.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from chainsweep.compiler.jit import kernel
from chainsweep.mcmc.adaptation.step_size import StepSizeSearch
from chainsweep.mcmc.adaptation.window import Window, restart
from chainsweep.mcmc.state import Outcome, State

ADAPTATION_VERSION = 3  # part of a tuned run's name; raise it when tuning gives other draws


class Observer(Protocol):
    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        """See a step of burn-in, once the chain has moved. The first step has time 1."""


@kernel
class BothObservers(NamedTuple):
    """Compiled code cannot loop over observers of different types, so they are nested in pairs."""

    first: Observer
    second: Observer

    def observe(self, time: int, state: State, outcome: Outcome) -> None:
        self.first.observe(time, state, outcome)
        self.second.observe(time, state, outcome)


class Boundary(NamedTuple):
    """A time at which one window ends and the next begins."""

    time: int
    windows_left: int

    @property
    def is_first(self) -> bool:
        """Whether no window has ended yet."""
        return self.time == 1


class Tuner:
    """`arrays` are all that it changes as it goes, for checkpoints, apart from the search for h."""

    def __init__(self, *observers: Observer, arrays: Sequence[np.ndarray] = ()) -> None:
        self.observers, self.arrays = list(observers), list(arrays)

    def fit(self, boundary: Boundary, state: State) -> None:
        """Change the state's metric or memory in place. Windows still hold the steps just taken."""


class Adaptation:
    """The tuners act in the order of the list. `search` holds h, whether or not it is tuned."""

    def __init__(self, search: StepSizeSearch, boundaries: list[int], tuners: list[Tuner]) -> None:
        self.search, self.boundaries, self.tuners = search, boundaries, tuners
        observers = [observer for tuner in tuners for observer in tuner.observers]
        self.observer = reduce(BothObservers, observers)  # all of them as one, for the loop
        self.windows = [observer for observer in observers if isinstance(observer, Window)]

    def plus(self, tuner: Tuner) -> "Adaptation":
        return Adaptation(self.search, self.boundaries, [*self.tuners, tuner])

    def next_fit(self, time: int) -> int | None:
        """When the loop must next stop for `fit`. It need not, unless a tuner has a window."""
        passed = bisect_right(self.boundaries, time)
        return self.boundaries[passed] if self.windows and passed < len(self.boundaries) else None

    @np.errstate(all="ignore")
    def fit(self, time: int, state: State) -> None:
        boundary = Boundary(time, len(self.boundaries) - bisect_right(self.boundaries, time))
        for tuner in self.tuners:
            tuner.fit(boundary, state)
        for window in self.windows:
            restart(window, time, self.next_fit(time) or time, state.current.x)

    def checkpoint_arrays(self) -> list[np.ndarray]:
        return [self.search.values, *(array for tuner in self.tuners for array in tuner.arrays)]
