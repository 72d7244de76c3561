"""The checks of one setup, as both `chainsweep run` and `chainsweep check` make them.

Each raises a `FallbackError` if it finds that compiled code differs from its source.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.replay import request_for
from chainsweep.mcmc.chain.run import LONGEST_CHAIN, SHORTEST_TUNING, Run
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.mcmc.chain.whole import Returned, WholeSampler
from chainsweep.mcmc.checks.agreement import compare_at_start, compare_model
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.mcmc.checks.gradient import check_gradient
from chainsweep.mcmc.checks.invariance import check_invariance
from chainsweep.mcmc.checks.walk import Walk, walk
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.mcmc.targets.base import Target
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.hangs import progress
from chainsweep.usercode.compiling.fallback import TRACER
from chainsweep.usercode.compiling.solver_error import sharpened_code

SHORT_BURN_IN, SHORT_DRAWS = 100, 50
TIMED_SECONDS = 0.05
TUNING_SECONDS = 1.0  # after which the steps of tuning stand for the rest
ROOM = 100_000  # numbers, in the trace of a chain that is timed


def _explore(run: Run, seconds: float) -> Walk:
    """Walk from the run's start, and compare compiled with plain code on the way."""
    found = walk(run.setup.target.density(), start_of(run), seconds)
    compare_model(run.setup, found.points)
    return found


def _sharpened(target: Target) -> AbstractContextManager[None]:
    """Differences would magnify a solver's error, so a traced model's solvers are sharpened."""
    if target.model and (compiled := target.model.function()).route == TRACER:
        return sharpened_code(compiled.density().value_function)
    return nullcontext()


@np.errstate(all="ignore")
def examine_target(run: Run, seconds: float) -> Finding:
    """Check the target's gradient on a walk from a run's start. `seconds` limits slow code."""
    with naming_crashes(run.setup.target.title):
        compare_at_start(run)
        if not run.setup.target.offers(Feature.GRADIENT):
            return Finding("ok", "no gradient was checked")
        found = _explore(run, seconds / 4)
        with _sharpened(run.setup.target):
            return check_gradient(run.setup.target, found, 2 * seconds / 3)


@np.errstate(all="ignore")
def examine_sampler(run: Run, steps: list[StepSize], seconds: float) -> Finding:
    """Check that a run's sampler is invariant, given its step sizes and an allowance of work.

    An outside sampler takes no single steps, so it is checked only for repeating itself.
    """
    with naming_crashes(f"{run.setup.sampler.title} on {run.setup.target.title}"):
        compare_at_start(run)
        if isinstance(sampler := run.setup.sampler, WholeSampler):
            return _check_seeding(run, sampler)
        return check_invariance(run, steps, lambda: _explore(run, seconds / 6), seconds)


def seconds_per_step(run: Run) -> float:
    """Time a run's own chain from its own start, with its criteria."""
    if isinstance(sampler := run.setup.sampler, WholeSampler):
        returned = _short_run(run, sampler)
        return returned.sampling.seconds / len(returned.points)
    # The length of a path, and so the cost of a step, shows only once the metric is learnt.
    burn_in = SHORTEST_TUNING * run.setup.sampler.needs_few_steps * run.setup.sampler.learns_metric
    setup = replace(run.setup, burn_in=burn_in, draws=LONGEST_CHAIN, budget=None, tries=1)
    chain = Chain(run._replace(setup=setup), probed=False)
    room = empty_trace(setup, ROOM // setup.columns + 1)
    while chain.seconds < TIMED_SECONDS and chain.time < run.setup.burn_in + run.setup.draws:
        if chain.burn_in_seconds > TUNING_SECONDS and chain.draws <= 0:
            return float(chain.burn_in_seconds) / chain.time
        chain.advance(room)
    return float(chain.seconds) / chain.draws


def _short_run(run: Run, sampler: WholeSampler) -> Returned:
    whole = request_for(run)
    lengths = min(whole.burn_in, SHORT_BURN_IN), min(whole.draws, SHORT_DRAWS)
    request = whole._replace(burn_in=lengths[0], draws=lengths[1])
    return sampler.sample(run.setup.target, request, None, progress)


def _check_seeding(run: Run, sampler: WholeSampler) -> Finding:
    first, second = (_short_run(run, sampler).points for _ in range(2))
    if first.shape == second.shape and (first == second).all():
        bound = "It takes no single steps to test, so no bias could have been seen"
        return Finding("ok", "a seed gives the same draws", bound)
    return Finding(
        "FAILED", "one seed gives different draws; seed the library from its `rng` argument"
    )
