"""The claims that need no chain, against values known independently."""

import math

import numpy as np
import pytest

from chainsweep.papers.claims import AGREES, CONTRADICTED, NOT_REPRODUCED, Claim
from chainsweep.papers.ei_mala.bounds import drift_and_distance, rate_claims
from chainsweep.papers.ei_mala.inverse import misprinted_precision
from chainsweep.papers.lasso.geometry import radial_law, unit_balls
from chainsweep.papers.lasso.partition import partition_function
from chainsweep.papers.lasso.problem import system


@pytest.fixture(scope="module")
def claims():
    topics = radial_law(), unit_balls(), partition_function(range(2)), drift_and_distance()
    found = [part for topic in topics for part in topic if isinstance(part, Claim)]
    return {claim.name: claim for claim in [*found, *rate_claims(), misprinted_precision()]}


@pytest.mark.parametrize(
    ("name", "low", "high", "verdict"),
    [
        ("radius", (math.sqrt(10) - math.sqrt(2)) / 4, math.sqrt(0.5), AGREES),
        ("mode", 0.629, 0.629, AGREES),
        ("ball_volume", 1, 1, AGREES),
        ("ball_norm", 1.1962, 1.1962, NOT_REPRODUCED),
        ("rate", 0.9827, 0.9827, AGREES),
        ("z_unit_columns", 128 / 4.5**2, math.inf, NOT_REPRODUCED),
        ("drift", 0.93766, 0.93766, AGREES),
        ("tv_factor", 2, 2, CONTRADICTED),
    ],
)
def test_known_values(claims, name, low, high, verdict):
    assert claims[name].ours[1:] == pytest.approx((low, high), rel=1e-4)
    assert claims[name].verdict == verdict


@pytest.mark.parametrize(
    "name", ["integral_bounds", "ball_scaled", "theorem", "epsilon_rho", "polynomial"]
)
def test_theorems_hold(claims, name):
    assert claims[name].verdict == AGREES


def test_the_misprinted_precision_nearly_doubles_the_mean(claims):
    """The prior adds a precision near 0.5 to 100 + 1, or to 50 + 1."""
    assert claims["precision"].ours.low == pytest.approx(101.5 / 51.5, abs=0.005)
    assert claims["precision"].verdict == CONTRADICTED


def test_assumed_constants_cannot_contradict_the_talks_figure(claims):
    assert claims["rate_values"].ours[1:] == pytest.approx((-355, -329), abs=1.5)
    assert claims["rate_values"].verdict == NOT_REPRODUCED


def test_weighted_directions_have_the_mean_square_of_exact_draws(claims):
    """False alarms 1e-3; the uniform directions are the broken sampler."""
    rng, (A, _) = np.random.default_rng(0), system()
    x = rng.laplace(size=(400_000, 7))
    truth = np.average((x * x).sum(axis=1), weights=np.exp(-((x @ A.T) ** 2).sum(axis=1) / 2))
    claim = claims["uniform_direction"]
    assert claim.paper.high < claim.ours.low < truth < claim.ours.high
    assert claim.verdict == CONTRADICTED
