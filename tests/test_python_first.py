"""An experiment as a dict, with functions and arrays in it."""

import json
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_files, write_experiment

import chainsweep
from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment
from chainsweep.store.owners import write_owner
from chainsweep.usercode.loading.code import UserCode
from chainsweep.usercode.loading.members import Contract, Members

SHORT = {"samplers": "rwm", "h": 1, "seeds": 2, "burn_in": 100, "draws": 300}
PREAMBLE = """
import dataclasses, functools
import numpy as np, pandas as pd
from scipy import sparse, stats
"""
# Each defines f, and every change of VALUE must show in its name.
USES = {
    "global": "c = VALUE\nf = lambda x: x * c",
    "constant": "def f(x): return np.sum(x, axis=VALUE)",
    "keyword": "def f(x): return g(x, kVALUE=1)",
    "closure": "f = (lambda c: lambda x: x * c)(VALUE)",
    "default": "def f(x, *, c=VALUE): return c",
    "helper": "def g(x): return VALUE\nf = lambda x: [g(v) for v in x]",
    "cached": "@functools.cache\ndef g(n): return n and g(n - 1) + VALUE\nf = lambda x: g(3)",
    "last bit": "a = np.ones(5000)\na[2500] += VALUE * 2**-52\nf = lambda x: a",
    "mask": "a = np.ma.masked_equal([1, 2], VALUE)\nf = lambda x: a",
    "frame": "t = pd.DataFrame({'a': np.ones(500)})\nt.loc[250] = VALUE\nf = lambda x: t",
    "sparse": "m = sparse.csr_array(np.eye(3) * VALUE)\nf = lambda x: m @ x",
    "library's object": "f = stats.norm(0, VALUE).logpdf",
    "library's wrapper": "import autograd\nf = autograd.grad(lambda x: VALUE * x)",
    "vectorised": "f = np.vectorize(lambda x: VALUE * x)",
    "partial": "f = functools.partial(np.multiply, VALUE)",
    "method": "@dataclasses.dataclass\nclass M:\n c: int\n def f(s, x): return s.c\nf = M(VALUE).f",
    "class": "class M:\n @staticmethod\n def g(): return VALUE\nf = lambda x: M.g()",
    "set": "s = {'a', 'b', 'cVALUE'}\nf = lambda x: x in s or x in {'p', 'q', 'r'}",
}


def named(source, value):
    scope = {"__name__": "__main__"}
    exec(PREAMBLE + source.replace("VALUE", str(value)), scope)
    return UserCode.load(Members({"log_density": scope["f"]}, "f"), Contract({}, ()), {})


@pytest.mark.parametrize("use", USES)
def test_a_functions_name_follows_its_values_but_not_its_comments(use):
    first = named(USES[use], 1)
    first.refuse_unsendable()
    assert first.digest == named("# a\n" + USES[use].replace("\n", "  # b\n\n"), 1).digest
    assert first.digest != named(USES[use], 2).digest


def test_a_name_ignores_what_a_ufunc_has_cached(monkeypatch):
    first = named(USES["partial"], 1).digest
    monkeypatch.setitem(vars(np.multiply), "cached", 1)
    assert named(USES["partial"], 1).digest == first


@pytest.mark.slow
def test_and_is_the_same_in_another_process():
    script = f"import runpy\nt = runpy.run_path({__file__!r})\n"
    script += "print(*(t['named'](use, 1).digest for use in t['USES'].values()))"
    script = f"import sys; sys.path[:] = {sys.path}\n{script}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == [named(use, 1).digest for use in USES.values()], done.stderr


def regression(beta, x, y):
    return -0.5 * np.sum((y - beta * x) ** 2)


def model(**keys):
    return {"log_density": regression, "parameters": {"beta": {}}} | keys


def first_setup(**keys):
    return load_experiment(SHORT | keys).grid.setups[0]


def test_arrays_give_what_their_files_do(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 4, 3], "y": [0.5, 1.5, 1, 2], "who": list("abcd")})
    frame.to_csv(file := tmp_path / "d.csv", index=False)
    columns = {"x": np.array([1.0, 2, 4, 3]), "y": list(frame.y), "unused": "text"}
    targets = [model(data=data) for data in (file, frame, columns)]
    targets.append(model(x=columns["x"], y=frame.y))
    assert len({first_setup(target=target).key for target in targets}) == 1
    lasso = {"name": "lasso", "y": "y", "A": ["x"], "noise": 1}
    assert len({first_setup(target=lasso | {"data": data}).key for data in (file, frame)}) == 1
    starts = np.array([1, 2]), pd.Series([1.0, 2.0]), [1, 2]
    assert len({first_setup(target="gaussian", dimension=2, start=at).key for at in starts}) == 1


