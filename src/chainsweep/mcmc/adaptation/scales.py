"""The diagonal part of a learnt metric."""

import math

import numpy as np

from chainsweep.compiler.jit import jit_noalloc
from chainsweep.compiler.simd.elementary import exp, log
from chainsweep.mcmc.adaptation.window import DRAWS, WHOLE
from chainsweep.settings import Floats

WELL_MIXED = 16  # effective draws, which a random walk seems to have once in 2,000 times
WIDENING = 1e6  # of the variance of a coordinate whose steps were lost in rounding
STANDS_OUT = 16.0  # a squared deviation, in units of the noise


def best_variance(spreads: Floats, effective_draws: Floats) -> Floats:
    """The metric's variance along some axes, from the variances there of draws and any gradients.

    √(var x / var g) minimises the Fisher divergence from a normal (Seyboldt, Carlson and
    Carpenter). For a normal it is exact, however little of it the chain has seen. It is at most
    var x, unless the chain has yet to explore or walls hold it in. Gradients do not show walls.
    """
    if len(spreads) == 1:
        return spreads[DRAWS]
    draws, gradients = np.sqrt(spreads)
    walled = (gradients == 0) | ((effective_draws > WELL_MIXED) & (draws * gradients < 0.5))
    return np.where(walled, spreads[DRAWS], draws / gradients)


def effective_draws(squared_jumps: Floats, variance: Floats) -> Floats:
    """About how many independent draws a series is worth. For a random walk it is 1.5."""
    return squared_jumps / (4 * variance)


def fit_scales(spreads: Floats, jumps: Floats, scale: Floats, widths: Floats | None) -> Floats:
    """Return the scales that a window shows, as far as they differ by more than noise.

    `spreads` are its `variances`, `jumps` its sums of squared jumps, and `scale` what it ran with.
    Given `widths`, the scales are shrunk toward a multiple of those, and not toward each other.
    """
    whole = spreads[DRAWS, WHOLE]
    found = best_variance(spreads, effective_draws(jumps, whole))
    found[WHOLE] = np.where(whole == 0, WIDENING * scale * scale, found[WHOLE])
    found[WHOLE] = np.where(_usable(found[WHOLE]), found[WHOLE], scale * scale)
    found = np.sqrt(np.where(_usable(found), found, found[WHOLE]))
    if widths is None:
        return without_noise(found)
    return widths * without_noise(found / widths, at_least_one=True)


def _usable(variance: Floats) -> np.ndarray:
    return (variance > 1e-280) & (variance < 1e280)


def without_noise(measured: Floats, at_least_one: bool = False) -> Floats:
    """Shrink positive numbers toward their geometric mean, as far as their differences are noise.

    `measured` has three rows: two independent measurements, and their combination. The gap
    between the two gives the noise. The shrinkage is James and Stein's, with a margin, but a
    number that stands far out from the noise is kept even if it is the only one.
    """
    logs = np.empty(measured.shape)
    _logarithms(measured.ravel(), logs.ravel())
    d, centres = measured.shape[1], logs.sum(axis=1, keepdims=True) / measured.shape[1]
    first, second, deviation = logs - centres
    noise, squares = 0.25 * (first - second) ** 2, deviation * deviation + 1e-300
    typical = noise.sum() / d
    signal = 1 - (1 + math.sqrt(8 / d)) * typical * d / squares.sum()
    own_signal = 1 - STANDS_OUT * np.maximum(noise, typical) / squares
    centre = max(centres[WHOLE, 0], 0.0) if at_least_one else centres[WHOLE, 0]
    result = centre + deviation * np.maximum(own_signal, max(signal, 0.0))
    _exponentials(result)
    return result


@jit_noalloc
def _logarithms(values: Floats, out: Floats) -> None:
    for k in range(len(values)):
        out[k] = log(values[k])


@jit_noalloc
def _exponentials(values: Floats) -> None:
    for k in range(len(values)):
        values[k] = exp(values[k])
