"""Sweeps that finish themselves: `h: search` and `extend`."""

import itertools
import math
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Quiet, run_files, stored, sweep, sweep_file, write_experiment

from chainsweep import open_trace
from chainsweep.errors import ChainError, InputError, StoreError
from chainsweep.experiment.load import load_experiment
from chainsweep.mcmc.chain.chain import Chain
from chainsweep.pipeline.stages import choose_cells
from chainsweep.store.garbage import collect_garbage
from chainsweep.store.manifests import run_ids
from chainsweep.store.results import Results
from chainsweep.sweep import job, pilots
from chainsweep.sweep.dask.settings import choose_cluster
from chainsweep.sweep.driver import run_sweep
from chainsweep.sweep.pilots import find_peak
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.workers import Workers
from chainsweep.usercode.calling.hangs import Interrupted

KEYS = {"target": "gaussian", "samplers": "rwm", "dimension": 3, "burn_in": 500, "criteria": []}
BOTH = KEYS | {"h": "search", "extend": 3, "draws": 500, "seeds": 2}


def tried(summary):
    return (summary["status"].isel(seed=0) != "absent").sum("h")


@given(peak=st.integers(-150, 150), start=st.integers(-40, 40), cliff=st.integers(1, 9))
def test_pilots_find_a_peak_from_anywhere_in_few_tries(peak, start, cliff):
    def score(rung):
        tries.add(rung)
        return 0.0 if rung >= peak + cliff else 2.0 ** -abs(rung - peak)

    tries = set()
    assert abs(find_peak(score, start) - peak) <= 1
    assert len(tries) <= 6 + 3.5 * math.log2(1 + abs(peak - start))


def test_search_finds_a_step_of_any_size_and_extend_doubles_what_lacks_draws(tmp_path):
    target = {"name": "gaussian", "precision": 1e12}
    summary = sweep(tmp_path, **BOTH | {"target": target, "start": "stationary"}).squeeze()
    assert 1 / 3 < summary["best_h"] / (1e-12 * 2.38**2 / 3) < 3
    assert not summary["best_h_at_edge"]
    np.testing.assert_allclose(np.diff(np.log2(summary["h"])), 0.5)
    assert (summary["trusted"] | (summary["doublings"] == 3)).all()
    assert summary["doublings"].min() > 0
    assert (summary["draws_made"] == summary["draws"]).all()
    trace = open_trace(tmp_path / "results/trial", h=summary["h"][0])
    assert trace["posterior"].sizes["draw"] == 500 * 2 ** summary["doublings"][0]
    plan = Plan(load_experiment(tmp_path / "trial.yaml"), Results(tmp_path / "results"))
    assert plan.refresh().is_sampled


def test_only_cells_that_lack_draws_are_doubled_and_at_most_so_often(tmp_path):
    keys = KEYS | {"h": [0.002, 0.15, 2, 1e9], "draws": 2000, "extend": 2, "start": "stationary"}
    summary = sweep(tmp_path, **keys).squeeze()
    assert summary["doublings"].values.tolist() == [2, 2, 0, 0]
    assert summary["trusted"].values.tolist() == [False, True, True, False]
    assert summary["lacks_draws"].values.tolist() == [True, False, False, False]


@pytest.mark.slow
def test_rounds_end_alike_however_often_they_are_stopped(tmp_path, monkeypatch):
    def store_and_stop(*arguments, **options):
        store(*arguments, **options)
        if next(count) % 5 == 0:
            raise KeyboardInterrupt

    whole, store, count = sweep(tmp_path, **BOTH), job.store_run, itertools.count()
    expected = stored(tmp_path / "results")
    shutil.rmtree(tmp_path / "results")
    monkeypatch.setattr(job, "store_run", store_and_stop)
    for _ in range(50):
        with suppress(KeyboardInterrupt):
            summary = sweep(tmp_path, **BOTH)
            break
    assert next(count) == len(expected) > 10  # no run was made twice
    assert stored(tmp_path / "results") == expected
    assert summary[["run_id", "best_h"]].identical(whole[["run_id", "best_h"]])


@pytest.mark.slow
def test_gc_spares_what_later_rounds_need_and_takes_it_when_they_end(tmp_path, monkeypatch):
    def stop_at_the_longest(run, *arguments):
        if run.setup.draws == 2000:
            raise KeyboardInterrupt
        make(run, *arguments)

    keys, make = KEYS | {"h": 0.01, "draws": 500, "extend": 2, "seeds": 2}, job._make_run
    results = Results(tmp_path / "results")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "_make_run", stop_at_the_longest)
        sweep(tmp_path, **keys)
    assert len(run_files(results.root)) == 4
    assert not collect_garbage(results, delete=False)
    sweep(tmp_path, **keys)
    assert len(collect_garbage(results, delete=True)) == 4
    assert len(run_files(results.root)) == 2


