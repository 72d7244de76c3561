"""MALA whose drift is tamed, so that a steep tail cannot throw it far."""

import numpy as np

best_acceptance = 0.574  # for `h: auto`


def drift(x, h, target):
    slope = target.grad_log_density(x)
    return 0.5 * h * slope / (1 + 0.1 * h * np.abs(slope))


def propose(x, h, target, rng):
    z = rng.standard_normal(len(x))
    y = x + drift(x, h, target) + np.sqrt(h) * z
    back = x - y - drift(y, h, target)
    return y, 0.5 * (z @ z - back @ back / h)
