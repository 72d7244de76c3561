"""The tails that take more than a line. Each function gives the logarithms of both."""

import contextvars
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import exp, inf, log, log1p
from numpy.polynomial import legendre
from scipy.special import erfcx, i0e, log_ndtr

from chainsweep.compiler.graph.nodes import CURRENT, Graph
from chainsweep.compiler.record.arrays import elementwise, is_traced
from chainsweep.compiler.record.library.distributions.family import LOG_2, log1mexp, unless
from chainsweep.compiler.record.library.special_functions import Tails

POINTS = 32  # of the quadrature
FALL = 38.0  # an integrand is followed until its logarithm has fallen by this much


def on_arrays(tails: Callable[..., Tails], *operands: Any) -> list[Any]:
    """Apply a formula on nodes to traced values or to data."""
    if is_traced(operands):
        return [elementwise(lambda *x, k=k: tails(*x)[k], *operands) for k in (0, 1)]
    full = np.broadcast_arrays(*operands)

    def evaluate() -> list[Any]:
        CURRENT.set(graph := Graph(1))
        found = tails(*(graph.data(np.append(x, 1.0)) for x in full))  # so that none is empty
        return [np.resize(x.value, full[0].shape) for x in found]

    return contextvars.copy_context().run(evaluate)


def _with_complement(near: Any, is_lower: Any) -> tuple[Any, Any]:
    far = log1mexp(near)
    return np.where(is_lower, near, far), np.where(is_lower, far, near)


@functools.cache
def _gauss_legendre() -> tuple[Any, Any]:
    """On the unit interval. LAPACK's points are rounded and found again, as their bits vary."""
    series = np.arange(POINTS + 1) == POINTS
    x, slope = legendre.leggauss(POINTS)[0].round(6), legendre.legder(series)
    for _ in range(3):
        x = x - legendre.legval(x, series) / legendre.legval(x, slope)
    return (1 + x) / 2, 1 / ((1 - x * x) * legendre.legval(x, slope) ** 2)


def _average(integrand: Callable[[Any], Any], length: Any) -> Any:
    """Of a smooth function, between zero and each length."""
    points, weights = (x.reshape(-1, *[1] * np.ndim(length)) for x in _gauss_legendre())
    return np.sum(weights * integrand(points * length), axis=0)


def by_log_hazard(u: Any) -> tuple[Any, Any]:
    """Where the cumulative hazard is e^u, which may underflow."""
    return np.where(u < -FALL, u, log1mexp(-exp(u))), -exp(u)


def _mills(x: Any) -> Any:
    """Φ(-x) e^(x² / 2)."""
    return 0.5 * erfcx(x * math.sqrt(0.5))


def normal_pair(a: Any, gap: Any) -> tuple[Any, Any]:
    """Φ(a) + r and Φ(-a) - r, where r = Φ(-b) e^((b² - a²) / 2) and b = a + gap."""
    b = a + gap
    r = np.where(b > 0, log(_mills(b)) - 0.5 * (a * a), log_ndtr(-b) + gap * (a + 0.5 * gap))
    share = np.where(a > 0, log(_mills(b) / _mills(a)), r - log_ndtr(-a))
    plus, minus = np.logaddexp(log_ndtr(a), r), log_ndtr(-a) + log1mexp(share)
    return _with_complement(np.where(plus < -LOG_2, plus, minus), plus < -LOG_2)


def skew_normal(z: Any, skew: Any) -> tuple[Any, Any]:
    """The lighter tail is an integral that does not cancel, and both add up to twice a normal's."""
    distance, inward = np.where(z > 0, z, -z), np.where(z > 0, -skew, skew)
    size, stretch = np.where(inward < 0, -inward, inward), np.sqrt(1 + skew * skew)
    start = distance * stretch
    length = 2 * FALL / (np.sqrt(start * start + 2 * FALL) + start)
    average = _average(
        lambda u: exp(-u * (start + 0.5 * u)) * _mills(size / stretch * (start + u)), length
    )
    light = log(average * length / stretch * math.sqrt(2 / math.pi)) - 0.5 * (start * start)
    both = LOG_2 + log_ndtr(-distance)
    return _with_complement(np.where(inward < 0, both + log1p(-exp(light - both)), light), z <= 0)


def von_mises(z: Any, kappa: Any) -> tuple[Any, Any]:
    """The cdf and its logarithm. As in SciPy, it rises by one with each turn of the circle."""
    turns = np.rint(z / math.tau)
    angle = z - math.tau * turns
    start = np.where(angle < 0, -angle, angle)
    height = np.sin(0.5 * start) ** 2
    is_short = 2 * kappa * (1 - height) > FALL
    end = np.where(is_short, 2 * np.arcsin(np.sqrt(height + 0.5 * FALL / kappa)), math.pi)
    average = _average(
        lambda u: exp(-2 * kappa * np.sin(start + 0.5 * u) * np.sin(0.5 * u)), end - start
    )
    factor, exponent = average * (end - start) / (math.tau * i0e(kappa)), -2 * kappa * height
    outer = factor * exp(exponent)
    cdf = turns + np.where(angle < 0, outer, 1 - outer)
    within = np.where(angle < 0, log(factor) + exponent, log1p(-outer))
    return cdf, np.where(turns == 0, within, log(cdf))


def summed(mass: Callable[..., Any], k: Any, n: Any, *shapes: Any) -> list[Any]:
    """By adding up the log `mass` of each count from 0 to n."""
    if is_traced(n):
        raise ValueError("its n depends on the parameters")
    most = int(np.max(n, initial=0, where=np.isfinite(n)))
    counts = np.arange(most + 1.0).reshape(-1, *[1] * max(map(np.ndim, (k, n, *shapes))))
    masses = unless(counts > n, -inf, mass(np.minimum(counts, n), n, *shapes))
    return [np.logaddexp.reduce(np.where(out, -inf, masses)) for out in (counts > k, counts <= k)]
