"""Every coordinate against a reference and against the density, on independent draws.

A check raises a false alarm about once in 16,000 at most, and each is shown a wrong sample.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytest
from kernels import build_target
from scipy import stats

from chainsweep.diagnostics.blocking import mean_and_error
from chainsweep.diagnostics.moments import Measurement, Moments, pooled_moments, z_limit
from chainsweep.mcmc import pointwise
from chainsweep.mcmc.chain.moments import moment_table
from chainsweep.mcmc.protocols import Feature
from chainsweep.mcmc.targets.base import Target
from chainsweep.summary.remedies import FUNNEL_SLOPE
from chainsweep.sweep import coordinates, pooling, problems


class PlainDensity(NamedTuple):
    log_density: Any
    grad: Any

    def gradient(self, x, out):
        out[:] = self.grad(x)


class Plain(Target):
    name = "plain"
    features: ClassVar = frozenset({Feature.GRADIENT})
    from_user: ClassVar = True
    formulas: Any

    def density(self, eigenbasis=False):
        return PlainDensity(*self.formulas)


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setattr(pointwise, "specialise", lambda function, *_: function)


def pooled(target, draws):
    """As four runs."""
    runs = [
        moment_table(target, run, *mean_and_error(run), run.var(axis=0))
        for run in np.split(np.ascontiguousarray(draws), 4)
    ]
    states = np.concatenate([run.get("probes/state", []) for run in runs])
    return pooled_moments([run["probes/moments"] for run in runs]), states


def score_z(target, draws):
    found, states = pooled(target, draws)
    return coordinates.against_density(found, target, states).get("score_z", np.nan)


def funnel(rng):
    v = 3 * rng.standard_normal(8000)
    return np.column_stack([v, np.exp(v / 2) * rng.standard_normal(8000)])


FUNNEL = (
    lambda x: -(x[0] ** 2) / 18 - x[0] / 2 - x[1] ** 2 * np.exp(-x[0]) / 2,
    lambda x: [-x[0] / 9 - 0.5 + x[1] ** 2 * np.exp(-x[0]) / 2, -x[1] * np.exp(-x[0])],
)


def test_the_score_passes_a_funnel_but_not_one_without_its_neck():
    target, draws = Plain(dimension=2, formulas=FUNNEL), funnel(np.random.default_rng(0))
    assert score_z(target, draws) < z_limit(4)
    assert score_z(target, draws[draws[:, 0] > -3][:6400]) > z_limit(4)


@pytest.mark.parametrize(("centre", "width"), [(0, 1), (2.5e6, 1e-3), (3e-8, 1e-8), (0, 1e8)])
def test_the_score_sees_a_tenth_too_wide_at_any_scale_and_offset(centre, width):
    formulas = lambda x: -(((x[0] - centre) / width) ** 2) / 2, lambda x: (centre - x) / width**2
    target = Plain(dimension=1, formulas=formulas)
    z = np.random.default_rng(1).standard_normal((8000, 1))
    assert score_z(target, centre + width * z) < z_limit(2)
    assert score_z(target, centre + 1.1 * width * z) > z_limit(2)


def gamma(shape):
    return (
        lambda x: (shape - 1) * np.log(x[0]) - x[0] if x[0] > 0 else -np.inf,
        lambda x: (shape - 1) / x - 1,
    )


def test_right_draws_of_a_density_that_is_cut_off_or_jumps_are_not_accused():
    rng = np.random.default_rng(2)
    normal = rng.standard_normal((40_000, 1))
    stepped = normal[rng.random(40_000) < np.where(normal[:, 0] > 0, 1, 0.3)][:8000]
    cases = [
        (gamma(1), rng.exponential(size=(8000, 1))),
        ((lambda x: -(x[0] ** 2) / 2 + np.log(1 if x[0] > 0 else 0.3), np.negative), stepped),
        ((lambda x: -(x[0] ** 2) / 2 + 0 * np.sqrt(x[0]), np.negative), abs(normal[:8000])),
    ]
    for formulas, draws in cases:
        assert np.isnan(score_z(Plain(dimension=1, formulas=formulas), draws))


def test_an_edge_at_which_the_density_has_vanished_switches_nothing_off():
    target = Plain(dimension=1, formulas=gamma(5))
    draws = np.random.default_rng(3).gamma(5, size=(8000, 1))
    assert score_z(target, draws) < z_limit(2) < score_z(target, 1.1 * draws)


def test_a_kink_switches_nothing_off():
    target = Plain(dimension=1, formulas=(lambda x: -abs(x[0]), lambda x: -np.sign(x)))
    draws = np.random.default_rng(4).laplace(size=(8000, 1))
    assert score_z(target, draws) < z_limit(2) < score_z(target, 1.15 * draws)


def reference_of(target):
    known = problems._moments(target)
    return Moments(Measurement(*known["mean"]), Measurement(*known["variance"]))


@pytest.mark.parametrize(("shift", "stretch", "check"), [(0.15, 1, "mean"), (0, 1.15, "spread")])
def test_one_wrong_coordinate_in_a_hundred_is_named(shift, stretch, check):
    target = build_target("gaussian", dimension=100)
    draws, exact = np.random.default_rng(5).standard_normal((8000, 100)), reference_of(target)
    right = coordinates.against_reference(pooled(target, draws)[0], exact)
    assert max(right["reference_mean_z"], right["reference_spread_z"]) < z_limit(200)
    draws[:, 57] = shift + stretch * draws[:, 57]
    wrong = coordinates.against_reference(pooled(target, draws)[0], exact)
    assert wrong[f"reference_{check}_z"] > z_limit(200)
    assert wrong[f"reference_{check}_index"] == 57


def test_tails_too_heavy_for_a_variance_raise_no_alarm():
    target = build_target("cauchy", dimension=50)
    draws = stats.cauchy.rvs(size=(2000, 50), random_state=6)
    found = coordinates.against_reference(pooled(target, draws)[0], reference_of(target))
    assert max(found["reference_mean_z"], found["reference_spread_z"]) < z_limit(100)


def test_each_quantity_has_the_best_reference_that_there_is():
    exact = reference_of(build_target("lasso", dimension=3))  # symmetric, so its mean is known
    assert (exact.mean.error == 0).all()
    assert (exact.variance.error > 0).all()


def test_the_slowest_unrecorded_coordinate_is_chosen_on_the_other_seeds():
    ess = np.array([[1, 90, 50, 100], [1, 100, 110, 70], [1, 80, 110, 90]])
    found = coordinates.slowest_unrecorded(ess, np.array([0]), ["a", "b", "c"])
    assert found["ess_unrecorded"] == {"a": 100, "b": 110, "c": 110}
    found = pooling.pooled_unrecorded(ess, [np.ones((9, 4))] * 3, np.array([0]))
    assert (found["total_ess_unrecorded"], found["total_ess_unrecorded_index"]) == (260, 3)


def test_a_run_whose_gradient_failed_takes_the_score_from_its_cell():
    found = pooled_moments([np.ones((9, 2)), np.ones((5, 2))])
    assert found.score is None
    assert found.mean.value.tolist() == [1, 1]


def hierarchy(members, width, others):
    """A normal log scale of that width, the members that it scales, and unrelated normals."""

    def log_density(x):
        own, rest = x[1 : members + 1] * np.exp(-x[0]), x[members + 1 :]
        return -((x[0] / width) ** 2 + own @ own + rest @ rest) / 2 - members * x[0]

    def grad(x):
        own = x[1 : members + 1] * np.exp(-x[0])
        first = own @ own - members - x[0] / width**2
        return np.concatenate([[first], -own * np.exp(-x[0]), -x[members + 1 :]])

    draws = np.random.default_rng(7).standard_normal((4000, 1 + members + others))
    draws[:, 0] *= width
    draws[:, 1 : members + 1] *= np.exp(draws[:, :1])
    return Plain(dimension=draws.shape[1], formulas=(log_density, grad)), draws


@pytest.mark.parametrize(("members", "width", "slope"), [(6, 1, 6), (2, 1.5, 3), (200, 0.05, 0)])
def test_a_funnels_slope_is_not_diluted_and_a_well_known_scale_has_none(members, width, slope):
    """The slope is the members times the width. Its standard error here is under 0.2."""
    target, draws = hierarchy(members, width, others=200)
    found, states = pooled(target, draws)
    said = coordinates.against_density(found, target, states)
    assert slope - 1.2 < said["funnel_slope"] < slope + 0.7
    assert not slope or said["funnel_index"] == 0


def test_many_coordinates_make_no_funnel_by_chance():
    """The largest of 4,000 slopes passes the margin about one time in 20."""
    draws = np.random.default_rng(7).standard_normal((200, 4000))
    target = Plain(dimension=4000, formulas=(lambda x: -x @ x / 2, np.negative))
    found, states = pooled(target, draws)
    assert np.max(abs(found.slope.value) - 2 * found.slope.error) > FUNNEL_SLOPE
    assert coordinates.against_density(found, target, states)["funnel_slope"] < FUNNEL_SLOPE


def test_the_resolution_is_the_bias_at_which_the_check_fails_half_the_time():
    """Of 200 samples, the share that fail has an sd of 3.5%."""
    target, rng = Plain(dimension=1, formulas=None), np.random.default_rng(8)
    exact = Moments(Measurement(np.zeros(1), np.zeros(1)), Measurement(np.ones(1), np.zeros(1)))
    failures = []
    for draws in rng.standard_normal((200, 4, 500, 1)):
        tables = [[[0], *mean_and_error(run), *mean_and_error(run**2)] for run in draws]
        found = pooled_moments(list(np.array(tables)))
        least = coordinates.against_density(found, target, np.empty(0))["moment_resolution"]
        shifted = found._replace(mean=found.mean._replace(value=found.mean.value + least))
        z = coordinates.against_reference(shifted, exact)["reference_mean_z"]
        failures.append(z > z_limit(2))
    assert 0.35 < np.mean(failures) < 0.65
