"""The search for the mode of a user's density, against closed forms."""

import numpy as np
import pytest

from chainsweep.mcmc.targets.mode_search import find_mode


class Energy:
    def __init__(self, potential):
        self.log_density = lambda x: -potential(x)


@pytest.mark.parametrize(
    ("energy", "mode", "offset"),
    [
        (
            lambda x: ((x - 3) ** 2).sum() / 2 + (np.arange(20) * abs(x)).sum(),
            [3, 2, 1] + [0] * 17,
            1e4,
        ),
        (
            lambda x: ((x - [-1, 0.5, 9]) ** 2).sum() if abs(x).max() < 1 else np.inf,
            [-1, 0.5, 1],
            -1e4,
        ),
        (lambda x: 5 * abs(x[0] - x[1]) + (x[0] - 1) ** 2 + (x[1] - 3) ** 2, [2, 2], 1e4),
        (lambda x: (x - 4 * np.log(x)).sum(), [4, 4], 0),
    ],
)
def test_the_mode_is_found_despite_kinks_and_walls(energy, mode, offset):
    found = find_mode(
        Energy(lambda x: energy(x) + offset),
        False,
        [np.full(len(mode), -5.0), np.full(len(mode), 0.3)],
    )
    assert found == pytest.approx(mode, abs=1e-3)
