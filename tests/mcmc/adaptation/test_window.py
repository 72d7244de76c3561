import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.mcmc.adaptation.base import Adaptation, Tuner
from chainsweep.mcmc.adaptation.step_size import new_search
from chainsweep.mcmc.adaptation.window import new_window, restart, variances_of, window_boundaries
from chainsweep.mcmc.metric import Diagonal
from chainsweep.mcmc.state import decided, new_state


def test_the_boundaries_of_a_usual_burn_in():
    """Back from 850 and 400, each is two thirds of the next, but at least the shortest away."""
    assert window_boundaries(1000, 1) == [1, 11, 23, 35, 53, 79, 119, 178, 267, 400, 850]
    assert window_boundaries(1000, 12) == [1, 52, 115, 178, 267, 400, 850]
    assert window_boundaries(0, 1) == []


@given(st.integers(200, 10**12), st.integers(1, 12))
def test_windows_are_few_and_never_shrink(burn_in, steps_per_draw):
    boundaries = window_boundaries(burn_in, steps_per_draw)
    lengths = np.diff(boundaries)
    assert boundaries[0] == 1
    assert boundaries[-2:] == pytest.approx([0.4 * burn_in, 0.85 * burn_in], abs=0.5)
    assert lengths.min() > 8
    assert (np.diff(lengths[1:]) >= 0).all()
    assert len(lengths) < 2.5 * np.log(burn_in)


@given(st.integers(1, 50), st.integers(4, 60), st.integers(1, 30))
def test_a_window_has_numpys_moments_of_its_own_steps_alone(start, length, rows):
    points = 1e3 + np.random.default_rng(length).standard_normal((2, 5 + length + 5, 3))
    window, state = new_window(3, rows, True), new_state(np.zeros(3), Diagonal(), True)
    restart(window, start - 5, start, points[0, 0])
    for row, time in enumerate(range(start - 4, start + length + 6)):
        state.current.x[:], state.current.grad[:] = points[:, row]
        window.observe(time, state, decided(True))
        if time == start:
            restart(window, start, start + length, state.current.x)

    own = points[:, 5:-5]
    halves = [half.var(axis=1) for half in np.split(own, [length // 2], axis=1)]
    np.testing.assert_allclose(window.variances[:, :2], np.stack(halves, 1), rtol=1e-8)
    if length % 2 == 0:  # the whole weighs both halves alike
        np.testing.assert_allclose(window.variances[:, 2], own.var(axis=1), rtol=1e-8)
        np.testing.assert_allclose(variances_of(own), window.variances, rtol=1e-8)
    np.testing.assert_allclose(window.jumps, (np.diff(points[0, 4:-5], axis=0) ** 2).sum(axis=0))
    stride = int(np.ceil(length / rows))
    np.testing.assert_array_equal(window.points, own[:, stride - 1 :: stride])


def test_tuners_are_fitted_in_order_before_any_window_is_emptied():
    window, seen = new_window(1, 0), []

    class Noting(Tuner):
        def fit(self, boundary, state):
            seen.append((self, *boundary, window.length))

    search = new_search(1.0, None, 1.0, 0, 0)
    first, second = Noting(window), Noting(search)
    without_window = Adaptation(search, [1, 10, 30], [second])
    adaptation, time = Adaptation(search, [1, 10, 30], [first]).plus(second), 0
    while time := adaptation.next_fit(time):
        adaptation.fit(time, new_state(np.zeros(1), Diagonal(), False))
    fits = (1, 2, 0), (10, 1, 9), (30, 0, 20)
    assert seen == [(tuner, *fit) for fit in fits for tuner in (first, second)]
    assert without_window.next_fit(0) is None
