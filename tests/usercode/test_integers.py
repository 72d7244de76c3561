"""Integers that overflow or round are refused with their line, and sound ones are left alone."""

import textwrap

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from users_file import python_log_density

import chainsweep
from chainsweep.errors import ChainsweepError, InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.usercode.calling.faults import MisuseError
from chainsweep.usercode.diagnosis.integers import checking_integers

HEAD = """\
import math
import numpy as np
import pandas as pd
from scipy.integrate import quad
people = np.array([3_000_000, 8_000_000, 5_000_000])
small = np.array([100, 20, 3], np.int8)
frame = pd.DataFrame({"people": people, "rank": np.uint8([0, 1, 2])})
def log_density(x, day):
"""
FIRST_LINE = HEAD.count("\n") + 1


def target_of(folder, source, **keys):
    (folder / "m.py").write_text(source)
    (folder / "d.csv").write_text("day\n3\n1\n4000000\n")
    target = {"name": "m.py", **keys}
    grid = build_grid({"target": target, "samplers": "rwm", "h": 1, "dimension": 2}, folder)
    return grid.setups[0].target


def with_body(folder, body):
    return target_of(folder, f"{HEAD}    {body}\n    return -x @ x\n", data="d.csv")


@pytest.mark.parametrize(
    "body",
    [
        "day**3",
        "people * people * people / 2",
        "np.asarray(day) ** 3",
        "np.power(np.array(people), 3)",
        "[day[i] ** 3 for i in range(3)]",
        "10 ** day.max()",
        "small + small",
        "np.square(small)",
        "np.prod(people)",
        "people.cumprod()",
        "math.prod(people)",
        "np.prod(range(1, 30))",
        "small @ small",
        "small.dot(small)",
        "np.einsum('i,i', small, small)",
        "np.multiply.outer(small, small)",
        "np.polyval([1, 0, 0, 0], day)",
        "frame['people'] ** 3",
        "frame.people.prod()",
        "frame['rank'] - 1",
        "-frame['rank'].to_numpy()",
        "small * 1000",
        "n = day.copy(); n **= 3",
        "n = day.copy(); n[2] **= 3",
        "n = day.copy(); np.power(n, 3, out=n)",
        "quad(lambda t: t * day[2] ** 3, 0, 1)",
    ],
)
def test_an_overflow_is_refused(tmp_path, body):
    with pytest.raises(InputError, match=rf"overflows \(m.py, line {FIRST_LINE}\)"):
        with_body(tmp_path, body)


@pytest.mark.parametrize(
    "body",
    [
        "fit = np.zeros_like(day); fit[day > 1] = np.exp(x[0])",
        "fit = day.copy(); fit[0] = x[0]",
        "fit = np.full(3, 0); fit[:2] = x",
        "fit = np.full(3, 0); fit[1] += x[0]",
        "fit = np.full(3, 0); fit[1:] += x",
        "fit = 0 * day; fit += x[0]",
        "fit = day.copy(); fit[0] /= 2",
        "fit = day.copy(); fit[0], fit[1] = x",
        "fit = np.zeros_like(day > 1); fit[0] = x[0]",
        "fit = day.copy(); fit.fill(x[0])",
        "fit = day.copy(); np.add.at(fit, [0], x[0])",
        "fit = small.copy(); fit[:] = people",
        "np.full_like(day, x[0])",
        "np.insert(day, 0, x[0])",
        "np.piecewise(day, [day > 1], [lambda t: t * x[0], 0])",
        "np.vectorize(lambda t: 0 if t == 3 else x[0])(day)",
    ],
)
def test_an_assignment_that_rounds_is_refused(tmp_path, body):
    with pytest.raises(InputError, match=rf"\(m.py, line {FIRST_LINE}\), and would be rounded"):
        with_body(tmp_path, body)


def test_a_logarithm_in_half_precision_is_refused(tmp_path):
    with pytest.raises(InputError, match="only 3 digits"):
        with_body(tmp_path, "np.log(small)")


@pytest.mark.parametrize(
    "body",
    [
        "people[(10 * x).astype(int) % 3 - 1]",
        "day.astype(float) ** 3, day**3.0, int(day[2]) ** 9, 2**100",
        "at = np.zeros_like(day); at[0] = np.floor(9 * x[0]); at[1] = int(x[1]); at[2] += 1",
        "fit = np.zeros_like(day, dtype=float); fit[:2] = x; fit += day",
        "ids = 10**17 + day; ids - ids[0], np.diff(ids), ids // 7",
        "small.sum(), np.cumsum(small), sum(at for at in frame['rank'].to_numpy() * 60)",
        "np.uint64(2**63) * np.uint64(6364136223846793005) + np.uint64(1)",
        "seen = day > 1; seen[0] = x[0] > 0; seen + seen",
        "rows = [1]; rows += list(day); rows.insert(0, 0.5); {}[1:] if 0 else 0",
    ],
)
def test_sound_use_of_integers_is_allowed(tmp_path, body):
    assert python_log_density(with_body(tmp_path, body), np.ones(2)) == -2


