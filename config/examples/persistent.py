"""Horowitz's sampler: one leapfrog step, with a momentum that is only partly refreshed."""

import numpy as np


def init(x, h, target, rng):
    return (rng.standard_normal(len(x)),)


def transition(x, state, h, target, rng, persistence=0.9):
    noise = rng.standard_normal(len(x))
    p = persistence * state[0] + np.sqrt(1 - persistence**2) * noise
    halfway = p + 0.5 * np.sqrt(h) * target.grad_log_density(x)
    y = x + np.sqrt(h) * halfway
    q = halfway + 0.5 * np.sqrt(h) * target.grad_log_density(y)
    log_ratio = target.log_density(y) - target.log_density(x) + 0.5 * (p @ p - q @ q)
    if log_ratio > -rng.exponential():
        return y, (q,)
    return x, (-p,)
