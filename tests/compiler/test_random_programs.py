"""Seeded random programs, against the same program in NumPy and its gradient by autograd."""

import functools
import os
import pickle
import subprocess
import sys

import autograd
import autograd.numpy
import autograd.scipy.special
import numpy as np
import pytest
import scipy.special
from tracing import trace

from chainsweep.compiler.program import compile_density
from chainsweep.compiler.recording import record
from chainsweep.usercode.inspection.libraries import is_library

SIZE = 30
LENGTHS = [1, 2, 3, 8, 9, 16, 21, 45]

# Each keeps moderate numbers moderate. `n` is a NumPy and `s` a scipy.special.
UNARY = [
    lambda n, s, a: n.sin(a),
    lambda n, s, a: n.exp(-a * a),
    lambda n, s, a: n.log(1 + a**2),
    lambda n, s, a: n.log1p(n.abs(a + 0.1)),
    lambda n, s, a: n.sqrt(0.5 + a * a),
    lambda n, s, a: n.tanh(a) - 0.5,
    lambda n, s, a: -n.arctan(a),
    lambda n, s, a: s.expit(a),
    lambda n, s, a: s.erf(a),
    lambda n, s, a: s.gammaln(2 + n.cos(a)),
    lambda n, s, a: n.log(n.exp(n.tanh(a))),
    lambda n, s, a: n.mean(a),
    lambda n, s, a: n.sin(n.sum(a, axis=0)) if n.ndim(a) else a,
    lambda n, s, a: n.mean(a, axis=-1, keepdims=True) if n.ndim(a) else a,
    lambda n, s, a: n.max(a, axis=-1) if n.ndim(a) else a,
    lambda n, s, a: s.logsumexp(a, axis=0) if n.ndim(a) else a,
    lambda n, s, a: n.cumsum(a, axis=0) / 4 if n.ndim(a) else a,
    lambda n, s, a: n.transpose(a),
    lambda n, s, a: a[::-1] if n.ndim(a) else a,
    lambda n, s, a: n.concatenate([a[1:], 2 * a[:1]]) if n.ndim(a) else a,
]
BINARY = [
    lambda n, a, b: a + b,
    lambda n, a, b: a - b,
    lambda n, a, b: a * b,
    lambda n, a, b: a / (2 + n.sin(b)),
    lambda n, a, b: (1.5 + n.cos(a)) ** n.tanh(b),
    lambda n, a, b: n.logaddexp(a, b),
    lambda n, a, b: n.maximum(a, b + 0.01),
    lambda n, a, b: n.where(a > b + 0.02, a * b, b - a),
]


def random_program(seed, steps=14):
    """A function of (n, s, x), which makes the same choices at each call."""

    def program(n, s, x):
        rng = np.random.default_rng(seed)

        def pick(items):
            return items[rng.integers(len(items))]

        def shaped(a, shape):
            flat = n.ravel(a)
            if len(flat) >= np.prod(shape, dtype=int) and rng.random() < 0.7:
                start = rng.integers(len(flat) - np.prod(shape, dtype=int) + 1)
                return n.reshape(flat[start : start + np.prod(shape, dtype=int)], shape)
            return flat[rng.integers(len(flat), size=shape)]

        def operand(shape):
            return rng.normal(size=shape) if rng.random() < 0.3 else shaped(pick(made), shape)

        made = [x, x[0], shaped(x, (pick(LENGTHS), pick(LENGTHS)))]
        for _ in range(steps):
            a, kind = pick(made[-5:]), rng.random()
            if kind < 0.4:
                made.append(pick(UNARY)(n, s, a))
            elif kind < 0.8:
                shape = tuple(1 if rng.random() < 0.3 else size for size in n.shape(a))
                made.append(pick(BINARY)(n, a, operand(shape[rng.integers(2) :])))
            elif kind < 0.9 and n.ndim(a):
                made.append(n.tanh(n.dot(a, operand((n.shape(a)[-1], pick(LENGTHS))) / 5)))
            else:
                made.append(shaped(a, (pick(LENGTHS),)))
        total = sum(n.sum(a * rng.normal(size=n.shape(a))) for a in made[-6:])
        return total * x[1] if x[2] > x[3] else total + x[4]

    return program


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 70))]
)
def test_value_and_gradient(seed):
    program = random_program(seed)
    function = trace(lambda x: program(np, scipy.special, x), SIZE)
    judge = autograd.grad(lambda x: program(autograd.numpy, autograd.scipy.special, x))
    for x in np.random.default_rng(seed).normal(size=(3, SIZE)):
        gradient = np.full(SIZE, np.nan)
        value = function.value_and_grad(x, gradient)
        assert value == function.log_density(x)
        assert value == pytest.approx(program(np, scipy.special, x), rel=1e-10, abs=1e-10)
        np.testing.assert_allclose(gradient, judge(x), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_infinities_and_nan_give_what_numpy_gives(seed):
    program, rng = random_program(seed, steps=5), np.random.default_rng(seed)
    function = trace(lambda x: program(np, scipy.special, x), SIZE)
    for edge in [np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324] * 5:
        x = rng.normal(size=SIZE)
        x[rng.integers(SIZE)] = edge
        with np.errstate(all="ignore"):
            expected = program(np, scipy.special, x)
        assert function.log_density(x) == pytest.approx(expected, rel=1e-9, nan_ok=True)


def factorised(x):
    k = np.outer(x, x) + 3 * np.eye(SIZE)
    return np.linalg.solve(np.linalg.cholesky(k), x).sum() + np.linalg.slogdet(k + x)[1]


def rounded(x):
    return np.sum(np.floor(3 * x) * np.rint(x) + x % 0.3)


POINT = np.arange(SIZE) / 17 - 0.9
SCRIPT = """
import pickle, sys
from chainsweep.compiler.program import compile_density

recordings, x = pickle.load(sys.stdin.buffer)
for recording in recordings:
    print(compile_density(recording).value_and_grad(x, out := 0 * x).hex(), out.tobytes().hex())
"""


@pytest.mark.slow
def test_a_generic_cpu_gives_the_same_bits():
    programs = [functools.partial(random_program(seed), np, scipy.special) for seed in range(6)]
    recordings = [record(f, SIZE, is_library) for f in [*programs, factorised, rounded]]
    generic = subprocess.check_output(
        [sys.executable, "-c", SCRIPT],
        input=pickle.dumps((recordings, POINT)),
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
    )
    native, out = [], np.empty(SIZE)
    for recording in recordings:
        native += compile_density(recording).value_and_grad(POINT, out).hex(), out.tobytes().hex()
    assert generic.decode().split() == native
    assert len(set(native)) == 16
