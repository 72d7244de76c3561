"""Where `h: search` begins: short chains find the step size that jumps furthest for its cost."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from chainsweep.errors import ChainError
from chainsweep.experiment.lattice import RUNGS, allows, first_guess, step_at
from chainsweep.mcmc.chain.options import Record
from chainsweep.mcmc.chain.replay import new_chain
from chainsweep.mcmc.chain.run import Run, Setup
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.mcmc.checks.agreement import verify
from chainsweep.settings import digest
from chainsweep.store.cache import CacheKey, Kind, cached
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.job import Work
from chainsweep.sweep.problems import problem_key, solve

PILOT_VERSION = 1
LONGEST_BURN_IN, SHORTEST, LONGEST = 20_000, 200, 2000
LEAST_ACCEPTANCE = 0.02  # below it, a few lucky jumps would make the mean
USUAL_POWER = -0.5  # of the dimension: between a random walk's and HMC's


def pilot_rungs(work: Work, family: list[int]) -> list[int]:
    """A rung for each setup, given by rising dimension. Each starts from the smaller ones'."""
    rungs: list[int] = []
    setups = [work.grid.setups[number] for number in family]
    sizes = [2 * math.log2(setup.target.dimension) for setup in setups]  # in rungs
    for at, setup in enumerate(setups):
        guess = first_guess(setup)
        if at:
            run_up = sizes[at - 1] - sizes[0]
            power = (rungs[-1] - rungs[0]) / run_up if run_up > 4 else USUAL_POWER
            guess = round(rungs[-1] + power * (sizes[at] - sizes[at - 1]))
        rungs.append(_pilot_rung(work, _shortened(setup), guess))
    return rungs


def _shortened(setup: Setup) -> Setup:
    draws = min(max(setup.draws // 10, SHORTEST), LONGEST)
    burn_in, record = min(setup.burn_in, LONGEST_BURN_IN), Record(coordinates=1)
    return replace(setup, burn_in=burn_in, draws=draws, budget=None, record=record, criteria=())


def _pilot_rung(work: Work, setup: Setup, guess: int) -> int:
    def search() -> dict[str, int]:
        verify(setup)
        solve(setup.target, work.results)
        rung = find_peak(functools.cache(functools.partial(_jump_per_call, setup)), guess)
        return {} if rung is None else {"rung": rung}  # the cause may pass, so nothing is kept

    key = CacheKey(Kind.PILOT, problem_key(setup.target), digest([setup.key, guess, PILOT_VERSION]))
    return int(cached(work.results, key, search).get("rung", first_guess(setup)))


def _jump_per_call(setup: Setup, rung: int) -> float:
    """0 if the step size is too large to be of use."""
    if not allows(setup, rung):
        return 0.0
    try:
        chain = new_chain(Run(setup, step_at(rung), "pilot"), probed=False, beat=beat)
        room = empty_trace(setup, 256 * chain.walkers)
        while not chain.done:
            chain.advance(room)
            beat()
    except ChainError:  # the full runs will report it, unless the step size was the cause
        return 0.0
    found = chain.measures()
    if not (found["acceptance"] >= LEAST_ACCEPTANCE and math.isfinite(found["esjd"])):
        return 0.0
    # A jump too small to change x must still point upwards.
    calls = (found["density_calls"] + found["gradient_calls"]) / found["draws_made"]
    return max(found["esjd"] / max(calls, 1), 1e-200 * step_at(rung))


def find_peak(score: Callable[[int], float], rung: int) -> int | None:
    """The rung near which a score peaks, if it is 0 only far above that. None if it is all 0."""
    stride = 2
    while not score(rung):
        if rung <= RUNGS[0]:
            return None
        rung, stride = max(rung - stride, RUNGS[0]), 2 * stride
    stride = 2 if score(rung + 2) > score(rung) else -2
    behind = rung - stride
    while score(rung + stride) > score(rung):
        behind, rung, stride = rung, rung + stride, 2 * stride
    low, high = sorted([behind, rung + stride])
    while high - low > 3:
        trial = (low + rung) // 2 if rung - low > high - rung else (rung + high + 1) // 2
        if score(trial) > score(rung):
            trial, rung = rung, trial
        low, high = (trial, high) if trial < rung else (low, trial)
    return rung
