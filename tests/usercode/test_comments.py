"""Comments and layout are no part of a run's name, and a message quotes the code that it blames."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_experiment

from chainsweep.experiment.load import load_experiment
from chainsweep.store.results import Results
from chainsweep.sweep.plan import Plan
from chainsweep.usercode.hashing.values import state_of
from chainsweep.usercode.inspection.syntax import meaning, quoted

MODEL = """import numpy as np
from helper import square
CENTRE = np.loadtxt("centre.txt")
def log_density(x):
    if x[0] > 50: pass
    return -0.5 * square(x - CENTRE, 'sum')
"""
HELPER = "def square(x, how):\n    return (x * x).sum() if how == 'sum' else 0.0\n"
WALK = "def propose(x, h, target, rng):\n    return x + h * rng.standard_normal(len(x)), 0.0\n"
FILES = {"model.py": MODEL, "helper.py": HELPER, "walk.py": WALK, "centre.txt": "1\n2\n"}
SHORT = {"dimension": 2, "h": 1, "seeds": 1, "burn_in": 0, "draws": 200, "start": 1}
RESPELLINGS = {
    "comments": lambda text: "# é\n\n" + text.replace("\n", "  # why\n\n"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "docstrings": lambda text: '"""A."""\n' + text.replace("):\n", '):\n    """B."""\n'),
    "formatter": lambda text: ast.unparse(ast.parse(text)).replace("'", '"').replace("(x", "(\nx"),
}


@pytest.fixture
def study(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return write_experiment(tmp_path, target="model.py", samplers="rwm", **SHORT)


def plan(file):
    return Plan(load_experiment(file), Results(file.parent / "results")).refresh()


def names(file):
    """Of its runs, and of its compiled code."""
    setup = (made := plan(file)).experiment.grid.setups[0]
    users = setup.target.user, setup.sampler.user
    return list(made.stamps), [
        (user.code.files_hash, state_of(user.members.values())) for user in users
    ]


@pytest.mark.parametrize("respell", RESPELLINGS)
def test_another_spelling_keeps_the_names_of_runs_and_of_compiled_code(study, respell):
    write_experiment(study.parent, target="model.py", samplers="walk.py", **SHORT)
    before = names(study)
    for name, text in FILES.items():
        text = RESPELLINGS[respell if name.endswith(".py") else "windows"](text)
        (study.parent / name).write_bytes(text.removeprefix("\ufeff" * (name[-1] == "t")).encode())
    assert names(study) == before


PIECES = ["a", "'a'", "b'a'", "1", "1.0", "True", "None", "(a,)", "[a]", "a[1:]", "a[:1]", "'# a'"]
PIECES += ["{**a}", "{None: a}", "f(a=1)", "f(a, 1)", "f'{a!r}'", "f'{a}'", "a-(a-1)", "a-a-1"]
LINES = st.builds("{}y = {}\n".format, st.sampled_from(["", "if a: "]), st.sampled_from(PIECES))


@given(st.lists(st.lists(LINES, max_size=2).map("".join), min_size=30, max_size=30))
def test_sources_mean_the_same_only_if_python_reads_them_alike(sources):
    trees = {ast.dump(ast.parse(source)) for source in sources}
    assert len({meaning(source.encode()) for source in sources}) == len(trees)


def test_a_message_quotes_its_statement_or_else_the_outermost_expression(tmp_path):
    (file := tmp_path / "m.py").write_text("def f(x):\n    if g(x) > 1:\n        return g(x)\n")
    assert quoted("NaN (m.py, line 3)", [file]) == "NaN, in `return g(x)` (m.py, line 3)"
    assert quoted("NaN (m.py, line 2)", [file]) == "NaN, in `g(x) > 1` (m.py, line 2)"
    assert quoted("NaN (other.py, line 2)", [file]) == "NaN (other.py, line 2)"


def test_indentation_counts():
    assert meaning(b"if a:\n b()\n c()") != meaning(b"if a:\n b()\nc()")
