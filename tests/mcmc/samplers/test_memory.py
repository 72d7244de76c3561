"""Whatever a sampler or its tuning remembers is in the arrays of a checkpoint."""

import numpy as np
import pytest
from kernels import GAUSSIAN, build_run

from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.chain.trace import empty_trace

pytestmark = pytest.mark.slow  # each case compiles a loop, which `test_golden.py` shares

CASES = dict.fromkeys(["malt", "mclmc", "ula", "tempering"], GAUSSIAN)
CASES["elliptical_slice"] = "cauchy"  # which has no Gaussian part, so one is fitted


@pytest.mark.parametrize(("sampler", "target"), CASES.items(), ids=list(CASES))
def test_a_chain_that_is_restored_every_few_steps_has_the_same_draws(sampler, target):
    run = build_run(target, sampler, dimension=3, h="auto", burn_in=200, draws=60)
    trace, rows, chain = empty_trace(run.setup, 60), 0, Chain(run, probed=False)
    while not chain.done:
        chain.block_steps = 11
        rows += chain.advance(trace.part(rows))
        saved, chain = chain.checkpoint_arrays(), Chain(run, probed=False)
        for array, values in zip(chain.checkpoint_arrays(), saved, strict=True):
            array[...] = values
    np.testing.assert_array_equal(trace.values, whole_trace(Chain(run, probed=False)).values)