VOLUME = "np.array([3_000_000]) ** 3"
PLACES = {
    "top level": f"scale = {VOLUME}",
    "helper at load": f"def f(): return {VOLUME}\nscale = f()",
    "constructor": f"class C:\n def __init__(self): self.v = {VOLUME}\nmodel = C()",
    "monitor": f"def monitor(x): return {VOLUME}",
    "two lambdas": f"criterion, monitor = lambda x: 0.0, lambda x: {VOLUME}",
    "start": f"def start(dimension, rng): return np.zeros(2) + {VOLUME}",
    "cache": f"import functools\n@functools.cache\ndef f(): return {VOLUME}\n"
    "def criterion(x): return f()[0]",
    "except": f"def monitor(x):\n try: return {VOLUME}\n except Exception: return 0",
    "numba": "import numba\n@numba.njit\ndef f(n): return np.int64(n) ** 3\n"
    "def monitor(x): return f(3_000_000)",
}


@pytest.mark.parametrize("source", PLACES.values(), ids=PLACES)
def test_all_of_a_file_is_checked(tmp_path, source):
    line = next(at for at, text in enumerate(source.split("\n"), 3) if "** 3" in text)
    with pytest.raises(InputError, match=rf"overflows \(m.py, line {line}\)"):
        target_of(tmp_path, f"import numpy as np\ndef log_density(x): return -x @ x\n{source}\n")


def test_a_function_is_checked_and_then_left_as_it_was():
    def log_density(rate, visits):
        return -rate * np.sum(visits * visits)

    code = log_density.__code__
    target = {"log_density": log_density, "parameters": {"rate": {"lower": 0}}}
    frame = pd.DataFrame({"visits": np.int16([20, 300])})
    with pytest.raises(InputError, match=rf"line {code.co_firstlineno + 1}\): int16 gives 24464"):
        build_grid({"target": target | {"data": frame}, "samplers": "nuts"}, None)
    assert log_density.__code__ is code


def test_a_file_means_the_same_while_it_is_checked(tmp_path):
    source = """
        from __future__ import annotations
        import collections, dataclasses, itertools, numba, numpy as np
        Pair = collections.namedtuple("Pair", "a b")
        @dataclasses.dataclass
        class Base:
            total: int | None = 1
            def add(self, n): self.total += n; return self
        class Child(Base):
            def add(self, n): return super().add(-n)
        def twice(n, *, by=2): return n * by
        def plain(n): return n + 1
        def closure(n): return lambda x: -n * x @ x
        turns, counts = itertools.count(), np.zeros(3, int)
        counts[next(turns)] += twice(1) + plain(0) + numba.njit(plain)(0)
        match Child().add(3).total:
            case -2: log_density = closure(counts[0] + next(turns) + len(Pair.__module__) * 0)
    """
    target = target_of(tmp_path, textwrap.dedent(source))
    assert python_log_density(target, np.ones(2)) == -10
    assert "operate" not in target.user.members["log_density"].__code__.co_names


def arithmetic(a, b):
    return a * b - a


@given(st.sampled_from([np.int8, np.uint8, np.int32, np.int64]), st.data())
def test_exactly_what_pythons_integers_show_to_wrap_is_refused(kind, data):
    limits = np.iinfo(kind)
    a, b = (data.draw(st.integers(limits.min, limits.max)) for _ in range(2))
    fits = all(limits.min <= value <= limits.max for value in (a * b, a * b - a))
    try:
        with checking_integers([arithmetic]):
            arithmetic(np.array([a], kind), np.array([b], kind))
    except MisuseError:
        assert not fits
    else:
        assert fits


SAMPLERS = {
    "propose": "def propose(x, h, target, rng): return x + h * rng.normal() + 0 * SIZE**3, 0.0",
    "init": "def init(x, h, target, rng): return (SIZE**3,)\n"
    "def transition(x, state, h, target, rng): return x, state",
    "sample": "def sample(x, burn_in, draws, target, rng):"
    " return rng.normal(size=(draws, 2)) + 0 * SIZE**3",
}


@pytest.mark.slow
@pytest.mark.parametrize("source", SAMPLERS.values(), ids=SAMPLERS)
def test_a_sampler_is_checked(tmp_path, source):
    (tmp_path / "s.py").write_text(f"import numpy as np\nSIZE = np.array([3_000_000])\n{source}\n")
    experiment = {"target": "gaussian", "dimension": 2, "samplers": str(tmp_path / "s.py")}
    assert "overflows (s.py, line 3)" in failure_of(experiment | {"h": 1}, tmp_path)


@pytest.mark.slow
def test_a_branch_that_only_the_chains_take_is_checked(tmp_path):
    (tmp_path / "m.py").write_text("""\
import numpy as np
def log_density(x):
    fit = np.array([0])
    if x[0] > 20:
        fit[0] = x[0]
    return -((x[0] - 30) ** 2) - (fit[0] - 30) ** 2 / 1e4
""")
    experiment = {"target": str(tmp_path / "m.py"), "dimension": 1, "samplers": "rwm", "h": 1}
    assert "(m.py, line 5), and would be rounded" in failure_of(
        experiment | {"start": 30}, tmp_path
    )


def failure_of(experiment, folder):
    short = {"seeds": 1, "burn_in": 10, "draws": 50}
    try:
        summary = chainsweep.run(experiment | short, results=folder / "out", workers=0)
    except ChainsweepError as error:
        return str(error)
    return str(summary["error"].values)
