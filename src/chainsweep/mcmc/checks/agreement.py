"""Hold a user's compiled code to its source, before a run and after it.

A mismatch ends the work in hand with a `FallbackError`. A worker returns its `Fallback` to the
driver, where `fall_back` puts a new target or sampler, on the next route, in place of the old.
The new one names its runs otherwise, so nothing that the old one made is ever used again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.checks.effort import cpu_seconds
from chainsweep.mcmc.user_part import UserPart
from chainsweep.models.support import spaced
from chainsweep.settings import Floats
from chainsweep.usercode.calling.hangs import progress
from chainsweep.usercode.compiling.fallback import Fallback, FallbackError

ALWAYS, OUTERMOST_AXES = 4, 8  # states that are compared, and axes whose ends are if time allows
BEYOND = 1.5  # times as far from the centre as such an end
LEAST_SECONDS, SHARE = 0.02, 0.02  # what those may take, or this share of the run's time
INTEGER_STATES = 8

Result = TypeVar("Result")

_sound_integers: set[str] = set()  # the source hashes that have passed `check_integers` here


def users_parts(*setups: Setup) -> list[UserPart]:
    """The users' targets and then the users' samplers, each once."""
    parts: list[object] = [*(at.target for at in setups), *(at.sampler for at in setups)]
    return list({id(part): part for part in parts if isinstance(part, UserPart)}.values())


def fall_back(setups: list[Setup], fallbacks: Iterable[Fallback]) -> None:
    """Replace each setup whose code one of the fallbacks is for."""
    by_owner = defaultdict(list)
    for fallback in fallbacks:
        by_owner[fallback.owner].append(fallback)
    if not by_owner:
        return
    new: dict[int, Any] = {}  # by the id of the part that each replaces
    for old in users_parts(*setups):
        for fallback in by_owner[old.source_hash]:
            part = new.get(id(old), old)
            if all(fallback[:2] != known[:2] for known in part.fallbacks):  # function and route
                new[id(old)] = part.after(fallback)
    for number, setup in enumerate(setups):
        parts = {role: new.get(id(getattr(setup, role))) for role in ("target", "sampler")}
        if changes := {role: part for role, part in parts.items() if part}:
            setups[number] = replace(setup, **changes)


def with_fallback(setups: list[Setup], work: Callable[[], Result]) -> Result:
    """Repeat some work in this process until it finds no mismatch. It must read `setups` anew."""
    while True:
        try:
            return work()
        except FallbackError as error:
            fall_back(setups, [error.fallback])


def verify(setup: Setup) -> None:
    """Raise a ChainError if this process sees other data than those that named the runs."""
    for part in users_parts(setup):
        if part.user:
            part.user.insist_unchanged()


@np.errstate(all="ignore")
def compare_at_start(run: Run) -> None:
    if users_parts(run.setup):
        d = run.setup.target.dimension
        h = 1 / d if run.step == "auto" else run.step or math.nan
        compare_model(run.setup, [])  # first, since finding the start may need the gradient
        compare_model(run.setup, [start := start_of(run)])
        _compare_sampler(run.setup, [start], h, np.full(d, _step_length(h)))


@np.errstate(all="ignore")
def compare_at_states(setup: Setup, states: Floats, h: float, seconds: float) -> None:
    """Compare at some states of a finished chain, whose step size and CPU time are given.

    A chain keeps out of a region that compiled code makes too unlikely, so its own states alone
    would not show that. The model is therefore also compared beyond them.
    """
    verify(setup)
    centre, spread = states.mean(axis=0), (states - states[0]).std(axis=0)
    columns = spaced(states.T, OUTERMOST_AXES).T
    outermost = states[np.union1d(columns.argmin(axis=0), columns.argmax(axis=0))]

    def points(go_beyond: bool) -> Iterator[Floats]:
        yield from spaced(states, ALWAYS)
        deadline = cpu_seconds() + max(LEAST_SECONDS, SHARE * seconds)
        for x in outermost:
            yield from [x, centre + BEYOND * (x - centre)] if go_beyond else [x]
            if cpu_seconds() > deadline:
                return

    compare_model(setup, points(not setup.target.discrete), states=states)
    _compare_sampler(setup, points(False), h, np.where(spread > 0, spread, _step_length(h)))
    # Its states may take branches that trial calls did not. One chain in each process will do.
    for part in users_parts(setup):
        if part.source_hash not in _sound_integers:
            part.check_integers(spaced(states, INTEGER_STATES))
            _sound_integers.add(part.source_hash)


def compare_model(setup: Setup, points: Iterable[Floats], states: Floats | None = None) -> None:
    """See `Model.compare`."""
    target: Any = setup.target
    if target.model and (fallback := target.model.compare(points, states)):
        raise FallbackError(fallback._replace(owner=target.source_hash))


def _compare_sampler(setup: Setup, points: Iterable[Floats], h: float, spread: Floats) -> None:
    if isinstance(sampler := setup.sampler, UserPart):
        for x in points:
            progress()
            if fallback := sampler.compare(x, h, spread):
                raise FallbackError(fallback._replace(owner=sampler.source_hash))


def _step_length(h: float) -> float:
    return min(h, h**0.5) if h > 0 else 1.0
