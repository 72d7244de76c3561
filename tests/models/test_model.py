"""A `Model` that owes nothing to Python source. A mean is held to 5 standard errors."""

from dataclasses import dataclass

import numba
import numpy as np
import pytest
from support import Quiet, run_files

import chainsweep
from chainsweep.compiler.function import CompiledFunction
from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment
from chainsweep.models.density import user_density
from chainsweep.models.model import Compiled, Model
from chainsweep.pipeline.stages import choose_cells
from chainsweep.store.results import Results
from chainsweep.summary.aggregate import save, summarise
from chainsweep.sweep.dask.settings import choose_cluster
from chainsweep.sweep.driver import run_sweep
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.workers import Workers

C_SIGNATURE = "f8(CPointer(f8), i8, CPointer(f8), i8, CPointer(f8))"


@numba.cfunc(C_SIGNATURE)
def value(x, n, out, m, workspace):
    return -0.5 * (x[0] - workspace[1]) ** 2


@numba.cfunc(C_SIGNATURE)
def value_and_grad(x, n, out, m, workspace):
    out[0] = workspace[1] - x[0]
    return -0.5 * out[0] ** 2


@dataclass(frozen=True)
class LogNormal(Model):
    """As another language's compiler would give it: C functions, and a map to the user's units."""

    centre: float
    title = "log-normal"
    dimension = 1

    @property
    def identity(self):
        return f"log-normal about {self.centre}"

    def function(self):
        workspace = np.array([0.0, self.centre])
        pointer = CompiledFunction(value.address, value_and_grad.address, 1, 1, workspace)
        return Compiled(lambda: user_density(1, pointer), "C")

    def expand(self, x):
        return {"size": np.exp(x[0])}


def swept(folder, model, **keys):
    keys = {"name": "trial", "target": model, "samplers": "mala", "h": 1, "seeds": 2} | keys
    plan = Plan(load_experiment(keys | {"burn_in": 200, "draws": 4000}), Results(folder))
    run_sweep(plan, Workers(choose_cluster(None, 0)), Quiet(), choose_cells)
    save(summary := summarise(plan.manifest, plan.results), plan.folder)
    return summary


@pytest.mark.slow
def test_a_model_written_by_hand_goes_through_a_sweep(tmp_path):
    summary = swept(tmp_path, LogNormal(1.0))
    assert summary.trusted.all()
    assert summary.compiled_by.item() == "C"
    size = chainsweep.open_trace(tmp_path / "trial", sampler="mala").posterior["size"].values
    assert abs(size.mean() - np.exp(1.5)) < 5 * chainsweep.diagnostics.mcse_mean(size)

    swept(tmp_path, LogNormal(1.0))
    assert len(run_files(tmp_path)) == 2
    swept(tmp_path, LogNormal(2.0))
    assert len(run_files(tmp_path)) == 4


def test_a_model_takes_no_keys_and_no_other_dimension(tmp_path):
    with pytest.raises(InputError, match="unknown key 'centre'"):
        swept(tmp_path, {"name": LogNormal(1.0), "centre": 2})
    with pytest.raises(InputError, match="dimension is 3"):
        swept(tmp_path, LogNormal(1.0), dimension=3)
