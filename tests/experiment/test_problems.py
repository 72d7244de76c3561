"""Lists of targets, and budgets."""

import pytest
from support import SMALL, write_experiment

from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment

FIXED = {"name": "gaussian", "precision": [1, 2], "label": "pair"}


@pytest.fixture
def grid_of(tmp_path):
    def build(**keys):
        given = {key: value for key, value in (SMALL | keys).items() if value is not None}
        return load_experiment(write_experiment(tmp_path, **given)).grid

    return build


def test_each_entry_has_its_own_label_dimension_and_start(grid_of):
    lasso = {"name": "lasso", "penalty": [1, 2], "dimension": [4, 5], "start": 0}
    grid = grid_of(target=["gaussian", FIXED, lasso], start="stationary")
    assert grid.axes["target"] == ["gaussian", "pair", "lasso(penalty=1)", "lasso(penalty=2)"]
    assert [place["dimension"] for place in grid.places] == [3, 2, 4, 5, 4, 5]
    assert [str(setup.start) for setup in grid.setups] == ["stationary"] * 2 + ["0.0"] * 4


def test_a_run_is_the_same_alone_and_in_a_list(grid_of):
    alone, listed = grid_of(), grid_of(target=[FIXED, {"name": "gaussian", "label": "other"}])
    assert alone.run(0, 1).run_id == listed.run(2, 1).run_id


def test_a_pair_that_cannot_work_is_left_out_with_its_reason(grid_of):
    grid = grid_of(target=["gaussian", "lasso"], samplers=["gibbs", "rwm"])
    ((place, reason),) = grid.absent
    assert place == {"sampler": "gibbs", "dimension": 3, "target": "gaussian"}
    assert reason == "gibbs needs a Lasso target, which gaussian lacks"
    assert len(grid.setups) == 3
    assert reason in grid.readings[0]


def test_settings_of_one_method_know_it(grid_of):
    grid = grid_of(samplers=["rwm", {"name": "hmc", "steps": [4, 8]}], baseline="HMC")
    assert grid.methods == [("rwm", {}), ("hmc", {"steps": 4}), ("hmc", {"steps": 8})]
    assert grid.baseline == "hmc"


def test_the_baseline_may_name_a_sampler_that_has_a_label(grid_of):
    grid = grid_of(samplers=["rwm", {"name": "mala", "label": "Langevin"}], baseline="mala")
    assert grid.baseline == "Langevin"


def test_a_users_own_key_may_be_called_reference(grid_of, tmp_path):
    code = "def log_density(x, reference):\n    return -((x - reference) ** 2).sum()\n"
    (tmp_path / "own.py").write_text(code)
    assert not grid_of(target={"name": "own.py", "reference": 2}).references


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"target": []}, "at least one target"),
        ({"target": ["gaussian", "gaussian"]}, "'gaussian' is repeated"),
        ({"target": ["gaussian", {"name": "lasso", "lable": "a"}]}, r"target\[1\].*'label'"),
        ({"target": [FIXED | {"dimension": 5}]}, "dimension is 5"),
        ({"target": [FIXED, "gaussian"], "dimension": None}, r"target\[1\]: dimension"),
        ({"target": ["gaussian"], "samplers": "gibbs"}, "needs a Lasso"),
        ({"target": ["gaussian", FIXED], "reference": "a.csv"}, "the entry that it is for"),
        ({"baseline": "rmw"}, "did you mean 'rwm'"),
        ({"budget": {"calls": 1000}}, "only one of them"),
        ({"budget": 1000, "draws": None}, "gradients: N"),
        ({"budget": {"calls": 10, "gradients": 5}, "draws": None}, "gradients: N"),
        ({"budget": {"seconds": 5}, "draws": None}, "unknown key 'seconds'"),
        ({"budget": {"calls": 2}, "draws": None}, "budget: 2 calls is too few"),
        ({"budget": {"calls": "1e12"}, "draws": None}, "lower `budget`"),
    ],
)
def test_bad_keys_are_refused_by_name(grid_of, keys, cause):
    with pytest.raises(InputError, match=cause):
        grid_of(**keys)
