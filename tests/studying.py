"""Simulation studies, run in this process as far as their summary."""

from pathlib import Path

import numpy as np
from support import Quiet, write_experiment

from chainsweep.experiment.load import load_experiment
from chainsweep.store.results import Results
from chainsweep.summary.aggregate import summarise
from chainsweep.sweep.dask.settings import choose_cluster
from chainsweep.sweep.study.driver import run_study
from chainsweep.sweep.study.plan import plan_of
from chainsweep.sweep.workers import Workers

SHORT = {"samplers": "nuts", "seeds": 1, "burn_in": 200, "draws": 1200}
# The posterior is N(sum(y) / (n + 1), 1 / (n + 1)).
NORMAL = """
parameters = {"mu": {}}

def log_density(mu, y):
    return -0.5 * mu**2 - 0.5 * ((y - mu) ** 2).sum()

def draw_prior(rng):
    return {"mu": rng.normal()}

def draw_data(rng, mu, n):
    return {"y": rng.normal(mu, 1, n)}

def pointwise_log_likelihood(mu, y):
    return -0.5 * (y - mu) ** 2 - 0.5 * np.log(2 * np.pi)
"""


def study(folder, display=None, workers=0, **keys):
    """Its summary. The results go to `folder/results/trial`."""
    Path(folder).mkdir(exist_ok=True)
    file = write_experiment(folder, **SHORT | keys)
    plan = plan_of(load_experiment(file), Results(Path(folder, "results"))).refresh()
    with Workers(choose_cluster(None, workers)) as pool:
        run_study(plan, pool, display or Quiet())
    return summarise(plan.manifest, plan.results)


def assert_same_fits(one, other):
    """To the last bit, but for their timings."""
    for name in (name for name in one.data_vars if "second" not in name):
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)
