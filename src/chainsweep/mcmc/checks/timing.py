"""What a step costs."""

from dataclasses import replace

from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.run import LONGEST_CHAIN, Run
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.mcmc.chain.whole import WholeSampler
from chainsweep.mcmc.checks.suite import short_run

TIMED_SECONDS = 0.05
ROOM = 100_000  # numbers


def seconds_per_step(run: Run) -> float:
    """Time a run's own chain from its own start, with its criteria."""
    if isinstance(sampler := run.setup.sampler, WholeSampler):
        returned = short_run(run, sampler)
        return returned.sampling.seconds / len(returned.points)
    setup = replace(run.setup, burn_in=0, draws=LONGEST_CHAIN, budget=None)
    chain = Chain(run._replace(setup=setup), probed=False)
    room = empty_trace(setup, ROOM // setup.columns + 1)
    while chain.seconds < TIMED_SECONDS and chain.time < run.setup.burn_in + run.setup.draws:
        chain.advance(room)
    return float(chain.seconds) / chain.time
