"""Linear regression on 1,000 simulated rows, with unit noise and a standard normal prior."""

import numpy as np

_rng = np.random.default_rng(0)
X = _rng.standard_normal((1000, 5))
y = X @ np.linspace(-1, 1, 5) + _rng.standard_normal(1000)

dimension = 5


def log_density(x):
    return -0.5 * np.sum((y - X @ x) ** 2) - 0.5 * (x @ x)


def draw(dimension, rng):
    """The posterior is normal, so its exact draws serve as the truth."""
    covariance = np.linalg.inv(X.T @ X + np.eye(dimension))
    return covariance @ (X.T @ y) + np.linalg.cholesky(covariance) @ rng.standard_normal(dimension)
