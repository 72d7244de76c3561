"""Scales and directions from independent normal draws, against NumPy's linear algebra."""

import numpy as np
import pytest
from scipy import stats

from chainsweep.mcmc.adaptation import directions
from chainsweep.mcmc.adaptation.directions import fit_directions
from chainsweep.mcmc.adaptation.metric import highest_rank
from chainsweep.mcmc.adaptation.payoff import Prices
from chainsweep.mcmc.adaptation.scales import best_variance, fit_scales, without_noise
from chainsweep.mcmc.adaptation.window import variances_of
from chainsweep.mcmc.metric import Shape, mean_variance_ratio

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as `Adaptation.fit` does

FREE = Prices(1.0, 0.0, 2.0)  # test_payoff.py has directions that cost something


def normal_points(covariance, rows, seed=0):
    """Draws and their gradients."""
    noise = np.random.default_rng(seed).standard_normal((rows, len(covariance)))
    x = noise @ np.linalg.cholesky(covariance).T
    return np.array([x, -np.linalg.solve(covariance, x.T).T])


def scales_of(points, old=1.0):
    jumps = (np.diff(points[0], axis=0) ** 2).sum(axis=0)
    return fit_scales(variances_of(points), jumps, np.full(points.shape[2], old), None)


def dense(shape):
    inner = np.eye(len(shape.scale)) + shape.directions.T * (shape.variances - 1) @ shape.directions
    return inner * np.outer(shape.scale, shape.scale)


def spiked(d, variances):
    """A covariance with some variances along random axes, and 1 along the rest."""
    axes = stats.ortho_group.rvs(d, random_state=1)[: len(variances)]
    return Shape(np.ones(d), axes, np.array(variances))


def test_gradients_give_a_normals_scales_exactly_from_a_few_draws():
    sd = np.geomspace(1e-6, 1e6, 7)
    assert scales_of(normal_points(np.diag(sd**2), 6)) == pytest.approx(sd, rel=1e-9)


def test_draws_alone_give_their_standard_deviations():
    draws = normal_points(np.diag([1e-4, 1, 1e4]), 2000)[:1]
    assert scales_of(draws) == pytest.approx(np.sqrt(np.diag(np.cov(draws[0].T))), rel=0.01)


def test_a_coordinate_that_never_moved_is_widened():
    draws = normal_points(np.eye(3), 200)[:1] * [1, 1, 0]
    assert scales_of(draws, old=2.0)[2] == pytest.approx(2000, rel=0.02)


@pytest.mark.parametrize(
    ("gradients", "draws", "expected"), [(0.01, 100, 4), (0.01, 2, 20), (0, 2, 4), (4, 100, 1)]
)
def test_between_walls_the_variance_is_that_of_the_draws(gradients, draws, expected):
    assert best_variance(np.array([[4.0], [gradients]]), np.array([draws])) == pytest.approx(
        expected
    )


def test_noise_is_shrunk_away_but_one_clear_outlier_stays():
    logs = np.random.default_rng(0).normal(0, 0.3, (2, 400))
    logs[:, 0] = 5
    found = np.log(without_noise(np.exp([*logs, logs.mean(axis=0)])))
    assert found[1:].std() < 0.6 * logs.mean(axis=0)[1:].std()
    assert found[0] == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize(("d", "kinds", "rows"), [(6, 2, 64), (6, 1, 4000), (100, 2, 600)])
def test_directions_are_the_covariances_extreme_eigenvectors(d, kinds, rows):
    covariance = dense(spiked(d, [400, 1 / 900]))
    shape = fit_directions(normal_points(covariance, rows)[:kinds], np.ones(d), 24, 10, FREE)
    values, vectors = np.linalg.eigh(covariance)
    order = np.argsort(shape.variances)
    assert len(order) == 2
    assert abs(shape.directions[order] @ vectors[:, [0, -1]]) == pytest.approx(np.eye(2), abs=0.03)
    assert np.linalg.eigvalsh(dense(shape)) == pytest.approx(values, rel=0.25)


def test_with_room_for_one_direction_the_most_extreme_is_kept():
    shape = fit_directions(normal_points(dense(spiked(6, [9, 0.01])), 64), np.ones(6), 24, 1, FREE)
    assert shape.variances == pytest.approx([0.01])


@pytest.mark.parametrize("kinds", [1, 2])
def test_noise_is_seldom_taken_for_a_direction(kinds, monkeypatch):
    """Each of 600 candidates must pass a test of 2 standard errors or more: under 2.5% do.

    From draws alone and with no such margin, over 5% would pass.
    """

    def kept():
        windows = (normal_points(np.eye(20), 100, seed)[:kinds] for seed in range(30))
        return sum(
            len(fit_directions(each, np.ones(20), 64, 20, FREE).variances) for each in windows
        )

    assert kept() <= 15
    monkeypatch.setattr(directions, "STANDARD_ERRORS", 0.0)
    assert kinds == 2 or kept() > 30


def test_the_ratio_of_two_metrics_is_a_trace():
    top = spiked(5, [9, 0.5])._replace(scale=np.arange(1.0, 6))
    bottom = spiked(5, [2, 3, 0.1])
    expected = np.trace(dense(top) @ np.linalg.inv(dense(bottom))) / 5
    assert mean_variance_ratio(top, bottom) == pytest.approx(expected)


def test_the_room_for_directions_is_as_the_manual_says():
    ranks = {1: 0, 10: 10, 1000: 256, 2048: 128, 100_000: 4, 524_288: 4, 524_289: 0}
    assert {d: highest_rank(d) for d in ranks} == ranks
