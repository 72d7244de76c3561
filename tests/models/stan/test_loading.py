"""Programs and data as users write them, and what is said of those that Stan refuses."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from chainsweep.errors import ChainError, InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.models.stan import library

pytestmark = pytest.mark.usefixtures("untraced")

NORMAL = "parameters { real mu; } model { mu ~ normal(0, 1); }"
REGRESSION = """
    data {
      int<lower=1> N, K;
      matrix[N, K] X;
      array[N] int<lower=0, upper=1> y;
      real<lower=0> scale;
    }
    parameters { vector[K] beta; }
    model { beta ~ normal(0, scale); y ~ bernoulli_logit(X * beta); }
"""
DATA = {"N": 3, "K": 2, "X": [[1, 0.5], [1, -2], [1, 4]], "y": [1, 0, 0], "scale": 2.5}


def model_of(name, folder=".", **keys):
    grid = build_grid({"target": {"name": name, **keys}, "samplers": "nuts"}, Path(folder))
    return grid.setups[0].target.model


def as_json(folder):
    (folder / "d.json").write_text(json.dumps(DATA | {"unused": "text"}), "utf-8-sig")
    return {"data": "d.json"}


def as_zip(folder):
    with zipfile.ZipFile(folder / "d.json.zip", "w") as archive:
        archive.writestr("d.json", json.dumps(DATA))
        archive.writestr("__MACOSX/._d.json", "\0")
    return {"data": "d.json.zip"}


def as_tables(folder):
    (folder / "d.csv").write_bytes(
        b"\xef\xbb\xbfwho;y;scale\r\na;TRUE;2,5\r\nb;FALSE;2,5\r\nc;FALSE;2,5\r\n"
    )
    (folder / "x.csv").write_text("one,dose\n1,0.5\n1,-2\n1,4\n")
    return {"data": "d.csv", "X": "x.csv"}


def as_npz(folder):
    np.savez(folder / "d.npz", **DATA)
    return {"data": "d.npz"}


@pytest.mark.parametrize(
    "given",
    [
        as_json,
        as_zip,
        as_tables,
        as_npz,
        lambda _: DATA,
        lambda _: {"data": DATA | {"scale": 9}, "scale": "25e-1"},
        lambda _: {
            "data": pd.DataFrame({"y": [1.0, 0, 0]}),
            "X": np.array(DATA["X"]),
            "scale": 2.5,
        },
    ],
)
def test_data_in_any_form_give_the_density_that_is_written(program, tmp_path, given):
    model, beta = model_of(program(REGRESSION), **given(tmp_path)), np.array([0.3, -0.7])
    eta = DATA["X"] @ beta
    exact = -0.5 * beta @ beta / 2.5**2 + DATA["y"] @ eta - np.logaddexp(0, eta).sum()
    assert model.by_library().log_density(beta) == pytest.approx(exact, rel=1e-13)
    assert model.identity == model_of("m.stan", **DATA).identity


def test_axes_that_r_drops_are_restored(program):
    name = program(REGRESSION)
    assert model_of(name, data=DATA | {"K": 1, "X": [1, 2, 3]}).keys["X"].shape == (3, 1)
    assert model_of(name, data=DATA | {"N": 1, "X": [1, 2], "y": 1}).keys["X"].shape == (1, 2)
    name = program(REGRESSION.replace("<lower=1>", "").replace("y ~", "if (N) y ~"))
    assert model_of(name, data=DATA | {"N": 0, "X": [], "y": []}).keys["X"].shape == (0, 2)


def test_a_list_is_swept_unless_it_is_declared_with_a_size(program):
    target = {"name": program(REGRESSION), **DATA, "scale": [1, 2]}
    grid = build_grid({"target": target, "samplers": "nuts"}, Path())
    assert [setup.target.model.keys["scale"] for setup in grid.setups] == [1, 2]
    assert "y" not in grid.axes


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"scale": -1}, "line 5: scale is -1, but must be greater than or equal to 0"),
        ({"y": [1, 2, 0]}, "line 4: y is 2, but must be less than or equal to 1"),
        ({"y": [1, 0]}, r"line 4: mismatch in dimension .* declared=\(3\); dims found=\(2\)"),
        ({"y": [1, 0.5, 0]}, r"line 4: y: entry \[2\] is 0.5, which an `int` cannot hold"),
        ({"y": [1, np.nan, 0]}, r"line 4: y: entry \[2\] is nan"),
        ({"y": ["yes", "no", "no"]}, "line 4: y: Stan takes only numbers, got 'yes'"),
        ({"scale": None}, "line 5: scale: give this as a key .* It has N, K, X, y"),
        ({"K": None, "X": None}, "line 3: X: give this as a key"),
    ],
)
def test_data_that_break_a_declaration_are_refused_at_its_line(program, change, said):
    data = {name: value for name, value in (DATA | change).items() if value is not None}
    with pytest.raises(InputError, match=f"m.stan, {said}"):
        model_of(program(REGRESSION), data=data)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("parameters {\n real mu\n}", "Syntax error in 'm.stan', line 3.*Expected \";\""),
        ("/* a\nb */ model {\n 1 ~ nrmal(0, 1); }", "Semantic error in 'm.stan', line 3.*nrmal"),
        ("data { real y[2]; }", "old array syntax"),
        ("", "m.stan has no parameters"),
        ('transformed data { reject("odd ", 7); }' + NORMAL, "m.stan: odd 7"),
        ("//\n#include absent.stan", "m.stan, line 2: there is no file .*absent.stan"),
        ("#include m.stan", "m.stan includes itself"),
        ("parameters { complex z; }", "valid Stan, but stanli .* cannot run it: .*Complex"),
        ("parameters { row_stochastic_matrix[2, 2] p; }", "cannot run it: .*StochasticRow"),
        ("parameters { real a; } transformed parameters { jacobian += a; }", "run it: .*Jacobian"),
        ('parameters { real a; } model { if (a > 0) fatal_error("a"); }', "run it: .*FatalError"),
        ("data { array[0] int y; }" + NORMAL[:-1] + "y ~ poisson_log(mu); }", "cannot run it"),
        ("data { tuple(real, int) pair; }" + NORMAL, "pair: stanli takes no tuples"),
    ],
)
def test_a_program_that_cannot_run_is_refused(program, code, said):
    with pytest.raises(InputError, match=re.compile(said, re.DOTALL)):
        model_of(program(code))


def test_a_key_that_is_not_declared_is_refused(program):
    with pytest.raises(InputError, match=r"unknown key 'sclae'.*scale"):
        model_of(program(REGRESSION), data=DATA, sclae=1)


def test_a_fault_in_an_included_file_is_placed_there(program):
    program("\n\nreal<lower=0> s;", "parts/data.stan")
    program("real f() {\n return 1 }", "parts/broken.stan")
    with pytest.raises(InputError, match=r"data.stan, line 1: s is -1"):
        model_of(program("data {\n#include parts/data.stan\n}" + NORMAL), s=-1)
    with pytest.raises(InputError, match=r"broken.stan', line 2"):
        model_of(program("functions {\n#include parts/broken.stan\n}" + NORMAL))


def test_identity_is_the_code_its_included_files_and_its_data(program, tmp_path):
    def identity(inner="real g() { return 1; }", centre=0, end=""):
        program(inner, "a/parts/inner.stan")
        program('#include "inner.stan"\nreal f() { return g(); }', "a/parts/outer.stan")
        code = "functions {\n#include parts/outer.stan\n} data { real c; } parameters { real mu; }"
        name = program(code + "model { mu ~ normal(c, f()); }" + end, "a/m.stan")
        return model_of(name, c=centre).identity

    (tmp_path / "a").mkdir()
    first = identity()
    shutil.copytree("a", "b")
    assert model_of("m.stan", "b", c=0).identity == first
    assert identity("real g() {\r\n  return 1;  // é #include none\r\n}") == first
    changed = identity("real g() { return 2; }"), identity(centre=1e-9)
    assert len({first, *changed, identity(end="generated quantities { real a = mu; }")}) == 4


def test_a_start_with_no_density_is_explained_in_stans_words(fit):
    with pytest.raises(ChainError, match=r"not finite at the start \[no good"):
        fit('parameters { real mu; } model { reject("no good"); }')


def test_without_the_extra_the_error_gives_the_command(program, monkeypatch):
    monkeypatch.setattr(library, "find_spec", lambda name: name != "stanli")
    library.stanli.cache_clear()
    for target in program(NORMAL), {"name": "posteriordb", "folder": "."}:
        with pytest.raises(InputError, match=r'-m pip install "chainsweep\[stan\]"'):
            build_grid({"target": target, "samplers": "nuts"}, Path())


@pytest.mark.slow
def test_other_targets_import_nothing_of_stans():
    code = (
        "import sys, chainsweep.api, chainsweep.report.build, chainsweep.pipeline.export.archive;"
        "chainsweep.sample(target='gaussian', sampler='rwm', dimension=2, h=1, draws=9);"
        f"sys.exit(any(name in sys.modules for name in {library.PACKAGES}))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
