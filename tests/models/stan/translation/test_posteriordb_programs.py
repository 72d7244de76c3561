"""Every program of posteriordb against stanli, near the start and in the posterior's bulk."""

from pathlib import Path

import numpy as np
import pytest

from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain
from chainsweep.mcmc.chain.trace import empty_trace
from chainsweep.usercode.compiling.solver_error import has_solver

DATABASE = Path(__file__).resolve().parents[5] / "shared/posterior_database"
NAMES = sorted(file.stem for file in DATABASE.glob("posteriors/*.json"))
# Their eigenvalues cluster, so rounding decides more digits.
ROUGH = {"synthetic_grid_RBF_kernels-kronecker_gp": 1e-4, "gp_pois_regr-gp_pois_regr": 1e-5}

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", NAMES)
def test_a_program_is_traced_and_agrees_with_stanli(name, assert_agrees):
    target = {"name": "posteriordb", "folder": DATABASE, "posteriors": name}
    keys = {"samplers": {"name": "nuts", "max_depth": 5}, "burn_in": 200, "draws": 30}
    run = build_grid({"target": target, "record": {"functions": []}, **keys}, Path()).run(0, 0)
    model, chain, bulk = run.setup.target.model, Chain(run, probed=False), []
    while not chain.done:
        if chain.advance(empty_trace(run.setup, 10)):
            bulk.append(chain.state.current.x.copy())
    start = np.random.default_rng(0).uniform(-0.5, 0.5, (3, model.dimension))
    tolerance = 1e-2 if has_solver(model.recording) else ROUGH.get(name, 1e-8)
    assert assert_agrees(model, np.vstack([start, bulk]), tolerance)[len(start) :].all()
