"""Bounds on the chance that a log-concave law lies past q times its radial mode."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from chainsweep.diagnostics import concentration
from chainsweep.settings import Floats
from chainsweep.theory.arguments import counts, reals, together

LARGEST_DIMENSION = 1e10  # the bound sums 20 sqrt(d) terms


def log_concentration_bound(q: ArrayLike, dimension: ArrayLike) -> Floats:
    """Return log P(q, d), where P = d e^k Gamma(d, kq) / k^d and k = d - 1. P may exceed 1.

    Parameters
    ----------
    q
        The multiple of the radial mode.
    dimension
        The dimension d, at least 2.
    """
    q, d = _with_dimension(reals("q", q, least=0), dimension)
    return np.vectorize(concentration.log_concentration_bound)(q, d)[()]


def log_natalini_bound(q: ArrayLike, dimension: ArrayLike) -> Floats:
    """Return the log of Natalini and Palumbo's upper estimate of P(q, dimension), for q > 1."""
    q, d = _with_dimension(reals("q", q, above=1), dimension)
    return np.log1p(1 / (d - 1)) + d * np.log(q) - (d - 1) * (q - 1) - np.log(q - 1)


def log_sharp_concentration_bound(q: ArrayLike, dimension: ArrayLike) -> Floats:
    """Return the log of P(q, d) / (1 + P(1, d)), a sharper `log_concentration_bound` for q >= 1."""
    log_bound = log_concentration_bound(reals("q", q, least=1), dimension)
    return log_bound - np.logaddexp(0, log_concentration_bound(1, dimension))


def concentration_level(dimension: ArrayLike, probability: ArrayLike = 0.001) -> Floats:
    """Return the q that solves P(q, dimension) = probability, for a dimension of 2 or more."""
    probability, d = _with_dimension(reals("probability", probability, above=0, below=1), dimension)
    return np.vectorize(concentration.concentration_level)(d, probability)[()]


def gaussian_radial_tail(q: ArrayLike, dimension: ArrayLike) -> Floats:
    """Return the exact chance that `log_concentration_bound` bounds, when the law is Gaussian."""
    q, d = _with_dimension(reals("q", q, least=0), dimension)
    return chdtrc(d, q * q * (d - 1))


def _with_dimension(level: Floats, dimension: ArrayLike) -> tuple[Floats, ...]:
    d = counts("dimension", dimension, least=2, most=LARGEST_DIMENSION)
    return together(level=level, dimension=d)
