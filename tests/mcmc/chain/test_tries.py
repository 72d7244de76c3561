from pathlib import Path

import numpy as np
import pytest

from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.chain.tries import Prospect, first_hopeful

SEEDS = 16


def two_modes(x, gap, width):
    """Each draws half the starts. The left one has exp(-gap) of the mass of the right."""
    if x[0] > 0:
        return -0.5 * np.sum((x - 20) ** 2)
    return -0.5 * np.sum(((x + 20) / width) ** 2) - gap - 2 * np.log(width)


def chains(tries, gap, width=1.0, **keys):
    target = {"log_density": two_modes, "gap": gap, "width": width}
    keys = {"samplers": "nuts", "burn_in": 300, "draws": 20, "dimension": 2} | keys
    grid = build_grid({"target": target, "tries": tries, **keys}, Path())
    return [Chain(grid.run(0, seed), probed=False) for seed in range(SEEDS)]


def ends(*arguments, **keys):
    return np.array([whole_trace(each).values[-1, 0] for each in chains(*arguments, **keys)])


def test_chains_leave_a_mode_that_has_next_to_no_mass():
    """With 20 tries, a false alarm has a chance of 16 in 2^20."""
    assert (ends(1, gap=40) < 0).any()
    assert (ends(20, gap=40) > 0).all()


@pytest.mark.parametrize(("gap", "width"), [(3, 1.0), (0, 1e-4)], ids=["lighter", "taller"])
def test_tries_change_no_draw_where_each_mode_has_mass(gap, width):
    alone = ends(1, gap, width)
    assert 0 < (alone > 0).sum() < SEEDS
    assert (ends(4, gap, width) == alone).all()


def test_every_try_is_charged_to_burn_in():
    one, four = (chains(tries, 0)[0] for tries in (1, 4))
    whole_trace(one), whole_trace(four)
    assert four.measures()["burn_in_gradients"] > one.measures()["burn_in_gradients"] + 3 * 75
    assert four.measures()["gradient_calls"] == one.measures()["gradient_calls"]


def test_a_try_that_is_still_climbing_is_kept():
    assert first_hopeful([Prospect(-50, 0), Prospect(-5, 0), Prospect(0, 0)], 2) == 1
    assert first_hopeful([Prospect(-50, 20), Prospect(0, 0)], 2) == 0


def test_tries_need_a_learnt_metric():
    with pytest.raises(InputError, match=r"tries: .* which rwm lacks"):
        chains(2, 0, samplers={"name": "rwm", "h": 1})
