"""Machine code is shared between programs, and between the iterations of a loop."""

import functools

import numpy as np
import pytest
from tracing import trace

from chainsweep.compiler.emit import machine

y = np.linspace(-2, 2, 21)


def test_other_data_of_the_same_shape_use_the_same_machine_code():
    def density(data, scale):
        return trace(lambda x: -np.sum((data - x[0]) ** 2) / scale, 1)

    first, second = density(y, 3.0), density(y + 1, 7.0)
    assert first.vector_address == second.vector_address
    assert second.log_density(np.ones(1)) == pytest.approx(-np.sum(y**2) / 7)


@pytest.mark.slow
def test_the_iterations_of_a_long_loop_share_their_code(monkeypatch):
    def function(x, series):
        level, total = x[0], 0.0
        for value in series:
            level = x[1] * level + np.tanh(x[2] * value)
            total += np.logaddexp(level, x[3])
        return total

    lines, longest = [], []
    monkeypatch.setattr(machine, "address", lambda text, _: lines.append(text.count("\n")))
    for length in 600, 3000:
        series = abs(np.random.default_rng(0).normal(size=length))
        trace(functools.partial(function, series=series), 4)
        longest.append(max(lines))
    assert longest[1] < 2 * longest[0]
