"""The hash of untraced code follows all that the code reaches or reads, and nothing else."""

import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate, spatial

from chainsweep.errors import ChainError
from chainsweep.usercode.hashing.values import state_of
from chainsweep.usercode.loading import loader
from chainsweep.usercode.loading.code import UserCode
from chainsweep.usercode.loading.members import Contract, Members

CONTRACT = Contract({"log_density": ("x",), "start": ()}, ())
HEAD = """
import collections, ctypes, dataclasses, enum, functools, json, logging, os, sqlite3, sys
import threading, types
from pathlib import Path
import numba, numpy as np, pandas as pd
from scipy import interpolate, sparse, stats
HERE = Path(__file__).parent
V = float(os.environ["LIMIT"])
def query():
    connection = sqlite3.connect(HERE / "limit.db")
    value = connection.execute("select value from t").fetchone()[0]
    connection.close()
    return value
"""
# What a file sets up, and an expression that gives the limit inside a function.
HASHED = [
    ("", "V"),
    ("df = pd.DataFrame({'a': [1]}); df.attrs['v'] = V", "df.attrs['v']"),
    ("df = pd.DataFrame({'a': [1]}); df.v = V", "df.v"),
    ("df = pd.DataFrame({'a': [1]}, index=[V])", "df.index[0]"),
    ("df = pd.DataFrame({V: [1]})", "df.columns[0]"),
    ("s = pd.Series([V]).astype('category')", "s.cat.categories[0]"),
    ("c = types.SimpleNamespace(v=V)", "getattr(c, 'v')"),
    ("c = types.ModuleType('c'); c.v = V", "getattr(c, 'v')"),
    ("c = types.MappingProxyType({'v': V})", "c['v']"),
    ("c = collections.deque([V])", "c[0]"),
    ("c = {'a', 'b', V}", "max(at for at in c if at not in ('a', 'b'))"),
    ("c = ctypes.c_double(V)", "c.value"),
    ("c = np.array([{'v': V}])", "c[0]['v']"),
    ("c = np.ma.array([0.0], mask=True, fill_value=V)", "c.filled()[0]"),
    ("c = sparse.csr_array([[V]])", "c[0, 0]"),
    ("c = stats.norm(V)", "c.mean()"),
    ("c = interpolate.CubicSpline([0, 1], [V, V])", "c(0)"),
    ("c = interpolate.UnivariateSpline(range(9), [V] * 9)", "c(0)"),
    ("c = interpolate.NearestNDInterpolator([[0, V], [1, 0]], [0, 1])", "c(0, 1)"),
    ("class C:\n __slots__ = ('v',)\nc = C(); c.v = V", "c.v"),
    ("class C:\n def __getstate__(self): return {}\nc = C(); c.v = V", "c.v"),
    ("class B:\n v = V\nclass C(B): pass", "C().v"),
    ("class C(enum.Enum):\n v = V", "C.v.value"),
    ("@dataclasses.dataclass\nclass C:\n v: float = V", "C().v"),
    ("C = collections.namedtuple('C', 'v', defaults=[V])", "C().v"),
    ("f = (lambda v: lambda: v)(V)", "f()"),
    ("f = [lambda: 3.2, lambda: 3.6][V > 3.4]", "f()"),
    ("def f(*, v=V): return v", "f()"),
    ("def f(): return f.v\nf.v = V", "f()"),
    ("f = functools.partial(max, V)", "f(0)"),
    ("f = functools.cache(lambda: V)", "f()"),
    ("f = functools.singledispatch(lambda a: 0); f.register(int, lambda a: V)", "f(0)"),
    ("class C:\n f = functools.singledispatchmethod(lambda self, a: V)", "C().f(0)"),
    ("D = str(HERE)\nclass C:\n v = functools.cached_property(lambda self: D and V)", "C().v"),
    ("c = interpolate.BarycentricInterpolator(np.cos(range(20)), [V] * 20)", "c(0)"),
    ("f = np.vectorize(lambda a: V)", "f(0)"),
    ("f = numba.njit(lambda: V)", "f.py_func()"),
    ("from scipy.linalg import blas; f = [blas.dnrm2, blas.dasum][V > 3.4]", "f"),
    ("json.limit = V", "json.limit"),
    ("lock, log = threading.Lock(), logging.getLogger(__name__)", "lock and log and V"),
    ("c = query()", "c"),
    ("c = np.loadtxt('limit.txt')", "c"),
    ("import xarray; c = xarray.Dataset({'v': V})", "c.v"),
    ("import argparse; c = argparse.Namespace(lazy=HERE / 'limit.txt')", "c"),
    ("", "query()"),
    ("", "float(os.environ['LIMIT'])"),
    ("", "float(os.environ.get('LIMIT', 1))"),
    ("from os import getenv", "float(getenv('LIMIT'))"),
    ("", "np.loadtxt('limit.txt') if x > 1e6 else 0"),
    ("", "float((HERE / 'limit.txt').read_text())"),
    ("", "float(open({'x': 'limit.txt'}.get('x')).read()) + len('a')"),
    ("NAME = str(HERE / 'limit.txt')", "float(open(NAME).read())"),
    ("", "[np.loadtxt(name) for name in pd.read_csv('index.csv').file]"),
    ("import configparser", "configparser.ConfigParser().read(os.path.join(HERE, 'limit.txt'))"),
    ("from ruamel.yaml import YAML; p = Path('limit.txt')", "YAML().load(p)"),
    ("", "os.path.exists('high.flag')"),
    ("", "(HERE / 'high.flag').exists()"),
    ("df = pd.DataFrame({'a': [1]})", "df.query('a < @V')"),
    ("df, formula = pd.DataFrame({'a': [1]}), 'a * @V'", "df.eval(formula)"),
    ("c = np.load('limit.npy', mmap_mode='r')", "c[0]"),
]
UNHASHABLE = [
    ("", "eval('V')"),
    ("", "float(os.path.expandvars('$LIMIT'))"),
    ("", "float(os.environ['LIM' + str(x)])"),
    ("env = dict, os.environ", "float(env[1]['LIMIT'])"),
    ("", "sys.modules[__name__].V"),
    ("", "query.__globals__['V']"),
    ("", "np.loadtxt(f'{x}.txt')"),
    ("", "np.loadtxt('limit.txt') + np.loadtxt('%s.txt' % x)"),
    ("", "np.savetxt('limit.txt', x) or np.loadtxt('limit.txt')"),
    ("import subprocess", "float(subprocess.getoutput('cat limit.txt'))"),
    ("c = sqlite3.connect(':memory:'); __import__('atexit').register(c.close)", "c"),
    ("import argparse; c = argparse.Namespace(store=str(HERE))", "c"),
    ("c = threading.local(); c.v = V", "c.v"),
    ("f = np.frompyfunc(lambda a: V, 1, 1)", "f(0)"),
]


