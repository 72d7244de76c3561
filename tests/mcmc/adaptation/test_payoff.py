"""Which directions pay, from independent normal draws, against the covariance's own eigenvalues."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels import build_run, build_target
from scipy import fft

from chainsweep.mcmc.adaptation import directions
from chainsweep.mcmc.adaptation.directions import fit_directions
from chainsweep.mcmc.adaptation.payoff import Prices, Spectrum, paying, prices_on
from chainsweep.mcmc.targets.gaussian import Gaussian

D, ROWS = 400, 300
AXES = fft.dct(np.eye(D), norm="ortho", axis=0)  # rows that spread over all the coordinates
CHEAP, FREE = Prices(8.0, 1.0, 2.0), Prices(1.0, 0.0, 2.0)

FLAT = np.ones(D)
SPIKED = np.r_[400, 1 / 900, FLAT[2:]]
DENSE = 1 / (1 + 20 * np.sin(np.linspace(0, np.pi / 2, D)) ** 2)  # a centred random walk's levels
FALLING = 1 / (1 + (150 / np.arange(1, D + 1)) ** 2)  # its steps


def points_of(variances, seed=0):
    z = np.random.default_rng(seed).standard_normal((ROWS, D))
    return np.array([z * variances**0.5 @ AXES, -z / variances**0.5 @ AXES])


def fitted(variances, prices, searched=48, seed=0):
    return fit_directions(points_of(variances, seed), np.ones(D), searched, D, prices)


def true_work(variances, shape, prices):
    """Of an effective draw: the condition number of HMC, times the work of a leapfrog."""
    inverse_root = np.eye(D) + shape.directions.T * (shape.variances**-0.5 - 1) @ shape.directions
    seen = np.linalg.svd(variances[:, None] ** 0.5 * AXES @ inverse_root, compute_uv=False)
    leapfrogs = ((seen.max() / seen) ** 4).sum() ** 0.25
    return leapfrogs * (prices.call + prices.direction * len(shape.variances))


def test_two_extreme_directions_pay_even_beside_a_cheap_gradient():
    narrow, wide = np.sort(fitted(SPIKED, CHEAP).variances)
    assert narrow < 0.01 < 10 < wide


@pytest.mark.parametrize("seed", range(3))
def test_a_few_directions_out_of_a_dense_spectrum_are_real_but_do_not_pay(seed):
    assert len(fitted(DENSE, FREE, seed=seed).variances) > 20
    assert len(fitted(DENSE, CHEAP, seed=seed).variances) == 0


def test_noise_that_passes_for_directions_does_not_pay(monkeypatch):
    monkeypatch.setattr(directions, "DISTINCT", 0.0)
    draws = points_of(FLAT)[:1]
    counts = [len(fit_directions(draws, np.ones(D), 48, D, p).variances) for p in (FREE, CHEAP)]
    assert counts[0] > 10
    assert counts[1] == 0


def test_a_dearer_gradient_keeps_more_and_each_choice_is_the_best_at_its_own_prices():
    offers = [CHEAP._replace(call=call) for call in (8.0, 800.0)]
    few, many = shapes = [fitted(FALLING, prices, 96) for prices in offers]
    assert 0 < 2 * len(few.variances) < len(many.variances)
    none = few._replace(directions=few.directions[:0], variances=few.variances[:0])
    for chosen, prices in enumerate(offers):
        assert np.argmin([true_work(FALLING, each, prices) for each in [*shapes, none]]) == chosen


@pytest.mark.parametrize(("room", "kept"), [(24, 0), (D, 30)])
def test_many_equal_directions_pay_only_all_together_so_the_search_widens(room, kept):
    points = points_of(np.r_[np.full(30, 1e-4), FLAT[30:]])
    assert len(fit_directions(points, np.ones(D), 24, room, CHEAP).variances) == kept


@pytest.mark.parametrize("variances", [FLAT, DENSE], ids=["flat", "dense"])
def test_the_sum_of_squared_variances_is_free_of_noise(variances):
    """Its standard error is under 6%. The sample's own eigenvalues would give 1.5 times or more."""
    found = directions._other_squares(points_of(variances), np.zeros((2, ROWS, 1)))
    assert found == pytest.approx([(variances**2).sum(), (variances**-2.0).sum()], rel=0.25)


@given(
    logs=st.lists(st.floats(-8, 8).filter(lambda x: abs(x) > 0.1), min_size=1, max_size=12),
    most=st.integers(1, 12),
    call=st.floats(1, 100),
    reach=st.sampled_from([0.0, 2.0, np.inf]),
)
def test_no_more_are_kept_than_fit_and_no_fewer_at_a_lower_price(logs, most, call, reach):
    x, ranked = np.exp(logs), np.argsort(-np.abs(logs))
    spectrum = Spectrum(x, 1 / x, np.full(len(x), 0.1), 1.0, 100.0, 100.0, 100.0)
    dear, cheap = (
        len(paying(spectrum, x, ranked, most, Prices(each, 1, reach))) for each in (call, 4 * call)
    )
    assert dear <= cheap <= most


@pytest.mark.parametrize(
    ("stubborn", "reach", "kept"), [(1, 2.0, [1, 0]), (500, 2.0, [1]), (500, np.inf, [1, 0])]
)
def test_a_wide_direction_is_left_if_its_long_paths_carry_a_slower_coordinate(
    stubborn, reach, kept
):
    x = np.array([100, 0.01])
    spectrum = Spectrum(x, 1 / x, np.ones(2), stubborn, 20.0, 20.0, 20.0)
    assert paying(spectrum, x, np.arange(2), 2, Prices(1e3, 1, reach)).tolist() == kept


def test_code_that_cannot_be_counted_is_taken_to_be_dear():
    def traced(x):
        return -np.sum(x * x)

    def untraced(x):
        return -float(x.tobytes() != b"") * np.sum(x * x)

    known, unknown = (prices_on(build_target(f, dimension=100), 2.0) for f in (traced, untraced))
    assert unknown.call > 10 * known.call
    assert unknown.direction == known.direction


def test_the_work_of_a_call_is_part_of_the_name_of_a_run_that_learns_its_metric(monkeypatch):
    runs = [
        build_run("gaussian", each, dimension=3, h="auto", burn_in=200) for each in ("nuts", "mala")
    ]
    names = [run.run_id for run in runs]
    monkeypatch.setattr(Gaussian, "work", 1e6)
    assert [run.run_id == name for run, name in zip(runs, names, strict=True)] == [False, True]
