"""Estimates of time, which order the runs and set the lengths of checks. Nothing is timed."""

import numpy as np
from kernels import build_run

from chainsweep.mcmc.checks.effort import call_seconds

Y = np.linspace(-1, 1, 100_000)


def setup_of(function):
    return build_run(function, "rwm", dimension=1).setup


def test_a_counted_operation_is_charged_what_a_core_takes_for_it():
    """That is about 0.05 ns. A check allows for a machine a few times slower."""
    setup = setup_of(lambda x: -np.sum(np.cosh(Y - x[0])))
    assert 0.03e-9 < setup.step_seconds / setup.target.work < 0.1e-9
    assert 2 < call_seconds(setup.target) / setup.step_seconds < 5


def test_work_that_is_only_guessed_at_has_no_discount():
    untraced = setup_of(lambda x: -float(x.tobytes() != b"") * np.sum(x * x))
    for target in untraced.target, build_run("gaussian", "rwm", dimension=9).setup.target:
        assert target.leading_work == target.work
