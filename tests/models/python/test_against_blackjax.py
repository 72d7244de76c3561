"""Our `nuts` beside BlackJAX's, in ESS per gradient, with the same metric and step size.

Each side has 16 chains of 4,000 draws, which gives the ratio a standard error of 1%. It is about
0.95 with no metric and 1.00 with the ideal one, and is held to within 10% of 1, so the chance of a
false alarm is about 1 in 100,000. Paths that are cut short must fail.
"""

import numpy as np
import pytest

import chainsweep
from chainsweep.diagnostics import ess_bulk

pytestmark = pytest.mark.slow
CHAINS, DRAWS, LEAPFROG = 16, 4000, 0.7
SDS = np.geomspace(1, 8, 10)


def efficiency(x, gradients):
    """Of the coordinates and of their squares, each averaged; x is (draw, dimension)."""
    return [np.mean([ess_bulk(column) for column in each.T]) / gradients for each in (x, x * x)]


def ours(preconditioned, **keys):
    sampler = {"name": "nuts", "preconditioned": preconditioned, **keys}
    target = {"name": "gaussian", "precision": list(SDS**-2)}
    lengths = {"h": LEAPFROG**2, "burn_in": 0, "draws": DRAWS, "start": "stationary"}
    trees = (
        chainsweep.sample(target=target, sampler=sampler, seed=seed, **lengths)
        for seed in range(CHAINS)
    )
    return np.array([efficiency(at.posterior.x.values[0], at.gradient_calls) for at in trees])


def theirs(variances):
    import blackjax
    import jax

    def step(state, key):
        state, info = nuts.step(key, state)
        return state, (state.position, info.num_integration_steps)

    @jax.jit
    def chain(x, key):
        return jax.lax.scan(step, nuts.init(x), jax.random.split(key, DRAWS))[1]

    starts = SDS * np.random.default_rng(0).standard_normal((CHAINS, len(SDS)))
    with jax.enable_x64():
        nuts = blackjax.nuts(lambda x: -0.5 * ((x / SDS) ** 2).sum(), LEAPFROG, variances)
        chains = [chain(x, jax.random.key(seed)) for seed, x in enumerate(starts)]
    return np.array([efficiency(np.asarray(x), np.asarray(steps).sum()) for x, steps in chains])


@pytest.mark.parametrize("preconditioned", [False, True])
def test_nuts_is_as_efficient_as_blackjaxs(preconditioned):
    own, peer = ours(preconditioned), theirs(SDS ** (2 * preconditioned))
    errors = (each.std(axis=0) / each.mean(axis=0) / CHAINS**0.5 for each in (own, peer))
    assert (np.hypot(*errors) < 0.02).all()
    assert own.mean(axis=0) == pytest.approx(peer.mean(axis=0), rel=0.1)
    cut_short = ours(preconditioned, max_depth=1).mean(axis=0)
    assert cut_short != pytest.approx(peer.mean(axis=0), rel=0.1)
