"""An exception that a user's function raises at some points only is never taken for a NaN."""

import pytest
from kernels import build_run

from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.chain import Chain, whole_trace

GIVES = {"monitor": "x[0]", "criterion": "x[0] < 0", "grad_log_density": "-x"}


@pytest.mark.slow
@pytest.mark.parametrize("name", GIVES)
def test_a_raise_behind_an_if_fails_the_run(write, name):
    source = f"""
        def log_density(x): return -x @ x / 2
        def {name}(x):
            if x[0] > 2: raise ValueError("too far")
            return {GIVES[name]}
    """
    run = build_run(write("t.py", source), "mala", dimension=2, draws=2000, start=0)
    with pytest.raises(ChainError, match=rf"{name} of t.py raised ValueError: too far"):
        whole_trace(Chain(run, probed=False))
