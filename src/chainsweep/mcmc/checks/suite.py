"""The checks of one setup, as both `chainsweep run` and `chainsweep check` make them.

Each raises a `FallbackError` if it finds that compiled code differs from its source.
"""

from collections.abc import Sequence
from itertools import chain, cycle, takewhile
from typing import TypeVar

import numpy as np

from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.start import start_of
from chainsweep.mcmc.chain.whole import WholeSampler
from chainsweep.mcmc.checks.agreement import compare_at_start, compare_model
from chainsweep.mcmc.checks.effort import cpu_seconds
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.mcmc.checks.gradient import check_gradient
from chainsweep.mcmc.checks.invariance import check_invariance
from chainsweep.mcmc.checks.repetition import check_repetition
from chainsweep.mcmc.checks.walk import KEPT_PASSES, Walk, walk
from chainsweep.mcmc.protocols import Differentiable
from chainsweep.mcmc.samplers.base import StepSize
from chainsweep.models.support import spaced
from chainsweep.usercode.calling.crashes import naming_crashes

OUTLYING = 100  # points around a walk, at which compiled code is compared too

Item = TypeVar("Item")


def spread_over(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced, with the first and the last."""
    return [items[at] for at in spaced(len(items), count)]


def _explore(run: Run, seconds: float) -> Walk:
    """Walk from the run's start, and compare compiled with plain code on the way."""
    compare_at_start(run)
    found = walk(run.setup.target.density(), start_of(run), seconds)
    if len(found.points) == len(KEPT_PASSES):
        compare_model(run.setup, found.points[-1:], is_typical=True)
    rng, deadline = np.random.default_rng(0), cpu_seconds() + seconds / 2
    jumps = (found.scales * rng.standard_normal(len(found.scales)) for _ in range(OUTLYING))
    points = chain(found.points, map(np.add, cycle(found.points), jumps))
    compare_model(run.setup, takewhile(lambda _: cpu_seconds() < deadline, points))
    return found


@np.errstate(all="ignore")
def examine_target(run: Run, seconds: float, gradient: bool = True) -> Finding:
    """Walk a run's target from its start, and check `gradient` too. `seconds` limits slow code."""
    target = run.setup.target
    with naming_crashes(target.title):
        found = _explore(run, seconds / 4)
        if not (gradient and target.offers(Differentiable)):
            return Finding("ok", "no gradient was checked")
        return check_gradient(target, found, 2 * seconds / 3)


@np.errstate(all="ignore")
def examine_sampler(run: Run, steps: list[StepSize], seconds: float) -> Finding:
    """Check that a run's sampler is invariant, given its step sizes and an allowance of work.

    An outside sampler takes no single steps, so it is checked only for repeating itself.
    """
    with naming_crashes(f"{run.setup.sampler.title} on {run.setup.target.title}"):
        compare_at_start(run)
        if isinstance(sampler := run.setup.sampler, WholeSampler):
            return check_repetition(run, sampler)
        return check_invariance(run, steps, lambda: _explore(run, seconds / 6), seconds)
