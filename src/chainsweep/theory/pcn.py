"""pCN on N(0, 1), where the law after n steps from x is N(a^n x, 1 - a^2n), a = 1 - h/2."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf, log_ndtr, ndtr

from chainsweep.settings import Floats
from chainsweep.theory.arguments import counts, real, reals, together
from chainsweep.theory.wasserstein import WassersteinBound, wasserstein_bound


def pcn_bound(h: float, delta: float = 1.0) -> WassersteinBound:
    """Bound total variation by the general theorem, with V = max(1, |x|).

    Parameters
    ----------
    h
        The step size.
    delta
        The margin that sets the coupling set's size, above 0.
    """
    h, delta = real("h", h, least=1e-12, below=2), real("delta", delta, above=0)
    a, sigma = 1 - h / 2, math.sqrt(h * (1 - h / 4))
    b = h / 2 + sigma * math.sqrt(2 / math.pi)
    gap = a * (2 * b + delta) / (h * sigma)  # a R / (2 sigma)
    log_epsilon = math.log(2) + log_ndtr(-gap) if gap > 1 else math.log1p(-erf(gap / math.sqrt(2)))
    return wasserstein_bound(log_epsilon, a, b, delta)


def pcn_total_variation(h: ArrayLike, x: ArrayLike, n: ArrayLike) -> Floats:
    """Return the exact total variation distance to N(0, 1) after n steps of size h from x."""
    x, memory, sd = _law(h, "x", x, n)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        log_variance = np.where(memory < 0.5, np.log1p(-(memory**2)), 2 * np.log(sd))
        loss = np.where(memory < 1e-8, 1, -log_variance / memory**2)
        # The chain's density is the larger between the two points where the densities cross.
        width = x + sd * np.hypot(x, memory * np.sqrt(loss))
        near, far = memory / width * (x * x - sd * sd * loss), np.minimum(width / memory, 1e100)
        distance = _cdf_excess(far, x, memory, sd) - _cdf_excess(near, x, memory, sd)
    return np.select([sd == 0, memory == 0], [1.0, 0.0], distance)[()]


def pcn_wasserstein(h: ArrayLike, x: ArrayLike, n: ArrayLike) -> Floats:
    """Return the W1 distance to N(0, 1) after n steps of size h from x: E|a^n x + (1 - sd) Z|."""
    x, memory, sd = _law(h, "x", x, n)
    with np.errstate(over="ignore"):
        ratio = x * (1 + sd) / np.maximum(memory, np.finfo(float).tiny)
        spread = memory / (1 + sd) * 2 * _normal(ratio)
    return memory * (spread + x * erf(ratio / math.sqrt(2)))


def pcn_survival(h: ArrayLike, distance: ArrayLike, n: ArrayLike) -> Floats:
    """Return the chance that two reflection-coupled chains have not met after n steps.

    This holds in every dimension, the initial distance being measured in the norm of Q.
    The chains start `distance` apart, and take steps of size h.
    """
    distance, memory, sd = _law(h, "distance", reals("distance", distance, least=0), n)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(distance == 0, 0, erf(memory * distance / (math.sqrt(8) * sd)))[()]


def _law(h: ArrayLike, name: str, start: ArrayLike, n: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Return |start|, a^n and the standard deviation after n steps."""
    h, start, n = together(
        h=reals("h", h, above=0, most=2), **{name: reals(name, start)}, n=counts("n", n, least=0)
    )
    with np.errstate(divide="ignore"):
        log_memory = n * np.where(n == 0, 0, np.log1p(-h / 2))
    return np.abs(start), np.exp(log_memory), np.sqrt(np.abs(np.expm1(2 * log_memory)))


def _cdf_excess(z: Floats, x: Floats, memory: Floats, sd: Floats) -> Floats:
    """The chain's CDF at z less the target's, to full relative accuracy even when both agree."""
    shift = memory * (z * memory / (1 + sd) - x) / sd
    direct = ndtr((z - memory * x) / sd) - ndtr(z)
    return np.where(np.abs(shift) < 1e-5, shift * _normal(z + shift / 2), direct)


def _normal(z: Floats) -> Floats:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
