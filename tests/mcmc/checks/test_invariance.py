"""Users' samplers on their own targets. A sound one fails its check less than once in 10,000."""

import math
import re
from pathlib import Path

import pytest

from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.checks.suite import examine_sampler

pytestmark = pytest.mark.slow  # each case compiles a loop of its own

# One target and one sampler are compiled, and their keys choose among laws and moves.
TARGET = """
import numpy as np
def log_density(x, law, scale, offset, constant):
    z = (x - offset) / scale
    if law == 0: return constant - 0.5 * np.sum(z * z)
    if law == 1: return -np.sum(z) if z.min() > 0 else -np.inf
    if law == 2: return -np.sum(np.log1p(z * z))
    if law == 3: return np.logaddexp(-0.5 * np.sum((z - 6) ** 2), -0.5 * np.sum((z + 6) ** 2))
    if law == 4: return -z[0] ** 2 / 18 - np.sum(z[1:] ** 2 * np.exp(-z[0]) + z[0]) / 2
    if law == 5: return 0.0 if z.min() > 0 and z.max() < 1 else -np.inf
    return -0.5 * np.sum(z) ** 2 / 1e4 - 0.5 * np.sum((z - z.mean()) ** 2)
"""
NORMAL, EXPONENTIAL, CAUCHY, TWO_MODES, FUNNEL, CUBE, RIDGE = range(7)
SAMPLER = """
import numpy as np
def propose(x, h, target, rng, move, weight, scale, offset):
    step = np.sqrt(h) * rng.standard_normal(len(x))
    if move == 1:
        while not target.log_density(x + step) > -np.inf:
            step = np.sqrt(h) * rng.standard_normal(len(x))
    if move == 2:
        return offset + np.abs(x + step - offset), 0.0
    if move == 3:
        return offset + (x - offset) * np.exp(step / scale), weight * np.sum(step / scale)
    if move == 4 and rng.random() < 0.01:
        return 2 * offset - x, 0.0
    if move == 5:
        return x + step + weight * np.sqrt(h), 0.0
    return x + step, 0.0
"""
WALK, RETRY, REFLECT, MULTIPLY, LEAP, DRIFT = range(6)
UNITS = [(1.0, 0.0), (1e-8, 0.0), (1e8, 0.0), (0.01, 2.5e6)]
PERSISTENT = """
import numpy as np
def init(x, h, target, rng):
    return (np.zeros(len(x)),)
def transition(x, state, h, target, rng, on_rejection):
    p = 0.95 * state[0] + np.sqrt(1 - 0.95**2) * rng.standard_normal(len(x))
    y = x + np.sqrt(h) * p
    if target.log_density(y) - target.log_density(x) > -rng.exponential():
        return y, (p,)
    return x, (on_rejection * p,)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    for name, source in {"t": TARGET, "s": SAMPLER, "persistent": PERSISTENT}.items():
        Path(folder, f"{name}.py").write_text(source)
    return folder


def finding(folder, law, sampler, units=UNITS[0], dimension=2, start=0.5, constant=0.0):
    scale, offset = units
    target = {"name": "t.py", "law": law, "scale": scale, "offset": offset, "constant": constant}
    if isinstance(sampler, tuple):
        move, weight = sampler
        sampler = {"name": "s.py", "move": move, "weight": weight, "scale": scale, "offset": offset}
    keys = {"target": target, "samplers": sampler, "dimension": dimension, "h": scale**2}
    run = build_grid(keys | {"start": offset + start * scale}, folder).run(0, 0)
    return examine_sampler(run, [run.step], math.inf)


@pytest.mark.parametrize(
    ("law", "move", "units"),
    [
        (EXPONENTIAL, REFLECT, UNITS[3]),  # right only with this edge
        (NORMAL, RETRY, UNITS[1]),  # right only with no edge
        (EXPONENTIAL, MULTIPLY, UNITS[2]),
        (TWO_MODES, LEAP, UNITS[0]),  # it finds a mode that the reference does not
        *((law, WALK, UNITS[0]) for law in (CAUCHY, FUNNEL, CUBE, RIDGE)),
    ],
)
def test_a_right_sampler_passes(folder, law, move, units):
    assert finding(folder, law, (move, 1.0), units).verdict == "ok"


@pytest.mark.parametrize(
    ("law", "sampler", "units"),
    [
        (EXPONENTIAL, (RETRY, 1.0), UNITS[1]),
        *((EXPONENTIAL, (RETRY, 1.0), units) for units in UNITS[2:]),
        (CUBE, (RETRY, 1.0), UNITS[0]),
        (EXPONENTIAL, (MULTIPLY, 0.9), UNITS[0]),  # a tenth of the Jacobian is missing
        (NORMAL, (DRIFT, 0.05), UNITS[3]),
    ],
)
def test_a_slightly_wrong_sampler_fails(folder, law, sampler, units):
    assert "not invariant" in finding(folder, law, sampler, units).text


@pytest.mark.parametrize(("on_rejection", "verdict"), [(-1.0, "ok"), (1.0, "FAILED")])
def test_a_state_is_given_time_to_settle(folder, on_rejection, verdict):
    sampler = {"name": "persistent.py", "on_rejection": on_rejection}
    assert finding(folder, NORMAL, sampler).verdict == verdict


@pytest.mark.parametrize("constant", [-1e4, 1e4])
@pytest.mark.parametrize(("drift", "verdict"), [(0.0, "ok"), (0.05, "FAILED")])
def test_a_constant_in_the_log_density_moves_no_verdict(folder, constant, drift, verdict):
    assert finding(folder, NORMAL, (DRIFT, drift), constant=constant).verdict == verdict


# It keeps a standard normal, but for its first coordinate's mean and variance.
TILTED = """
import numpy as np
def propose(x, h, target, rng, mean, variance):
    y = x + np.sqrt(h) * rng.standard_normal(len(x))
    tilt = (x[0] - mean) ** 2 / variance - x[0] ** 2 - (y[0] - mean) ** 2 / variance + y[0] ** 2
    return y, tilt / 2
"""


@pytest.mark.parametrize("h", [1.0, 0.02], ids=["mixing fast", "mixing slowly"])
def test_a_bias_of_the_size_that_a_pass_states_is_seen(tmp_path, h):
    """Each is missed less than once in 10 by design, and none of 60 was when this was measured."""
    (tmp_path / "s.py").write_text(TILTED)

    def examined(mean=0.0, variance=1.0):
        sampler = {"name": "s.py", "mean": mean, "variance": variance}
        keys = {"target": "gaussian", "dimension": 4, "h": h, "samplers": sampler}
        return examine_sampler(build_grid(keys, tmp_path).run(0, 0), [h], math.inf)

    shift, percent = map(float, re.findall(r"by ([\d.]+)", examined().bound))
    for sign in 1, -1:
        assert "centre of x[0]" in examined(mean=sign * shift).text
        assert examined(variance=1 + sign * percent / 100).verdict == "FAILED"
    assert examined(mean=shift / 10).verdict == "ok"  # so the figure is not idly large
