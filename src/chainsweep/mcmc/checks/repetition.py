"""Does an outside sampler give the same draws from the same seed?"""

from chainsweep.mcmc.chain.replay import request_for
from chainsweep.mcmc.chain.run import Run
from chainsweep.mcmc.chain.whole import Returned, WholeSampler
from chainsweep.mcmc.checks.finding import Finding
from chainsweep.usercode.calling.progress import progress

SHORT_BURN_IN, SHORT_DRAWS = 100, 50


def short_run(run: Run, sampler: WholeSampler) -> Returned:
    whole = request_for(run)
    lengths = min(whole.burn_in, SHORT_BURN_IN), min(whole.draws, SHORT_DRAWS)
    request = whole._replace(burn_in=lengths[0], draws=lengths[1])
    return sampler.sample(run.setup.target, request, None, progress)


def check_repetition(run: Run, sampler: WholeSampler) -> Finding:
    first, second = (short_run(run, sampler).points for _ in range(2))
    if first.shape == second.shape and (first == second).all():
        bound = "It takes no single steps to test, so no bias could have been seen"
        return Finding("ok", "a seed gives the same draws", bound)
    return Finding(
        "FAILED", "one seed gives different draws; seed the library from its `rng` argument"
    )
