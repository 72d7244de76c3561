"""Stochastic-gradient Langevin dynamics (Welling and Teh, 2011), for the model of ridge.py."""

import numpy as np
from ridge import X, y

biased = True


def transition(x, state, h, target, rng, batch=50):
    rows = rng.integers(0, len(y), batch)
    target.charge(2 * batch / len(y))  # a gradient over all the rows costs two calls
    some = X[rows]
    slope = len(y) / batch * ((y[rows] - some @ x) @ some) - x
    return x + 0.5 * h * slope + np.sqrt(h) * rng.standard_normal(len(x)), state
