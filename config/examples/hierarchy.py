"""Eight groups, each measured once with a known error, and a simulator of such data."""

import numpy as np
from scipy import stats

ERROR = np.array([15, 10, 16, 11, 9, 11, 10, 18])

parameters = {"mu": {}, "tau": {"lower": 0}, "z": {"shape": 8}}


def pointwise_log_likelihood(mu, tau, z, y):
    return stats.norm.logpdf(y, mu + tau * z, ERROR)


def log_density(mu, tau, z, y, tau_scale):
    prior = -0.5 * ((mu / 5) ** 2 + (tau / tau_scale) ** 2 + z @ z)
    return prior + pointwise_log_likelihood(mu, tau, z, y).sum()


def draw_prior(rng):
    return {"mu": rng.normal(0, 5), "tau": abs(rng.normal(0, 5)), "z": rng.normal(size=8)}


def draw_data(rng, mu, tau, z):
    return {"y": rng.normal(mu + tau * z, ERROR)}
