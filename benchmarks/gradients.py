"""What a traced gradient costs, and how long it takes to compile.

    python benchmarks/gradients.py                      # how both grow with data and parameters
    python benchmarks/gradients.py MODEL.py:DATA ...    # models with named parameters

Times are the CPU's, for one call of `value_and_grad` from compiled code.
"""

import inspect
import json
import runpy
import sys
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
from scipy import stats

from chainsweep import scan
from chainsweep.compiler.program import compile_density
from chainsweep.compiler.recording import record
from chainsweep.models.parameters.constraints import constrain
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.usercode.inspection.libraries import is_library

rng = np.random.default_rng(0)


def logistic(observations):
    design, outcomes = rng.normal(size=(observations, 5)), rng.random(observations) < 0.5

    def log_density(x):
        scores = design @ x
        return np.sum(outcomes * scores - np.logaddexp(0, scores))

    return log_density, 5


def hierarchical(groups):
    group, y = rng.integers(groups, size=10 * groups), rng.normal(size=10 * groups)

    def log_density(x):
        mean, (spread, noise), effects = x[0], np.exp(x[1:3]), x[3:]
        prior = stats.norm.logpdf(effects, mean, spread).sum()
        return prior + stats.norm.logpdf(y, effects[group], noise).sum()

    return log_density, groups + 3


def moving_average(length):
    y = rng.normal(size=length)

    def log_density(x):
        errors = np.zeros(length)
        for t in range(1, length):
            errors[t] = y[t] - x[0] - x[1] * errors[t - 1]
        return stats.norm.logpdf(errors, 0, np.exp(x[2])).sum()

    return log_density, 3


def kalman_filter(length):
    y, seen = rng.normal(size=(length, 2)), np.eye(2, 4)

    def log_density(x):
        moves, noises = 0.9 * np.eye(4) + x[0] * np.eye(4, k=2), np.exp(x[1:])

        def step(state, row):
            mean, spread = moves @ state[0], moves @ state[1] @ moves.T + noises[0] * np.eye(4)
            total = seen @ spread @ seen.T + noises[1] * np.eye(2)
            gain = spread @ seen.T @ np.linalg.inv(total)
            state = mean + gain @ (row - seen @ mean), spread - gain @ total @ gain.T
            return state, stats.multivariate_normal.logpdf(row, seen @ mean, total)

        return scan(step, (np.zeros(4), np.eye(4)), y)[1].sum()

    return log_density, 3


def heat_steps(length):
    def log_density(x):
        def step(u, _):
            return u + (0.25 + x[0] / 10) * (np.roll(u, 1) - 2 * u + np.roll(u, -1)), None

        u, _ = scan(step, np.sin(np.linspace(0, 9, 2000)), length=length)
        return -np.mean(u * u)

    return log_density, 1


def gaussian_process(points):
    t = np.linspace(0, 10, points)

    def log_density(x):
        size, reach, noise = np.exp(x)
        covariance = size * np.exp(-((t[:, None] - t) ** 2) / reach) + noise * np.eye(points)
        return stats.multivariate_normal.logpdf(np.sin(t), cov=covariance)

    return log_density, 3


def from_files(model, data):
    """A model's density in its free coordinates. The data are JSON, or a table with a header."""
    members = runpy.run_path(model)
    if data.endswith(".json"):
        entries = json.loads(Path(data).read_text())
        keys = {name: np.array(x) if isinstance(x, list) else x for name, x in entries.items()}
    else:
        keys = {"data": np.loadtxt(data, delimiter=",", skiprows=1)}

    def given_keys(function):
        names = inspect.signature(function).parameters
        return partial(function, **{name: keys[name] for name in names if name in keys})

    declared, in_named = members["parameters"], given_keys(members["log_density"])
    parameters = Parameters(given_keys(declared)() if callable(declared) else declared)

    def log_density(x):
        values, log_jacobian = constrain(parameters, x)
        return in_named(**values) + log_jacobian

    return Path(model).stem, log_density, parameters.dimension


SIZES = {
    logistic: [1_000, 10_000, 100_000, 1_000_000],
    hierarchical: [100, 1_000, 10_000],
    moving_average: [100, 1_000, 10_000],
    kalman_filter: [1_000, 100_000],
    heat_steps: [1_000, 20_000],
    gaussian_process: [25, 50, 100],
}


@numba.njit
def repeat(function, x, out, times):
    for _ in range(times):
        function.value_and_grad(x, out)


def seconds(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def row(name, log_density, size):
    compiling, function = seconds(lambda: compile_density(record(log_density, size, is_library)))
    arguments = function, rng.normal(0, 0.1, size), np.empty(size)
    repeat(*arguments, 1)
    times = 1
    while seconds(repeat, *arguments, times)[0] < 0.02:
        times *= 2
    each = min(seconds(repeat, *arguments, times)[0] for _ in range(5)) / times
    workspace = function.workspace.nbytes / 1e6
    return (
        f"{name} ({size:,} parameters)",
        f"{each * 1e6:,.2f} µs; {compiling:.2f} s to compile; {workspace:,.1f} MB",
    )


def measure():
    return [
        row(f"{family.__name__.replace('_', ' ')}, {size:,}", *family(size))
        for family, sizes in SIZES.items()
        for size in sizes
    ]


if __name__ == "__main__":
    for label, result in [
        row(*from_files(*model.split(":"))) for model in sys.argv[1:]
    ] or measure():
        print(f"{label}: {result}")
