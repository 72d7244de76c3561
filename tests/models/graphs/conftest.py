from pathlib import Path

import numpy as np
import pytest

from chainsweep.experiment.grid import build_grid


@pytest.fixture
def target_of():
    def build(model, **keys):
        experiment = {"target": {"name": model, **keys}, "samplers": "nuts"}
        return build_grid(experiment, Path.cwd()).setups[0].target

    return build


@pytest.fixture
def assert_agrees():
    """`truth` gives the log density and its gradient, by the library's own public calls."""

    def check(target, truth, route="tracer"):
        assert target.compiled_by == route, target.notice()
        assert not target.model.compare([])
        density, centre = target.density(), getattr(target.model, "centre", None)
        points = np.random.default_rng(0).uniform(-0.5, 0.5, (3, target.dimension))
        for x in points + (0 if centre is None else centre):
            value, gradient = truth(x)
            assert np.isfinite(value)
            found = density.value_and_grad(x, out := np.empty(len(x)))
            assert found == pytest.approx(value, 1e-7)
            np.testing.assert_allclose(out, gradient, 0, 1e-6 * (1 + abs(gradient).max()))

    return check
