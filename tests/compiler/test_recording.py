"""A recording's hash names what a function computes, and a recording can be sent anywhere."""

import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from chainsweep.compiler.program import compile_density
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library

Y = np.random.default_rng(0).normal(size=90)
X = np.random.default_rng(1).normal(size=(90, 60))
GROUPS = np.arange(90) % 7
POINT = np.linspace(0.2, 1.1, 10)
# Between them these make every kind of node, and every kind of `value` that a node can hold.
TERMS = [
    lambda x, y: np.sum(np.logaddexp(y * x[0], x[1])),
    lambda x, y: np.max(np.sin(y + x[GROUPS])),
    lambda x, y: np.sum(np.bincount(GROUPS, np.tanh(y * x[2])) ** 2),
    lambda x, y: np.tanh(X @ np.resize(x, 60)) @ y,
    lambda x, y: np.linalg.cholesky(np.outer(x, x) + np.eye(10))[-1] @ y[:10],
    lambda x, y: np.linalg.solve(np.outer(x, y[:10]) + 9 * np.eye(10), x).sum(),
    lambda x, y: np.cumsum(np.cos(x[3] * y)) @ y,
    lambda x, y: np.maximum(x[4], x[5] * y[0]) if x[6] > 0.5 else -np.inf,
]
TERM_LISTS = st.lists(st.sampled_from(TERMS), min_size=1, max_size=3, unique=True)
quick = settings(max_examples=15, deadline=None, derandomize=True)


def hash_of(function, size=10):
    return record(function, size, is_library).hash


def bits(recording):
    value = compile_density(recording).value_and_grad(POINT, out := np.empty(10))
    return np.append(out, value).tobytes()


@quick
@given(TERM_LISTS, st.integers(1, 5))
def test_what_reaches_no_result_is_left_out(terms, unused):
    def plain(x):
        return sum(term(x, Y) for term in terms)

    def cluttered(x):
        total = 0
        for term in terms:
            for k in range(unused):
                np.sum(np.arctan(x * (Y[:10] + k + 1)))
            total += term(x, Y)
        return total

    one, other = (record(function, 10, is_library) for function in (plain, cluttered))
    assert one == other
    assert one.graph == other.graph
    assert bits(one) == bits(pickle.loads(pickle.dumps(other)))
    assert compile_density(other).log_density(POINT) == pytest.approx(plain(POINT))


@quick
@given(st.sampled_from(TERMS))
def test_the_last_bit_of_one_datum_changes_the_hash(term):
    other = np.append(np.nextafter(Y[0], 9), Y[1:])
    assert hash_of(lambda x: term(x, Y)) != hash_of(lambda x: term(x, other))


@quick
@given(st.floats(), st.floats())
def test_a_threshold_in_the_tails_is_part_of_the_hash(one, other):
    hashes = {hash_of(lambda x, at=at: -np.inf if x[0] > at else x[1]) for at in (one, other)}
    assert len(hashes) == len({repr(one), repr(other)})


def guarded(x):
    if x[0] > 30:
        raise ValueError
    return x[1]


def caught(x):
    try:
        return math.log(x[0])
    except ValueError:
        return -np.inf


def test_programs_that_differ_in_anything_have_different_hashes():
    functions = [
        *(lambda x: x[0], lambda x: x[1], lambda x: x[:2], lambda x: x[1::-1], lambda x: x[1:3]),
        *(lambda x: 0.0, lambda x: -0.0, lambda x: [0.0, 0.0], lambda x: np.nan, lambda x: []),
        *(lambda x: x[0] - x[1], lambda x: x[1] - x[0], lambda x: x[0] < x[1]),
        *(lambda x: x[0] <= x[1], lambda x: x[GROUPS] @ Y, lambda x: x[GROUPS[::-1]] @ Y),
        *(lambda x: np.log(x[0]), lambda x: math.log(x[0]), caught),
        *(guarded, lambda x: np.nan if x[0] > 30 else x[1]),
    ]
    assert len({hash_of(function) for function in functions}) == len(functions)
    assert hash_of(functions[0], 1) != hash_of(functions[0], 2)


def test_the_caller_sees_where_python_must_be_asked():
    raising = record(guarded, 2, is_library)
    assert raising.may_raise
    assert f"line {guarded.__code__.co_firstlineno + 2}: it may raise" in str(raising.raised)
    assert record(lambda x: math.log(x[0]), 2, is_library).may_raise
    assert not record(caught, 2, is_library).may_raise
    assert not record(lambda x: stats.norm.logpdf(x[0], 0, x[1]), 2, is_library).may_raise


def test_recordings_of_the_same_data_hold_one_copy():
    design = np.random.default_rng(2).normal(size=(1000, 60))
    recordings = [
        record(lambda x, k=k: np.sum(np.tanh(design @ x)) * k, 60, is_library) for k in (2, 3, 5)
    ]
    assert len(set(recordings)) == 3
    assert len(pickle.dumps(recordings)) < 1.1 * design.nbytes


ELSEWHERE = """
import pickle, sys, warnings
import numba, numpy as np, scipy.stats
from chainsweep.usercode.inspection.libraries import is_library

def settings():
    return list(warnings.filters), dict(vars(numba.config)), np.geterr(), list(sys.meta_path)

before = settings()
from chainsweep.compiler.recording import record
source = "\\n" * 7 + open(sys.argv[1]).read().replace("from chainsweep.compiler.program", "#")
exec(compile(source, "moved.py", "exec"), names := {"__name__": "moved", "__file__": "moved.py"})
print(record(names["everything"], 10, is_library).hash)
from chainsweep.compiler.emit import machine
assert machine._compile.cache_info().currsize == 0

import pkgutil, chainsweep.compiler as compiler
for module in pkgutil.walk_packages(compiler.__path__, "chainsweep.compiler."):
    __import__(module.name)
assert settings() == before
names["compile_density"] = compiler.program.compile_density
print(names["bits"](pickle.load(sys.stdin.buffer)).hex())
"""


def everything(x):
    return sum(term(x, Y) for term in TERMS) + stats.t.logpdf(Y, 3, x[8], x[9]).sum()


@pytest.mark.slow
def test_another_process_finds_the_same_hash_and_bits_and_is_left_as_it_was(tmp_path):
    recording = record(everything, 10, is_library)
    output = subprocess.check_output(
        [sys.executable, "-c", ELSEWHERE, Path(__file__)],
        input=pickle.dumps(recording),
        cwd=tmp_path,
        env=os.environ | {"PYTHONHASHSEED": "123"},
    )
    assert output.decode().split() == [recording.hash, bits(recording).hex()]
