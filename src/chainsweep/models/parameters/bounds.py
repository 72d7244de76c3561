"""The map from a free coordinate u to a number within bounds: a logarithm, or a logit.

Two rules keep wide bounds harmless:

- Floats are densest at 0, so a value is built up from the point of its range that is nearest to
  0. Built up from a bound of -1e15, it could only be a multiple of 1/8.
- A bound beyond `FAR` stands for "anything", so u is placed and scaled as it would be without that
  bound. Otherwise chains would start at 1e14, and have to find a posterior of width 1e-16 in u.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.simd import ieee
from chainsweep.settings import Floats

FAR = 1e6


def kinds(lower: Floats, upper: Floats) -> Any:
    """A number for each entry. Those of one kind share their formula in `between`."""
    return np.isfinite(lower) + 2 * np.isfinite(upper) + 4 * (lower < 0) + 8 * (upper > 0)


def spans_zero(lower: Floats, upper: Floats) -> NDArray[np.bool_]:
    return (lower < 0) & (upper > 0)


def log_expit(u: Any) -> Any:
    return -np.logaddexp(0.0, -u)


@np.errstate(all="ignore")
def _unit(lower: Floats, upper: Floats) -> Floats:
    """The length in u of one unit of the logarithm or logit. Between far bounds, u is the value."""
    slope = 1 / (1 / upper - 1 / lower)
    return np.where(spans_zero(lower, upper) & (slope > FAR) & (slope < np.inf), slope, 1.0)


@np.errstate(all="ignore")
def logit_origin(lower: Floats, upper: Floats) -> Floats:
    """The logit at u = 0, between two bounds."""
    nearer = np.maximum(np.minimum(abs(lower), abs(upper)), 1.0)
    reach = (upper - lower) / nearer
    beside_nearer = np.where(reach > FAR, ieee.log(reach), 0.0) * np.where(upper > 0, -1, 1)
    return np.where(spans_zero(lower, upper), ieee.log(-lower) - ieee.log(upper), beside_nearer)


def logit(u: Any, lower: Floats, upper: Floats) -> Any:
    """That of the share of the way from one bound to the other."""
    return u / _unit(lower, upper) + logit_origin(lower, upper)


def between(u: Any, lower: Floats, upper: Floats) -> tuple[Any, Any]:
    """The values, and their log Jacobian, for entries of one kind."""
    has_lower, has_upper = np.isfinite(lower).all(), np.isfinite(upper).all()
    if not (has_lower or has_upper):
        return u, 0.0
    if has_lower and has_upper:
        return _between_two(u, lower, upper)
    bound, unit = lower if has_lower else upper, _unit(lower, upper)
    if spans_zero(lower, upper).all():
        return -bound * np.expm1(u / unit), np.sum(u / unit + ieee.log(abs(bound) / unit))
    return bound + np.exp(u) if has_lower else bound - np.exp(u), np.sum(u)


def _between_two(u: Any, lower: Floats, upper: Floats) -> tuple[Any, Any]:
    if (upper <= 0).all():
        value, log_jacobian = _between_two(-u, -upper, -lower)
        return -value, log_jacobian
    odds, width, unit = logit(u, lower, upper), upper - lower, _unit(lower, upper)
    log_share = log_expit(odds)
    if spans_zero(lower, upper).all():
        rises = u > 0
        fall, nearer = np.where(rises, -u, u) / unit, np.where(rises, upper, lower)
        balance = np.where(rises, -upper / lower, -lower / upper)
        value = -nearer * np.expm1(fall) / (1 + balance * np.exp(fall))
    else:
        value = lower + width * np.exp(log_share)
        if np.any(lower + width > upper):  # by rounding
            value = np.minimum(value, upper)
    return value, np.sum(2 * log_share - odds + ieee.log(width / unit))


def free_between(value: Floats, lower: Floats, upper: Floats) -> Floats:
    """The inverse of `between`, for entries of any kinds."""
    from_zero = spans_zero(lower, upper)
    above, below = (
        np.asarray(np.where(from_zero, ieee.log1p(-value / bound), ieee.log(abs(value - bound))))
        for bound in (lower, upper)
    )
    both = above - below - np.where(from_zero, 0.0, logit_origin(lower, upper))
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    free = np.select([has_lower & has_upper, has_lower, has_upper], [both, above, below], value)
    return free * _unit(lower, upper)
