"""Does a user's compiled code give what Python would? If not, the work is done again without it."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.checks.effort import cpu_seconds, progress
from chainsweep.mcmc.user_part import UserPart
from chainsweep.settings import Floats

ALWAYS, OUTERMOST_AXES, BEYOND = 4, 8, 1.5
IF_DOUBTED = 1000  # states
LEAST_SECONDS, SHARE = 0.02, 0.02  # what may be spent on further states, and of a run's time

Result = TypeVar("Result")


def users_parts(setup: Setup) -> list[UserPart]:
    parts: list[object] = [setup.target, setup.sampler]
    return [part for part in parts if isinstance(part, UserPart)]


def unfit_functions(setup: Setup) -> int:
    """How many of the user's functions have been found to misbehave when compiled."""
    return sum(len(part.user.unfit) for part in users_parts(setup))


def faithfully(
    setup: Setup, attempt: Callable[[], Result], discard: Callable[[], None] = lambda: None
) -> Result:
    """Repeat some work until none of the user's functions is found unfit to compile during it.

    Parameters
    ----------
    setup
        Whose code it runs.
    attempt
        The work, from its beginning.
    discard
        Removes what a spoilt attempt left behind.
    """
    while True:
        before = unfit_functions(setup)
        try:
            result = attempt()
            if unfit_functions(setup) == before:
                return result
        except ChainError:
            if unfit_functions(setup) == before:
                raise
        discard()


@np.errstate(all="ignore")
def compare_at_start(run: Run) -> None:
    """Compare compiled with plain code where a run starts."""
    if users_parts(run.setup):
        d = run.setup.target.dimension
        h = 1 / d if run.step == "auto" else run.step or math.nan
        _compare(run.setup, [start_of(run)], h, np.full(d, min(h, h**0.5) if h > 0 else 1.0))


@np.errstate(all="ignore")
def compare_at_states(setup: Setup, states: Floats, h: float, seconds: float) -> None:
    """Compare at a few states of a finished chain, then at its outermost ones and beyond them.

    A chain keeps out of a region that compiled code makes too unlikely, so its own states alone
    would not show that. If any point has left a doubt, many states are examined.

    Parameters
    ----------
    setup
        What was run.
    states
        Some of its states, in the target's space.
    h
        Its final step size.
    seconds
        Its CPU time.
    """
    if not users_parts(setup):
        return
    target = setup.target
    centre, spread = states.mean(axis=0), (states - states[0]).std(axis=0)
    spread = np.where(spread > 0, spread, min(h, h**0.5) if h > 0 else 1.0)
    _compare(setup, states[_spaced(len(states), ALWAYS)], h, spread)
    deadline = cpu_seconds() + max(LEAST_SECONDS, SHARE * seconds)
    columns = states[:, _spaced(states.shape[1], OUTERMOST_AXES)]
    for x in states[np.union1d(columns.argmin(axis=0), columns.argmax(axis=0))]:
        _compare(setup, [x], h, spread)
        if isinstance(target, UserPart) and not target.discrete:
            target.compare(centre + BEYOND * (x - centre), h, spread)
        if cpu_seconds() > deadline:
            break
    if isinstance(target, UserPart) and target.doubted:
        chosen = states[_spaced(len(states), IF_DOUBTED)]
        target.confirm(_with_progress(chosen), len(chosen))


def _with_progress(points: Iterable[Floats]) -> Iterator[Floats]:
    for x in points:
        progress()
        yield x


def _spaced(length: int, count: int) -> np.ndarray:
    return np.unique(np.linspace(0, length - 1, count).round().astype(int))


def _compare(setup: Setup, points: Iterable[Floats], h: float, spread: Floats) -> None:
    for x in _with_progress(points):
        for part in users_parts(setup):
            part.compare(x, h, spread)