@pytest.mark.slow
def test_a_fault_that_passes_leaves_no_mark_on_a_search(tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise ChainError("the database is down")

    keys = BOTH | {"target": {"name": "gaussian", "precision": 1e6}, "start": "stationary"}
    (tmp_path / "undisturbed").mkdir()
    expected = sweep(tmp_path / "undisturbed", **keys)
    with monkeypatch.context() as patch:
        patch.setattr(job, "new_chain", fail)
        patch.setattr(pilots, "new_chain", fail)
        assert (sweep(tmp_path, **keys)["status"] == "failed").all()
    plan = Plan(load_experiment(tmp_path / "trial.yaml"), Results(tmp_path / "results")).refresh()
    run_sweep(plan, Workers(choose_cluster(None, 0)), Quiet(), choose_cells)
    assert run_ids(plan.manifest) == set(expected["run_id"].values.flat)


@pytest.mark.slow
def test_a_search_is_as_good_as_a_grid_for_under_half_its_cost(tmp_path, monkeypatch):
    """The grid is the narrowest on the lattice that brackets every best step size."""

    def counting(chain, block, room):
        steps.append(block.stop - block.start)
        return run(chain, block, room)

    (tmp_path / "own.py").write_text(
        "def propose(x, h, target, rng):\n    return x + h**0.5 * rng.uniform(-2, 2, len(x)), 0.0\n"
    )
    keys = KEYS | {"samplers": ["own.py", "mala"], "dimension": [4, 16, 64], "draws": 40_000}
    keys |= {"start": "stationary", "record": {"coordinates": 4}}
    run, steps = Chain._run, []
    monkeypatch.setattr(Chain, "_run", counting)
    searched, cost = sweep(tmp_path, **keys, h="search"), sum(steps)
    assert not searched["best_h_at_edge"].any()

    rungs = 2 * np.log2(searched["best_h"])
    lattice = 2 ** (np.arange(round(rungs.min().item()) - 1, round(rungs.max().item()) + 2) / 2)
    grid = sweep(tmp_path, **keys, h=lattice.tolist())
    assert cost < 0.5 * tried(grid).sum() * 4 * 40_500
    found = grid["mean_ess_per_call"].sel(h=searched["best_h"], method="nearest")
    assert (found >= 0.9 * grid["mean_ess_per_call"].max("h")).all()


@pytest.mark.slow
def test_a_search_leaves_out_the_step_sizes_that_blew_up(tmp_path):
    (tmp_path / "edge.py").write_text(
        "def propose(x, h, target, rng):\n"
        "    if h > 0.6:\n        raise IndexError('too far')\n"
        "    return x + h**0.5 * rng.standard_normal(len(x)), 0.0\n"
    )
    summary = sweep(tmp_path, **KEYS | {"samplers": "edge.py", "h": "search"})
    assert summary["failed_seeds"].sum() == 0
    assert summary["best_h"].item() == summary["h"].max() == 0.5


@pytest.mark.parametrize("accident", [MemoryError, OSError, StoreError, Interrupted])
def test_a_search_reports_a_step_size_lost_by_accident(tmp_path, monkeypatch, accident):
    def unlucky(run, *others):
        if run.step == highest:
            raise accident
        make_run(run, *others)

    keys, make_run = KEYS | {"h": "search", "draws": 2000, "seeds": 2}, job._make_run
    file = write_experiment(tmp_path, **keys)
    undisturbed = sweep_file(file, tmp_path / "undisturbed")
    highest = undisturbed["h"].max().item()
    with monkeypatch.context() as patch:
        patch.setattr(job, "_make_run", unlucky)
        assert sweep(tmp_path, **keys)["failed_seeds"].sel(h=highest) == 2
    assert sweep(tmp_path, **keys)["mean_ess_per_call"].equals(undisturbed["mean_ess_per_call"])


@pytest.mark.slow
def test_stopping_when_trusted_does_not_flatter_the_ess(tmp_path):
    """pCN on a normal is an autoregression, whose ESS is known.

    The lengths are the worst: the true ESS passes the limit of trust, 400, exactly at a doubling.
    A cell's estimate is good to 10%, and that of 150 cells to 0.8%. Stopping may add a fifth of a
    cell's error, so a limit of 5% over unstopped runs gives a false alarm once in 10⁴. Keeping
    only the cells that happen to be trusted at that length is caught.
    """
    target = {"name": "gaussian", "precision": {"sweep": list(range(1, 151))}}
    keys = KEYS | {"target": target, "samplers": "pcn", "dimension": 1, "h": 0.4, "burn_in": 0}
    keys |= {"start": "stationary"}
    truth = 0.2 / 1.8
    extended = sweep(tmp_path, **keys, draws=225, extend=5)
    assert extended["trusted"].mean() > 0.97
    assert len(np.unique(extended["doublings"])) > 1
    fixed = sweep(tmp_path, **keys, draws=900)
    unstopped = fixed["mean_ess_per_step"].mean()
    assert unstopped / truth == pytest.approx(1, abs=0.05)
    assert 0.95 < extended["mean_ess_per_step"].mean() / unstopped < 1.05
    assert fixed["mean_ess_per_step"].where(fixed["trusted"]).mean() / unstopped > 1.05


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"h": ["search", 1]}, "`search` stands alone"),
        ({"h": "search", "samplers": {"name": "rwm", "h_power": -1}}, "finds its own power"),
        ({"h": 1, "extend": 2, "budget": {"calls": 1000}}, "more than the `budget`"),
        ({"h": 1, "extend": 31}, "extend"),
        ({"h": 1, "extend": True}, "extend"),
    ],
)
def test_bad_keys_are_refused_by_name(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        load_experiment(write_experiment(tmp_path, **KEYS | keys))
