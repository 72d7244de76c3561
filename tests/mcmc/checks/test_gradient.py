"""Right gradients pass, and slightly wrong ones fail, whatever their scale and offset."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import user_target
from scipy import integrate

from chainsweep.mcmc.checks.gradient import check_gradient
from chainsweep.mcmc.checks.walk import Walk, walk
from chainsweep.mcmc.transform import Transform


class Plain:
    """A target and its density in one, with nothing compiled."""

    model = None

    def __init__(self, log_density, grad, dimension):
        self.log_density, self.grad, self.dimension = log_density, grad, dimension

    def density(self):
        return self

    def transform(self):
        return Transform(self.dimension)

    def explain_nan(self, x):
        return ""

    def gradient(self, x, out):
        out[:] = self.grad(x)

    def value_and_grad(self, x, out):
        self.gradient(x, out)
        return self.log_density(x)


def finding(log_density, grad, start):
    target = Plain(log_density, grad, len(start))
    return check_gradient(target, walk(target, np.array(start, float), math.inf), math.inf)


def quadrature(z):
    """Of a step and a slope, to a loose tolerance, so that its error jumps about."""
    area = integrate.quad(lambda t: t + (t > 0.3) / 2, 0, abs(z[0]), epsabs=1e-4, epsrel=1e-4)[0]
    return -area - z[1:] @ z[1:]


def quadrature_grad(z):
    return np.append(-z[0] - np.sign(z[0]) * (abs(z[0]) > 0.3) / 2, -2 * z[1:])


def noise(z):
    return hash(z.tobytes()) % 1000 / 1000


# In standard units. Each support holds the point (0.5, 0.5, ...).
SHAPES = {
    "normal": (lambda z: -0.5 * z @ z, lambda z: -z),
    "cauchy": (lambda z: -np.log1p(z * z).sum(), lambda z: -2 * z / (1 + z * z)),
    "laplace": (lambda z: -abs(z).sum(), lambda z: -np.sign(z)),
    "cube norm": (lambda z: -abs(z).max(), lambda z: -np.sign(z) * (abs(z) == abs(z).max())),
    "exponential": (lambda z: -z.sum() if z.min() > 0 else -np.inf, lambda z: -np.ones(len(z))),
    "pole": (lambda z: (-0.5 * np.log(z) - z).sum(), lambda z: -0.5 / z - 1),
    "beta": (lambda z: (np.log(z) + 2 * np.log(1 - z)).sum(), lambda z: 1 / z - 2 / (1 - z)),
    "stairs": (lambda z: -0.5 * z @ z - np.floor(3 * z).sum() / 4, lambda z: -z),
    "waves": (lambda z: (np.sin(40 * z) - z * z).sum(), lambda z: 40 * np.cos(40 * z) - 2 * z),
    "single": (lambda z: float(np.float32(-0.5 * z @ z)), lambda z: -z),
    "rounded": (lambda z: round(-0.5 * z @ z, 5), lambda z: -z),
    "noisy": (lambda z: -0.5 * z @ z + 1e-6 * noise(z), lambda z: -z),
    "quadrature": (quadrature, quadrature_grad),
}
# A scale, an offset in x, and a constant in the log density.
UNITS = [(1, 0, 0), (1e-8, 0, 0), (1e8, 0, 0), (0.01, 2.5e6, 0), (1, 1e9, 0), (1, 0, -1e9)]
UNITS += [(1, 0, 1e4)]


def in_units(shape, scale, offset, constant, factors=1.0):
    density, grad = SHAPES[shape]
    return (
        lambda x: density((x - offset) / scale) + constant,
        lambda x: grad((x - offset) / scale) / scale * factors,
    )


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=3)
@given(st.sampled_from(UNITS), st.floats(0.1, 0.9))
def test_a_right_gradient_passes(shape, units, z):
    assert finding(*in_units(shape, *units), [units[1] + units[0] * z] * 2).verdict == "ok"


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("shape", ["normal", "laplace", "beta"])
def test_an_error_of_one_per_cent_fails(shape, units):
    wrong = in_units(shape, *units, factors=np.array([1, 1.01]))
    found = finding(*wrong, [units[1] + units[0] / 2] * 2)
    assert found.verdict == "FAILED"
    assert "along x[1]" in found.text


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "ok"), (1.01, "FAILED")])
@pytest.mark.parametrize("axis", [0, 49])
def test_one_coordinate_among_fifty_scales_is_seen_from_a_far_start(axis, factor, verdict):
    scales, factors = np.logspace(-8, 8, 50), np.where(np.arange(50) == axis, factor, 1)
    found = finding(*in_units("normal", scales, 0, 0, factors), np.full(50, 2.0))
    assert found.verdict == verdict
    assert verdict == "ok" or f"along x[{axis}]" in found.text


@pytest.mark.parametrize(
    ("grad", "dimension", "message"),
    [
        (lambda x: x, 3, "the sign is wrong"),
        (lambda x: -abs(x), 3, "the sign is wrong"),
        (lambda x: -x * (np.arange(1000) != 1), 1000, "finite differences give"),
        (lambda x: x * np.nan, 3, "not finite at any point"),
    ],
)
def test_the_fault_is_described(grad, dimension, message):
    found = finding(SHAPES["normal"][0], grad, np.ones(dimension))
    assert found.verdict == "FAILED"
    assert message in found.text


def test_the_automatic_gradient_points_out_one_wrong_axis_among_thousands(tmp_path):
    (tmp_path / "t.py").write_text(
        "import numpy as np\ndef log_density(x): return -x @ x / 2\n"
        "def grad_log_density(x): return -x * (1 + 0.01 * (np.arange(len(x)) == 4321))"
    )
    target, ones = user_target(tmp_path / "t.py", {}, 5000), np.ones(5000)
    finding = check_gradient(target, Walk([ones], ones), 60)
    assert finding.verdict == "FAILED"
    assert "along x[4321]" in finding.text
