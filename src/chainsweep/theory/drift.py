"""Drift and small-set constants of a random walk in one dimension, by quadrature.

`log_density` and `V` take an array of points. The grids resolve a continuous density whose
features are wider than about sqrt(h) / 100. The results are numerical evidence, not proofs.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import erfcx

from chainsweep.errors import InputError
from chainsweep.settings import Floats
from chainsweep.theory.arguments import real, reals, together

Function = Callable[[Floats], Floats]
REACH = 10  # standard deviations of the proposal
JUMPS = 2**15 + 1
STARTS = 201


def drift_ratio(log_density: Function, V: Function, h: float, x: ArrayLike) -> Floats:
    """Return PV(x) / V(x) for a random walk of variance h.

    Parameters
    ----------
    log_density
        Maps an array of points to the log density, up to a constant.
    V
        Maps an array of points to the drift function, at least 1.
    h
        The random walk's variance.
    x
        Points where the density is positive.
    """
    x = reals("x", x)
    if np.isneginf(_log_density(log_density, x.ravel())).any():
        raise InputError("x must lie where the density is positive")
    change = np.vectorize(_expected_change(log_density, V, h))(x)
    return 1 + change / _lyapunov(V, x.ravel()).reshape(x.shape)


def drift_constant(
    log_density: Function, V: Function, h: float, lambda_: float, within: ArrayLike = (-20, 20)
) -> float:
    """Return the least b with PV <= lambda V + b on an interval, at whose ends PV <= lambda V.

    The interval is `within`, as (low, high), and `lambda_` is in [0, 1). The other arguments are as
    for `drift_ratio`.
    """
    lambda_ = real("lambda_", lambda_, least=0, below=1)
    change = _expected_change(log_density, V, h)

    def excess(x: float) -> float:
        point = np.array([x])
        if np.isneginf(_log_density(log_density, point)[0]):
            return 0.0  # the chain is never here
        return change(x) + (1 - lambda_) * _lyapunov(V, point)[0]

    starts = _grid("within", within)
    values = np.array([excess(x) for x in starts])
    if max(values[0], values[-1]) > 0:
        raise InputError(
            f"PV > {lambda_:g} V at an end of [{starts[0]:g}, {starts[-1]:g}], so no drift is"
            " shown; raise lambda_, widen `within` or choose another V"
        )
    best = values.argmax()
    if values[best] <= 0:
        raise InputError("the grid over `within` misses the bulk of the density; move or narrow it")
    around = starts[best - 1], starts[best + 1]
    peak = minimize_scalar(lambda x: -excess(x), bounds=around, method="bounded")
    return float(max(values[best], -peak.fun))


def small_set_constant(log_density: Function, h: float, interval: ArrayLike = (-1, 1)) -> float:
    """Return epsilon, the mass that accepted moves from all points of the interval share.

    The `interval` is (low, high). The other arguments are as for `drift_ratio`.
    """
    spread = math.sqrt(real("h", h, above=0))
    starts = _grid("interval", interval)
    heights = _log_density(log_density, starts)
    if np.isneginf(heights).any():
        raise InputError("the interval must lie where the density is positive")
    ends = starts.mean() + spread * np.linspace(-REACH, REACH, JUMPS)
    arrivals = _log_density(log_density, ends)
    lowest = np.zeros(JUMPS)
    for start, height in zip(starts, heights, strict=True):
        log_move = np.minimum(0, arrivals - height) - np.square((ends - start) / spread) / 2
        lowest = np.minimum(lowest, log_move)
    return float(np.trapezoid(np.exp(lowest), ends) / (spread * math.sqrt(2 * math.pi)))


def laplace_drift_limit(s: ArrayLike, h: ArrayLike) -> Floats:
    """Return the limit of PV / V far out, on exp(-|x|) with V = exp(s |x|): a floor on lambda.

    Parameters
    ----------
    s
        The rate of growth of V, in (0, 1).
    h
        The random walk's variance.
    """
    s, h = together(s=reals("s", s, above=0, below=1), h=reals("h", h, above=0))
    scale = np.sqrt(h / 2)  # E[exp(-t Z); Z > 0] = erfcx(t scale) / 2
    return (1 + erfcx(s * scale) + erfcx((1 - s) * scale) - erfcx(scale)) / 2


def _expected_change(log_density: Function, V: Function, h: float) -> Callable[[float], float]:
    """Return the function PV - V."""
    z = np.linspace(-REACH, REACH, JUMPS)
    jumps, weights = math.sqrt(real("h", h, above=0)) * z, np.exp(-z * z / 2)
    weights /= weights.sum()

    def change(x: float) -> float:
        heights, values = _log_density(log_density, x + jumps), _lyapunov(V, x + jumps)
        accepted = np.exp(np.minimum(0, heights - heights[JUMPS // 2]))
        return float((weights * accepted * (values - values[JUMPS // 2])).sum())

    return change


def _grid(name: str, interval: ArrayLike) -> Floats:
    ends = reals(name, interval)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise InputError(f"{name} must be (low, high) with low < high, got {interval!r:.60}")
    return np.linspace(ends[0], ends[1], STARTS)


def _log_density(log_density: Function, x: Floats) -> Floats:
    heights = _evaluate("log_density", log_density, x)
    if not (heights < math.inf).all():
        raise InputError("log_density must be finite, or -inf where the density is 0")
    return heights


def _lyapunov(V: Function, x: Floats) -> Floats:
    return reals("V", _evaluate("V", V, x), least=1)


def _evaluate(name: str, function: Function, x: Floats) -> Floats:
    demand = f"{name} must be a function that maps an array of points to one number each"
    try:
        return np.asarray(function(x), dtype=float).reshape(x.shape)
    except (TypeError, ValueError) as error:
        raise InputError(f"{demand} ({error})") from error
