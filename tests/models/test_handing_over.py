"""Arrays that pass between the loop and a user's sampler belong to one side at a time."""

import numpy as np
import pytest

import chainsweep

LINES = ["import math", pytest.param("", marks=pytest.mark.slow)]


def sample(file, line, **keys):
    keys = {"dimension": 21, "h": 1, "start": 1, "burn_in": 0, "draws": 3} | keys
    tree = chainsweep.sample(target="gaussian", sampler=file, **keys)
    assert tree.attrs["compiled"] == (not line)
    return tree


@pytest.mark.parametrize("line", LINES)
def test_a_point_may_come_from_the_state_that_is_replaced(write, line):
    source = f"""
        def init(x, h, target, rng):
            return (x + h,)
        def transition(x, state, h, target, rng):
            {line}
            return state[0][:], (state[0] + h,)
    """
    assert sample(write("s.py", source), line).posterior.x.values[0, :, 0].tolist() == [2, 3, 4]


@pytest.mark.parametrize("line", LINES)
def test_a_gradient_is_the_samplers_to_keep_and_to_change(write, line):
    source = f"""
        def transition(x, state, h, target, rng):
            {line}
            own = target.grad_log_density(x)
            own *= 0
            both = target.grad_log_density(x + h) - target.grad_log_density(x + 3 * h)
            return both - target.grad_log_density(x), state
    """
    assert sample(write("s.py", source), line).posterior.x.values[0, :, 0].tolist() == [3, 5, 7]


@pytest.mark.parametrize("line", LINES)
def test_an_infinite_coordinate_is_a_nan_each_time_that_it_is_proposed(write, line):
    source = f"""
        def propose(x, h, target, rng):
            {line}
            y = x.copy()
            y[-1] = np.inf if x[0] == 7 else h
            target.grad_log_density(y)
            return y, 0.0
    """
    tree = sample(write("s.py", source), line, start=7)
    assert tree.attrs["nan_count"] == 3
    assert np.all(tree.posterior.x == 7)
