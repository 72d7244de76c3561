import numpy as np
import pytest

from chainsweep.compiler.program import compile_density
from chainsweep.models.stan.loading import checked_source, stan_model


def _answers(function, points):
    grads = np.empty_like(points)
    values = np.array(
        [function.value_and_grad(x, out) for x, out in zip(points, grads, strict=True)]
    )
    return values, grads


@pytest.fixture(scope="session")
def assert_agrees():
    """stanli is the judge: of the support, of the value up to a constant, and of the gradient."""

    def check(model, points, tolerance=1e-8):
        assert model.traced, model.recording
        theirs, their_grads = _answers(model.by_library(), points)
        ours, our_grads = _answers(compile_density(model.traced), points)
        inside = np.isfinite(theirs)
        assert inside.sum() >= 2, model.explain_nan(points[~inside][0])
        assert (np.isfinite(ours) == inside).all()
        assert np.ptp((ours - theirs)[inside]) < tolerance * (1 + abs(theirs[inside]).max())
        for found, truth in zip(our_grads[inside], their_grads[inside], strict=True):
            np.testing.assert_allclose(found, truth, 0, tolerance * (1 + abs(truth).max()))
        return inside

    return check


@pytest.fixture
def load(program, tmp_path):
    return lambda code, **data: stan_model(checked_source(tmp_path / program(code)), data, None)


@pytest.fixture
def agrees(load, assert_agrees):
    """Compare a program with stanli at some points, and give its model."""

    def check(code, data=(), tolerance=1e-8, rejects=False):
        model = load(code, **dict(data))
        points = np.random.default_rng(1).uniform(-1, 1, (12 if rejects else 4, model.dimension))
        assert assert_agrees(model, points, tolerance).all() != rejects
        return model

    return check
