"""Hold many expressions to Python at once, through a model's file that is loaded as a target.

The model's density is the sum of the expressions, each times a parameter of its own. So its slope
by that weight is one expression's value, and with only that weight set, its slope by the other
parameters is that expression's gradient.
"""

import runpy
import textwrap
import warnings

import numpy as np
from loading import user_target
from support import ROOT

MANUAL = runpy.run_path(ROOT / "docs/generate.py")
SIZE = 26
MODEL = '''
import builtins
import math

import numpy
import numpy as np
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.spatial.distance
from scipy import special, stats

parameters = {{"free": {{"shape": {size}}}, "weights": {{"shape": {count}}}}}
{constants}


def mixed(result):
    """One number, which depends on each entry, on its place and on the shape."""
    if isinstance(result, tuple | list):
        return sum((at + 1) * mixed(part) for at, part in enumerate(result))
    shape = np.shape(result)
    places = np.arange(math.prod(shape)).reshape(shape)
    return np.sum(result * (2 + np.cos(places))) + sum(np.sqrt(np.cumsum(shape)))


def tamed(result):
    """With a number of its own for NaN and for each infinity."""
    code = np.where(result != result, 7, np.sign(1.0 * result))
    return np.where(np.isfinite(result), result, code)


def terms(free):
    p = 0.01 * np.tanh(free)
{body}


def log_density(free, weights):
    return sum(weight * term for weight, term in zip(weights, terms(free)))
'''


def traced_density(file, keys=None):
    """The compiled density of a file, if it was traced and was not given up on comparison."""
    target = user_target(file, keys or {}, None)
    fallback = target.model.compare([])
    assert not (fallback or target.notice()), fallback or target.notice()
    return target, target.density()


def python_log_density(target, x):
    """As plain Python gives it, with NaN for an exception."""
    return np.nan if (lp := target.model.answer("log_density", x)) is None else lp[0]


def slopes(function, x, direction, step=1e-3):
    """By central differences, of fourth order."""
    at = [function(x + turn * step * direction) for turn in (-2, -1, 1, 2)]
    return np.tensordot([1, -8, 8, -1], at, 1) / (12 * step)


def check(folder, blocks, constants=""):
    """Each block has statements, which make values from the small vector `p`, and expressions.

    An expression that ends in `# kink` is not smooth at p = 0, and there needs a finite slope only.
    """
    body, expressions = "found = []\n", []
    for statements, block in blocks:
        body += textwrap.dedent(statements) + "\n"
        body += "".join(f"found.append(mixed((\n{line}\n)))\n" for line in block)
        expressions += [f"{line}, after {statements.strip()[:40]!r}" for line in block]
    body, count = textwrap.indent(body + "return found", "    "), len(expressions)
    file = folder / "model.py"
    file.write_text(MODEL.format(size=SIZE, count=count, constants=constants, body=body))
    terms, rng = runpy.run_path(file)["terms"], np.random.default_rng(0)
    wrong, gradient = [], np.empty(SIZE + count)
    with warnings.catch_warnings(action="ignore"):
        _, density = traced_density(file)
        for free in np.zeros(SIZE), rng.uniform(-1, 1, SIZE):
            direction = rng.uniform(-1, 1, SIZE)
            values, differences = terms(free), slopes(terms, free, direction, 0.01)
            for at, expression in enumerate(expressions):
                density.value_and_grad(np.append(free, np.arange(count) == at), gradient)
                value, slope = gradient[SIZE + at], gradient[:SIZE] @ direction
                if not abs(value - values[at]) <= 1e-10 * (1 + abs(value)):
                    wrong.append(f"{expression}: the value is {value}, not {values[at]}")
                tolerance = 1e-6 * abs(slope) + 1e-11 * (1 + abs(value))
                if "# kink" in expression and not free.any():
                    tolerance = np.inf
                if not abs(slope - differences[at]) < tolerance:
                    wrong.append(f"{expression}: the slope is {slope}, not {differences[at]}")
    assert not wrong, "\n".join(wrong[:20])
