"""What a second sweep makes again, and what it leaves alone."""

import json
import shutil

import numpy as np
import pytest
from support import SMALL, run_files, stored, sweep, write_experiment

import chainsweep
from chainsweep.errors import NewerFormatError
from chainsweep.experiment.load import load_experiment
from chainsweep.store.results import Results
from chainsweep.sweep import driver, job, plan, statistics, storing


@pytest.fixture
def sampled(tmp_path, monkeypatch):
    """Sweep, and return the step and seed of each chain that was started."""

    def start_chain(run, **options):
        started.append((run.step, run.seed))
        return chain(run, **options)

    def run(**keys):
        started.clear()
        run.summary = sweep(tmp_path, **SMALL | keys)
        return sorted(started)

    started, chain = [], job.new_chain
    monkeypatch.setattr(job, "new_chain", start_chain)
    return run


def test_only_new_cells_run(sampled, tmp_path):
    assert sampled() == [(0.5, 0), (0.5, 1), (1, 0), (1, 1)]
    assert sampled(h=[2, 1, 0.5]) == [(2, 0), (2, 1)]
    assert sampled(h=1, seeds=[2, 0]) == [(1, 2)]
    assert sampled(samplers=[{"name": "rwm", "label": "b"}, "rwm"], seeds=[1, 0]) == []
    assert sampled(name="another", criteria={"name": "radial", "label": "mine"}) == []
    assert len(run_files(tmp_path / "results")) == 7


def test_two_labels_share_their_runs(sampled):
    assert len(sampled(samplers=["rwm", {"name": "rwm", "label": "twin"}])) == 4
    np.testing.assert_array_equal(*sampled.summary["rhat"])


def test_a_grown_grid_equals_a_fresh_one(sampled, tmp_path, tmp_path_factory):
    sampled(h=1, seeds=[1])
    sampled()
    fresh = tmp_path_factory.mktemp("fresh")
    assert sweep(fresh, **SMALL)["rhat"].equals(sampled.summary["rhat"])
    assert stored(fresh / "results") == stored(tmp_path / "results")


def test_draws_depend_on_neither_length_nor_record_nor_route(tmp_path):
    def draws(**keys):
        sweep(tmp_path, **SMALL | keys)
        trace = chainsweep.open_trace(tmp_path / "results/trial", h=1, seed=1)
        return trace["posterior/x"].values[0]

    whole = draws()
    np.testing.assert_array_equal(draws(draws=900, criteria=[])[:500], whole)
    np.testing.assert_array_equal(draws(burn_in=300, draws=400), whole[100:])
    record = {"coordinates": [2, 0], "thin": 7, "functions": "norm2"}
    np.testing.assert_array_equal(draws(record=record), whole[6::7, [2, 0]])
    alone = chainsweep.sample(
        target="gaussian", sampler="rwm", dimension=3, h=1, seed=1, burn_in=200, draws=500
    )
    np.testing.assert_array_equal(alone["posterior/x"][0], whole)


def test_new_statistics_need_no_sampling(sampled, tmp_path, monkeypatch):
    sampled()
    before, table = sampled.summary, statistics.table_statistics
    chunks = [entries for _, entries in stored(tmp_path / "results").values()]
    for module in plan, statistics, storing:
        monkeypatch.setattr(module, "STATISTICS_VERSION", statistics.STATISTICS_VERSION + 1)
    monkeypatch.setattr(statistics, "table_statistics", lambda columns: 2 * table(columns))
    assert sampled() == []
    assert sampled.summary["ess_bulk"].equals(2 * before["ess_bulk"])
    assert chunks == [entries for _, entries in stored(tmp_path / "results").values()]


@pytest.mark.parametrize(
    "harm",
    [
        lambda path, other: path.unlink(),
        lambda path, other: path.write_bytes(b""),
        lambda path, other: path.write_bytes(path.read_bytes().replace(b"float64", b"float32", 1)),
        lambda path, other: shutil.copy(other, path),
    ],
    ids=["deleted", "emptied", "edited", "overwritten"],
)
@pytest.mark.slow
def test_a_lost_run_is_made_again_alone(sampled, tmp_path, harm):
    sampled()
    expected = stored(tmp_path / "results")
    harm(*run_files(tmp_path / "results")[:2])
    assert len(sampled()) == 1
    assert stored(tmp_path / "results") == expected


def test_a_run_damaged_during_the_sweep_is_made_again(sampled, tmp_path, monkeypatch):
    def damage_first(*arguments):
        monkeypatch.setattr(driver.Sweep, "_compare_seeds", compare)
        run_files(tmp_path / "results")[0].write_bytes(b"")
        return compare(*arguments)

    compare = driver.Sweep._compare_seeds
    monkeypatch.setattr(driver.Sweep, "_compare_seeds", damage_first)
    assert len(sampled()) == 5
    assert sampled.summary["rhat"].notnull().all()


def test_a_lost_manifest_costs_no_runs_but_a_newer_one_is_refused(sampled, tmp_path):
    sampled()
    manifest = tmp_path / "results/trial/manifest.json"
    for damage in "{", "[]", '{"format_version": 1, "axes": {"h": []}}':
        manifest.write_text(damage)
        assert sampled() == []
    manifest.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(NewerFormatError, match=r"manifest\.json has format 3"):
        sampled()


def test_what_makes_an_experiment_stale(tmp_path):
    def is_current(**changes):
        experiment = load_experiment(write_experiment(tmp_path, **keys | changes))
        return plan.Plan(experiment, Results(tmp_path / "results")).refresh().is_sampled

    keys = SMALL | {"target": {"name": "lasso", "A": "A.csv"}, "dimension": 2}
    (tmp_path / "A.csv").write_text("a,b\n1,2\n")
    assert not is_current()
    sweep(tmp_path, **keys)
    assert is_current()
    assert not is_current(samplers={"name": "rwm", "label": "renamed"})
    for table in "a,b\n1,3\n", "a,renamed\n1,2\n":
        (tmp_path / "A.csv").write_text(table)
        assert not is_current()
