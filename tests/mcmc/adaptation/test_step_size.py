"""The search for h, run as plain Python on acceptance rates that are known in closed form."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from chainsweep.mcmc.adaptation.energy_error import energy_error_tuner, pseudo_acceptance_rate
from chainsweep.mcmc.adaptation.step_size import TARGET_ACCEPTANCE, DivergenceObserver, new_search
from chainsweep.mcmc.metric import Diagonal
from chainsweep.mcmc.state import Outcome, new_state

STATE = new_state(np.zeros(4), Diagonal(), False)


def log_steps(search, acceptance, steps):
    """log h after each step, where a step at h is accepted with the probability `acceptance(h)`."""
    found = []
    for time in range(1, steps + 1):
        search.add_acceptance(time, math.log(acceptance(search.step_size())))
        found.append(math.log(search.step_size()))
    return np.array(found)


def walk_on_a_line(h):
    """Random-walk Metropolis on a standard normal (Gelman, Roberts and Gilks)."""
    return 2 / math.pi * math.atan(2 / math.sqrt(h))


def test_every_step_of_a_short_search_matches_a_hand_calculation():
    """With the target 0.5, an acceptance is an error of one standard deviation, up or down."""
    search = new_search(1.0, 0.5, math.inf, settle_from=6, freeze_at=11)
    rates = iter([1, 1, 1, 1, 1, 1e-300, 1, 1, 0.5, 1e-300, 0.75, 1])
    # The fifth error of one sign makes a streak of 2.5, and the gain 0.1 × 2.5²/4.
    searching = [0.1, 0.2, 0.3, 0.4, 0.55625, 0.45625]
    settling = [0.49625, 0.53625, 0.53625, 0.49625]
    frozen = np.mean([*settling[1:], 0.51625])  # the first fifth is left out
    expected = [*searching, *settling, frozen, frozen]
    assert log_steps(search, lambda h: next(rates), 12) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("first", [1e-30, 1.0, 1e30])
def test_it_finds_the_step_size_with_the_wanted_rate_from_any_distance(first):
    search = new_search(first, 0.44, math.inf, 700, 1000)
    changes = np.diff(log_steps(search, walk_on_a_line, 1000))
    assert search.step_size() == pytest.approx((2 / math.tan(0.22 * math.pi)) ** 2, rel=1e-4)
    assert abs(changes).max() <= 2 + 1e-12


def test_it_keeps_below_the_largest_step_and_leaves_a_fixed_one_alone():
    capped, fixed = new_search(1.0, 0.44, 2.0, 70, 100), new_search(0.3, None, 2.0, 70, 100)
    assert np.exp(log_steps(capped, walk_on_a_line, 100)).max() == pytest.approx(2)
    assert capped.step_size() == pytest.approx(2)
    assert (log_steps(fixed, walk_on_a_line, 100) == math.log(0.3)).all()


def test_a_long_burn_in_changes_h_by_the_mean_of_several_steps():
    search, rates = new_search(1.0, 0.5, math.inf, 20_000, 30_000), iter([1, 1, 0.25, 1])
    assert log_steps(search, lambda h: next(rates), 4) == pytest.approx([0, 0, 0.05, 0.05])


@pytest.mark.parametrize(
    ("target", "times", "expected"),
    [
        (0.8, [25], 0.8),
        (0.8, [26], 0.89),
        (0.8, [30, 99], 0.935),
        (0.7, [30], 0.7),
        (0.99, [30], 0.99),
    ],
)
def test_each_late_divergence_takes_a_usual_target_halfway_up(target, times, expected):
    search = new_search(1.0, target, math.inf, 70, 100)
    observers = DivergenceObserver(search, 100), search
    for time in range(1, 101):
        for observer in observers:
            observer.observe(time, STATE, Outcome(False, -1.0, time in times, ()))
    assert search.values[TARGET_ACCEPTANCE] == pytest.approx(expected)
    assert search.step_size() < 1


@pytest.mark.parametrize("c", [0.01, 0.2])
def test_the_pseudo_acceptance_rate_is_the_mean_for_a_normal_error(c):
    mean, _ = integrate.quad(lambda z: math.exp(-c * z * z) * stats.norm.pdf(z), -12, 12)
    assert pseudo_acceptance_rate(c) == pytest.approx(mean)


@pytest.mark.parametrize("variance", [1e-6, 1e-2])
def test_h_is_tuned_to_the_wanted_variance_of_the_energy_error(variance):
    """The error's variance per dimension is h³/16, and it cycles through normal quantiles."""
    search = new_search(1.0, pseudo_acceptance_rate(0.01), math.inf, 2800, 4000)
    [observer] = energy_error_tuner(search, variance, 4000).observers
    quantiles = stats.norm.ppf((np.arange(20) * 7 % 20 + 0.5) / 20)
    for time, z in enumerate(np.resize(quantiles / quantiles.std(), 4000), 1):
        error = z * math.sqrt(4 * search.step_size() ** 3 / 16)
        observer.observe(time, STATE, Outcome(True, -error, False, ()))
    assert search.step_size() ** 3 / 16 == pytest.approx(variance, rel=0.03)


def test_a_divergence_shrinks_h_more_than_a_wall_does():
    def change(diverged):
        search = new_search(1.0, 0.5, math.inf, 70, 100)
        [observer] = energy_error_tuner(search, 1e-3, 100).observers
        observer.observe(50, STATE, Outcome(False, -math.inf, diverged, ()))
        return math.log(search.step_size())

    target = 1.02**-0.5
    gain = 0.1 / math.sqrt(target * (1 - target))
    assert change(True) == pytest.approx(-gain * target)
    assert change(False) == pytest.approx(gain * (math.exp(-0.04) - target))