class Study:
    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch
        folder.mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setattr("json.limit", 0, raising=False)
        self.set(3.2)

    def set(self, value):
        self.monkeypatch.setenv("LIMIT", repr(value))
        (self.folder / "limit.txt").write_text(repr(value))
        (self.folder / "index.csv").write_text("site,file\nnorth,limit.txt\n")
        np.save(self.folder / "limit.npy", [value])
        (self.folder / "high.flag").unlink(missing_ok=True)
        if value > 3.4:
            (self.folder / "high.flag").touch()
        (self.folder / "limit.db").unlink(missing_ok=True)
        with closing(sqlite3.connect(self.folder / "limit.db")) as database, database:
            database.execute("pragma synchronous = off")
            database.execute("create table t as select ? as value", [value])

    def code(self, setup, expression, as_file=True, **keys):
        source = f"{HEAD}{setup}\ndef log_density(x): return {expression}\n"
        (path := self.folder / "mine.py").write_text(source)
        if as_file:
            return UserCode.load(path, CONTRACT, keys)
        exec(source, scope := {"__name__": "__main__", "__file__": str(path)})
        return UserCode.load(Members({"log_density": scope["log_density"]}, "f"), CONTRACT, keys)


@pytest.fixture
def study(tmp_path, monkeypatch):
    return Study(tmp_path / "study", monkeypatch)


@pytest.mark.parametrize("source", HASHED, ids=[" ".join(each) for each in HASHED])
def test_a_value_enters_the_hash_however_it_is_reached(study, source):
    hashes = []
    for limit in 3.2, 3.6, 3.2:
        study.set(limit)
        user = study.code(*source)
        assert not user.why_rerun()
        hashes.append(user.hash_of(["log_density"]))
    assert hashes[0] == hashes[2] != hashes[1]


@pytest.mark.parametrize("source", UNHASHABLE, ids=[" ".join(each) for each in UNHASHABLE])
def test_code_that_may_read_anything_is_never_reused(study, source):
    first, second = study.code(*source), study.code(*source)
    assert first.digest != second.digest
    assert "are made again each time" in first.why_rerun()
    assert pickle.loads(pickle.dumps(first)).digest == first.digest


def test_globals_are_hashed_in_a_file_and_in_doubt_elsewhere(study):
    first = study.code("", "globals()['V']").digest
    assert study.code("", "globals()['V']").digest == first
    study.set(3.6)
    assert study.code("", "globals()['V']").digest != first
    assert "globals" in study.code("", "globals()['V']", as_file=False).why_rerun()


def test_a_file_that_a_key_names_is_hashed_but_a_log_is_not(study):
    reading, logging = ("", "np.loadtxt(x)"), ("", "open('limit.txt', 'a', newline='')")
    before = study.code(*reading, table="limit.txt").digest, study.code(*logging).digest
    study.set(3.6)
    assert not study.code(*reading, table="limit.txt").why_rerun()
    assert study.code(*reading, table="limit.txt").digest != before[0]
    assert study.code(*logging).digest == before[1]
    assert not study.code("", "(HERE / 'limit.txt').open(mode='w')").files_read


