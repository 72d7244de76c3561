"""Every program of posteriordb against stanli, near the start and in the posterior's bulk."""

from pathlib import Path

import numpy as np
import pytest

from chainsweep.compiler.program import compile_density
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.mcmc.checks.agreement import compare_at_start
from chainsweep.usercode.compiling.solver_error import has_solver

DATABASE = Path(__file__).resolve().parents[5] / "shared/posterior_database"
NAMES = sorted(file.stem for file in DATABASE.glob("posteriors/*.json"))
ROUGH = {"gp_pois_regr-gp_pois_regr": 1e-5}  # its covariance is nearly singular
# Its eigenvalues cluster, and there stanli's own gradient is far from the slope of its values.
BY_DIFFERENCES = "synthetic_grid_RBF_kernels-kronecker_gp"

pytestmark = pytest.mark.slow


def assert_has_stans_slopes(model, points):
    ours, lp = compile_density(model.traced), model.by_library().log_density
    gaps = [ours.log_density(x) - lp(x) for x in points]
    assert np.ptp(gaps) < 1e-6
    for x in points:
        ours.gradient(x, gradient := np.empty(len(x)))
        slopes = [(lp(x + step) - lp(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))]
        np.testing.assert_allclose(gradient, slopes, 0, 1e-5 * abs(gradient).max())


@pytest.mark.parametrize("name", NAMES)
def test_a_program_is_traced_and_agrees_with_stanli(name, assert_agrees):
    target = {"name": "posteriordb", "folder": DATABASE, "posteriors": name}
    keys = {"samplers": {"name": "nuts", "max_depth": 5}, "burn_in": 200, "draws": 30}
    run = build_grid({"target": target, "record": {"functions": []}, **keys}, Path()).run(0, 0)
    model, chain, bulk = run.setup.target.model, Chain(run, probed=False), []
    for seed in range(4):
        compare_at_start(run._replace(seed=seed))  # which raises if it would be left to stanli
    while not chain.done:
        if chain.advance(empty_trace(run.setup, 10)):
            bulk.append(chain.state.current.x.copy())
    start = np.random.default_rng(0).uniform(-0.5, 0.5, (3, model.dimension))
    if name == BY_DIFFERENCES:
        assert_has_stans_slopes(model, np.vstack([start, bulk]))
    else:
        tolerance = 1e-2 if has_solver(model.recording) else ROUGH.get(name, 1e-8)
        assert assert_agrees(model, np.vstack([start, bulk]), tolerance)[len(start) :].all()
