"""What people type, by the two routes that need no process: a file, and `chainsweep.sample`."""

import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMALL, write_experiment

import chainsweep
from chainsweep.errors import InputError
from chainsweep.experiment.document import read_yaml
from chainsweep.experiment.load import load_experiment, load_experiments
from chainsweep.store.results import Results
from chainsweep.sweep.plan import Plan

BASE = {"target": "gaussian", "samplers": "rwm", "dimension": "3", "h": "1", "draws": "100"}


def typed(folder, text):
    """An experiment file with these lines, and the usual ones for the other keys."""
    given = {line.partition(":")[0] for line in text.splitlines()}
    usual = [f"{key}: {value}" for key, value in BASE.items() if key not in given]
    (folder / "trial.yaml").write_text("\n".join([*usual, text]))
    return folder / "trial.yaml"


def run_ids(file):
    plan = Plan(load_experiment(file), Results(file.parent / "results"))
    return [run for group in plan.manifest["cells"] for run in group["runs"]]


def sample_file(file):
    keys = read_yaml(file)
    return chainsweep.sample(sampler=keys.pop("samplers"), **keys)


SPELLINGS = [
    ("h: 1e-3", "h: 0.001"),
    ("h: '1E-3'", "h: .001"),
    ("h: [1, 1.0]", "h: 1"),
    ("draws: 1e3", "draws: 1000"),
    ("draws: 1_000", "draws: 1000.0"),
    ("dimension: 010", "dimension: 10"),
    ("samplers: MALA", "samplers: mala"),
    ("samplers: EI-MALA", "samplers: {name: ei_mala}"),
    ("dimension: 8\nsamplers: {name: rwm, h_power: -1/3}", "dimension: 8\nh: 0.5"),
    ("target: {name: Gaussian, precision: 1}", "target: gaussian"),
    ("criteria: none", "criteria: []"),
]


@pytest.mark.parametrize(("odd", "plain"), SPELLINGS)
def test_spellings_name_the_same_runs(tmp_path, odd, plain):
    assert run_ids(typed(tmp_path, odd)) == run_ids(typed(tmp_path, plain))


def test_spellings_give_the_same_draws(tmp_path):
    odd = "samplers: {name: RWM, h_power: -1/3}\ndimension: 08\nh: 1e-3\ndraws: 1e2"
    plain = chainsweep.sample(target="gaussian", sampler="rwm", dimension=8, h=0.0005, draws=100)
    assert sample_file(typed(tmp_path, odd))["posterior"].equals(plain["posterior"])


def test_names_and_labels_may_be_in_any_script(tmp_path):
    word = "نمونه\u200cگیر"
    experiment = load_experiment(
        typed(tmp_path, f"name: {word}\nsamplers: {{name: rwm, label: {word}}}")
    )
    assert [experiment.name] == experiment.grid.axes["sampler"] == [word]


def test_close_steps_are_two(tmp_path):
    assert len(set(run_ids(typed(tmp_path, "h: [0.10000001, 0.10000002]\nseeds: 1")))) == 2


BY_ANY_ROUTE = [
    ("drawz: 5", "unknown key 'drawz'; did you mean 'draws'"),
    ("samplers: {name: mala, precondition: true}", r"samplers\[0\]: .*mean 'preconditioned'"),
    ("samplers: malla", "did you mean 'mala'"),
    ("target: {name: lasso, penality: 1}", "target: .*did you mean 'penalty'"),
    ("target: {name: gaussian, dimension: 3}", "dimension: this key belongs at the top"),
    ("target: {precision: 1}", "target: `name` is missing"),
    ("target: [[gaussian, cauchy]]", "target: expected a name"),
    ("target:", "target: (expected a name|this key is required)"),
    ("target: {name: gaussian, precision: [1, 2]}", "dimension is 3, but .* 2"),
    ("target: {name: lasso, A: [[1, 2, 3]], y: [1, 2]}", "A has 1 rows, but y"),
    ("target: {name: lasso, A: [[1, 2, 3], [1]]}", "A: the rows differ"),
    ("target: {name: lasso, A: absent.csv}", "target: A: .*absent.csv"),
    ("target: {name: lasso, penalty: .inf}", "penalty: expected a finite"),
    ("target: {name: lasso, penalty: []}", "penalty: expected at least one"),
    ("target: cauchy\nsamplers: pcn", "pcn needs a Gaussian part"),
    ("dimension: 2.5", "dimension.*: expected a whole number"),
    ("dimension: 0", "dimension.*: input should be greater"),
    ("dimension: true", "dimension.*: expected a number"),
    ("dimension:", "dimension: this key is required"),
    ("dimension: 1e9", "dimension .* past the limit"),
    ("h: .nan", "h: expected a finite"),
    ("h: 1e999", "h: expected a finite"),
    ("h: 1/0", "h: expected a number"),
    ("h: 0,5", "h: .*decimals with a point"),
    ("h: -1", "h: expected positive"),
    ("h: []", "h: expected positive"),
    ("h:", "h: sampler rwm needs a step"),
    ("h: [auto, 1]", "h: `auto` stands alone"),
    ("h: 1e308\nsamplers: {name: rwm, h_power: 9}", "h_power: .* inf"),
    ("h: 1e-323\nsamplers: {name: rwm, h_power: -9}", "h_power: .* 0"),
    ("samplers: pcn\nh: 100", "h: pcn needs 0 < h <="),
    ("samplers: {name: imh, h: 1}", "h: imh has no step"),
    ("draws: [100, 200]", "draws: expected a number"),
    ("draws: 1e300", "draws: a chain is limited"),
    ("burn_in: -1", "burn_in: input should be greater"),
    ("start: [1, 2]", "start: has 2 values"),
    ("start: .inf", "start: expected a finite"),
    ("record: 5", "record: .*got 5"),
    ("record: {coordinates: [3]}", "record.coordinates: index 3"),
    ("criteria: [radial, radial]", "criteria: label 'radial' is repeated"),
]
IN_A_FILE = [
    ("seeds: 1\nseeds: 2", "seeds: repeated key"),
    ("seeds: [1, 2, 1.0]", "seeds: seed 1 is repeated"),
    ("seeds: 0", "seeds: expected how many"),
    ("seeds: [-1]", "seeds: expected whole numbers from 0"),
    ("seeds: false", "seeds: expected a number"),
    ("seeds: 1e12", "runs in the grid is past the limit.*seeds"),
    ("samplers: [rwm, RWM]", "label 'rwm' is repeated"),
    ("samplers: []", "samplers: .* at least 1"),
    ("samplers: {name: rwm, label: ' '}", "label: expected one line"),
    ("draws: 3", "draws: 3 is too few for an ESS"),
    ("record: {thin: 50}", "draws: 100 thinned by 50 is too few"),
    ("draws: 1e11", "stored draws in one run is past the limit"),
    ("draws: 1e8\nseeds: 1e6", "bytes in all runs is past the limit"),
    ("dimension: 1e6\nseeds: 50\nrecord: {coordinates: all}", "recorded coordinates is past"),
    *(
        (f"name: '{name}'", "name: ")
        for name in ("../up", "/root", "a//b", "a\\b", "Runs", "a/report.html", ".git", "x" * 300)
    ),
]