def test_a_file_that_a_large_index_names_is_hashed(study):
    (study.folder / "large.csv").write_text("1.5,2.5\n" * 300_000 + "north,limit.txt\n")
    source = "", "np.loadtxt(pd.read_csv('large.csv').iloc[-1, 1])"
    assert {file.name for file in study.code(*source).files_read} == {"large.csv", "limit.txt"}


def test_a_compiled_library_counts_by_its_file_and_by_all_that_may_have_set_its_state(study):
    library = Path(shutil.copy(np.random._pcg64.__file__, study.folder / "mine.so"))
    source = "lib = ctypes.CDLL('./mine.so')", "lib.density(x)"
    hashes = [study.code(*source).hash_of(["log_density"]) for _ in range(2)]
    study.set(3.6)
    hashes.append(study.code(*source).hash_of(["log_density"]))
    with library.open("ab") as file:
        file.write(b"rebuilt")
    hashes.append(study.code(*source).hash_of(["log_density"]))
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3
    assert "mine.so, whose state is hidden" in study.code(*source, as_file=False).why_rerun()


def test_chosen_members_are_not_renamed_by_an_edit_elsewhere(study):
    start = "def start(): return {}"
    first, second = (study.code(start.format("V"), density) for density in ("1", "eval('2')"))
    assert first.hash_of(["start"]) == second.hash_of(["start", "draw"]) != ""
    assert first.digest != second.digest
    assert study.code(start.format("-V"), "1").hash_of(["start"]) != first.hash_of(["start"])


@pytest.mark.slow
def test_the_hash_is_the_same_in_another_folder_and_process(study):
    setups = [f"{setup}\nuses.append({each})" for setup, each in _renamed(HASHED)]
    here = study.code("\n".join(["uses = []", *setups]), "uses").digest
    moved = shutil.copytree(study.folder, study.folder.with_name("moved"))
    script = (
        "import pathlib; from chainsweep.usercode.loading.code import Contract, UserCode;"
        f"print(UserCode.load(pathlib.Path('mine.py'), {CONTRACT}, {{}}).digest)"
    )
    other = os.environ | {"PYTHONHASHSEED": "7"}
    there = subprocess.check_output([sys.executable, "-c", script], cwd=moved, env=other, text=True)
    assert there.strip() == here


def _renamed(sources):
    """Each expression as a function that holds the names as they then are."""
    for setup, expression in sources:
        held = "[globals().get(name) for name in ('c', 'C', 'f', 'df', 's')]"
        yield f"x = 0\n{setup}", f"(lambda x: {expression}, {held})" if setup else "query"


def on_worker(user):
    sent = pickle.dumps(user)
    loader._latest.clear()
    return pickle.loads(sent)


@pytest.mark.parametrize("other", [3.2 + 1e-15, 4.0])
def test_a_worker_that_loads_other_values_takes_the_drivers(study, other):
    user = on_worker(study.code("class C:\n v = np.array([V])\nc = C(), V", "c[0].v[0] + c[1]"))
    study.set(other)
    user.insist_unchanged()
    assert user.members["log_density"](0) == 6.4


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (("lock = threading.Lock()", "lock and V"), "holds other values here"),
        (("", "float(os.environ['LIMIT'])"), "reads LIMIT, which changed"),
        (("", "query()"), r"reads limit\.db, which changed"),
    ],
)
def test_a_worker_refuses_inputs_that_it_cannot_take_from_the_driver(study, source, cause):
    on_worker(user := study.code(*source)).insist_unchanged()
    user = on_worker(user)
    study.set(3.6)
    with pytest.raises(ChainError, match=cause):
        user.insist_unchanged()


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner)
)


@given(VALUES, VALUES)
def test_values_hash_alike_only_if_they_are_alike(first, second):
    assert state_of([first]) == state_of([pickle.loads(pickle.dumps(first))])
    assert (state_of([first]) == state_of([second])) == (repr(first) == repr(second))


def test_one_bit_of_an_array_counts_but_not_its_order_in_memory():
    data = np.arange(12.0).reshape(3, 4)
    assert state_of([data]) == state_of([np.asfortranarray(data)])
    for other in np.nextafter(data, 99), data.reshape(4, 3), data.astype(int):
        assert state_of([data]) != state_of([other])


@pytest.mark.parametrize(
    "make",
    [
        lambda x, y: interpolate.UnivariateSpline(x, y, s=1e-4),
        lambda x, y: interpolate.InterpolatedUnivariateSpline(x, y).derivative(),
        lambda x, y: interpolate.RBFInterpolator(np.c_[x, y], x, neighbors=9),
        lambda x, y: spatial.cKDTree(np.c_[x, y]),
    ],
)
def test_an_interpolator_counts_by_its_data_and_not_by_its_scratch_memory(make):
    x, made = np.linspace(0, 1, 30), []
    for litter in range(4):
        _ = [np.full(size, litter + 0.5) for size in range(300) for _ in range(8)]
        del _  # which leaves other numbers in the memory that is handed out next
        made.append(make(x, np.sin(3 * x)))
    assert len({state_of([each]) for each in made}) == 1
    assert state_of([make(x, np.sin(3.001 * x))]) != state_of(made[:1])