def test_a_reference_may_be_arrays():
    draws = np.random.default_rng(0).normal([1, 5], [1, 2], (400, 2))
    frame = pd.DataFrame(draws, columns=["x[0]", "x[1]"])
    table = pd.DataFrame({"mean": frame.mean(), "sd": frame.std(ddof=0)})
    columns = {"name": list(frame), "mean": draws.mean(axis=0), "sd": draws.std(axis=0)}
    for given_as in draws, {"x": draws}, {"x": draws.reshape(2, -1, 2)}, frame, table, columns:
        keys = SHORT | {"target": "gaussian", "dimension": 2, "reference": given_as}
        truth = load_experiment(keys).grid.references[0]
        assert np.allclose([truth.mean, truth.sd], [draws.mean(axis=0), draws.std(axis=0)])


@given(st.integers(0, 1999))
def test_an_unnamed_dict_never_takes_the_folder_of_another(place):
    x, y = np.ones(2000), np.ones(2000)

    def name():
        return load_experiment(SHORT | {"target": model(data={"x": x, "y": y})}).name

    before = name()
    assert name() == before
    y[place] = np.nextafter(1, 2)
    assert name() != before


def normal(x):
    return -0.5 * x @ x


def test_swept_arrays_that_print_alike_stay_apart():
    arrays = [np.zeros(2000), np.eye(2000)[1000]]
    grid = load_experiment(SHORT | {"target": model(x=np.ones(2000), y=arrays)}).grid
    assert len({setup.key for setup in grid.setups}) == 2


def walk(x, h, target, rng):
    return x + h * rng.standard_normal(len(x)), 0.0


def test_functions_stand_in_lists_under_their_own_names():
    stay = {"name": lambda x, state, h, target, rng: (x, state)}
    keys = {"target": [normal, {"log_density": normal, "label": "other", "dimension": 3}]}
    grid = load_experiment(SHORT | keys | {"samplers": [walk, stay], "dimension": 2}).grid
    assert grid.axes["target"] == ["normal", "other"]
    assert grid.axes["sampler"] == ["walk", "transition"]


LOCK, ONES = threading.Lock(), np.ones(2)
ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"target": 3}, "expected a name, a .py file or a function"),
        ({"target": ONES}, "expected a name, a .py file or a function"),
        ({"target": {"log_densty": normal}}, "did you mean 'log_density'"),
        ({"target": {"grad_log_density": normal}}, "the function log_density"),
        ({"target": {"name": "gaussian", "monitor": normal}}, "cannot be added to 'gaussian'"),
        ({"target": {"name": normal, "log_density": normal}}, "leave out one"),
        ({"target": lambda x: stat(x), "samplers": "nuts"}, "fails: NameError: name 'stat'[^R]*$"),  # noqa: F821
        ({"samplers": lambda x, h, target, rng: x}, "return the proposal and its log ratio"),
        ({"target": "a\0.py"}, "no such file"),
        ({"target": "a" * 5000 + ".py"}, "no such file"),
        ({"h": ENDLESS}, "contains itself"),
        ({"target": lambda: 0.0}, r"must be a function that begins \(x\)"),
        ({"target": lambda x: LOCK and 0.0}, "cannot be sent to workers.*lock"),
        ({"target": {"name": lambda x, a: 0.0, "a": LOCK}}, "a: expected numbers or text"),
        ({"target": model(x=ONES, y=np.array(["a", "b"]))}, "`y` is text"),
        ({"target": model(x=ONES, y=np.ma.masked_equal([1, 2], 1))}, "y: it has masked"),
        ({"target": model(data={"x": ONES, "why": ONES})}, "y: this key is required"),
        ({"target": model(data={"x": ONES, "y": [[1], [1, 2]]})}, "y: .*rows of one length"),
        ({"target": model(data=pd.DataFrame({"x": ONES, "y": [1, None]}))}, "row 1, column 'y'"),
        ({"samplers": normal}, r"propose must be a function that begins \(x, h, target, rng\)"),
        ({"samplers": [walk, walk]}, "label 'walk' is repeated"),
        ({"reference": np.ones((50, 7))}, r"reference: .*shape \(50, 7\)"),
        ({"start": np.array([np.nan])}, "start: .*not a finite number"),
        ({"start": normal}, "start: expected a number"),
        ({"h": np.ones((2, 2))}, "h: expected a number"),
        ({"dimension": np.array(1.5)}, "dimension"),
        ({"name": "../up"}, "name: "),
        ({"drawz": 1}, "did you mean 'draws'"),
        ({3: 1}, "unknown key 3"),
    ],
)
def test_bad_input_is_refused_by_name_and_nothing_is_written(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        chainsweep.run(SHORT | {"target": normal, "dimension": 1} | keys, tmp_path / "results")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments", [(None,), ([SHORT],), (normal,), (SHORT, 3), (SHORT, "r", -1)]
)
def test_so_are_bad_arguments(arguments):
    with pytest.raises(InputError):
        chainsweep.run(*arguments)