@pytest.mark.parametrize(("text", "cause"), BY_ANY_ROUTE + IN_A_FILE)
def test_a_file_is_refused_with_its_name_key_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"trial\.yaml: .*{cause}"):
        load_experiment(typed(tmp_path, text))


@pytest.mark.parametrize(("text", "cause"), BY_ANY_ROUTE)
def test_one_chain_is_refused_alike(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        sample_file(typed(tmp_path, text))


def test_huge_sweeps_are_refused_without_being_built(tmp_path):
    many = list(range(1, 501))
    target = {"name": "inverse_problem", "lambda1": many, "lambda2": many, "delta": many}
    with pytest.raises(InputError, match="runs in the grid is past the limit"):
        load_experiment(write_experiment(tmp_path, **SMALL | {"target": target}))
    sampler = {"name": "imh", "scale": list(range(1, 602)), "proposal": ["normal", "laplace"]}
    with pytest.raises(InputError, match="limited to 1,000 samplers"):
        load_experiment(write_experiment(tmp_path, **SMALL | {"samplers": sampler}))


def test_two_experiments_may_not_share_a_name(tmp_path):
    files = (
        write_experiment(tmp_path, "one", **SMALL),
        write_experiment(tmp_path, **SMALL, name="ONE"),
    )
    with pytest.raises(InputError, match=r"'ONE' is also the name of .*one\.yaml"):
        load_experiments(files)


def test_a_folder_or_a_pipe_is_no_experiment(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path, tmp_path / "pipe":
        with pytest.raises(InputError, match="not a folder or a pipe"):
            load_experiment(path)


ATOMS = [
    None,
    True,
    0,
    -1,
    0.5,
    1e300,
    10**400,
    "",
    "x",
    "auto",
    "a.csv",
    "~x/a.py",
    "\0.py",
    [],
    {},
]
JUNK = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "sweep", "file", "q"]), inner, max_size=2)
    ),
    max_leaves=3,
)
INSIDE = {
    "target": [{"name": "lasso"}, "A y noise penalty observations data standardize problem_seed"],
    "samplers": [{"name": "mala"}, "name label h h_power draws length_power record preconditioned"],
    "record": [{}, "coordinates thin functions"],
    "criteria": [{"name": "radial"}, "name label q window"],
    "coupling": [{}, "kind lag max_steps"],
}
PLACES = [(key, None) for key in {**SMALL, **INSIDE, "start": 0, "name": 0}]
PLACES += [(key, inner) for key, (_, keys) in INSIDE.items() for inner in keys.split()]


def plan_or_refuse(folder, place, junk):
    key, inner = place
    value = INSIDE[key][0] | {inner: junk} if inner else junk
    with suppress(InputError):
        assert run_ids(write_experiment(folder, **SMALL | {key: value}))


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_no_value_ends_in_a_traceback(tmp_path, place):
    for junk in ATOMS:
        plan_or_refuse(tmp_path, place, junk)


@settings(max_examples=200)
@given(st.sampled_from(PLACES), JUNK)
def test_no_nested_value_ends_in_a_traceback(tmp_path_factory, place, junk):
    plan_or_refuse(tmp_path_factory.getbasetemp(), place, junk)