@pytest.mark.parametrize("load", ["open_summary", "open_trace"])
@pytest.mark.parametrize("folder", [None, SHORT, "a\0"])
def test_and_what_is_no_folder(load, folder):
    with pytest.raises(InputError, match="expected a folder"):
        getattr(chainsweep, load)(folder)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"h": "search"}, "h: `search` takes a sweep"),
        ({"extend": 2}, "extend: "),
        ({"target": ["gaussian", "funnel"], "samplers": "pcn"}, "target: `sample` takes single"),
        ({"seeds": 10**6, "draws": 10**7}, "memory"),
    ],
)
def test_sample_refuses_what_only_a_sweep_can_do(keys, cause, monkeypatch):
    monkeypatch.delattr("chainsweep.one_chain.new_chain")  # so that a miss fills no memory
    with pytest.raises(InputError, match=cause):
        chainsweep.sample(SHORT | {"target": "gaussian", "dimension": 2} | keys)


def test_several_seeds_are_the_chains_of_single_ones():
    keys = {"target": normal, "dimension": 2, "sampler": "rwm", "h": 1, "draws": 50}
    both, last = chainsweep.sample(keys, seeds=[3, 7]), chainsweep.sample(**keys, seed=7)
    assert both["posterior/x"].sel(chain=[7]).equals(last["posterior/x"])
    assert both.attrs["acceptance"][1] == last.attrs["acceptance"]
    assert not np.array_equal(*both["posterior/x"])


SCRIPT = """
import json, sys
import numpy as np
import chainsweep, helpers

helpers.SCALE = float(sys.argv[2])  # which a worker that imported the file would miss
centre = np.array([5.0, -5.0])

def lazy(share):
    return lambda x, h, target, rng: (x + share * h * rng.standard_normal(len(x)), 0.0)

if __name__ == "__main__":
    where = {"workers": int(sys.argv[1])} if sys.argv[1].isdigit() else {}
    if not where:
        from distributed import Client, LocalCluster
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
        where["cluster"] = Client(LocalCluster(n_workers=1, threads_per_worker=1, **options))
    study = {"target": lambda x: helpers.normal(x - centre), "samplers": lazy(0.9), "dimension": 2}
    summary = chainsweep.run(study | {"h": 2 * helpers.SCALE, "seeds": 1}, **where)
    found = [summary[name].values.ravel().tolist() for name in ("posterior_mean", "posterior_sd")]
    print(json.dumps(found))
"""


@pytest.mark.slow
def test_a_scripts_functions_reach_every_kind_of_worker_and_are_reused(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "helpers.py").write_text("SCALE = 9\ndef normal(x): return -x @ x / 2 / SCALE**2")
    for where, scale, to_do in ("1", 1, 1), ("0", 1, 0), ("client", 2, 1):
        command = [sys.executable, "script.py", where, str(scale)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert f"{to_do} runs to do" in done.stderr, done.stderr
        mean, sd = json.loads(done.stdout)
        # An ESS near 1,000 puts these bounds past six standard errors.
        assert mean == pytest.approx([5, -5], abs=0.2 * scale), done.stderr
        assert sd == pytest.approx([scale, scale], rel=0.15)
    assert len(run_files(tmp_path / "results")) == 2
    assert len(list(tmp_path.glob("results/study-*/report.html"))) == 2


def test_a_named_dict_leaves_a_files_folder_alone(tmp_path):
    keys = SHORT | {"target": "gaussian", "dimension": 2}
    write_owner(tmp_path / "results/trial", write_experiment(tmp_path, **keys))
    with pytest.raises(InputError, match=r"also the name of .*trial\.yaml"):
        chainsweep.run(keys | {"name": "trial"}, tmp_path / "results")
