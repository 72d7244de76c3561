"""Stationary acceptance rates, and what rejection's constant M says about two samplers."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad
from scipy.special import lambertw, stdtr

from chainsweep.errors import InputError
from chainsweep.settings import Floats, canonical_name, unknown
from chainsweep.theory.arguments import counts, real, reals, together

SAMPLERS = ("rwm", "mala", "pcn", "ei_mala")
NORMAL_REACH = 12.0


def gaussian_acceptance(
    sampler: str, dimension: ArrayLike, h: ArrayLike, kappa: ArrayLike = 0.0
) -> Floats:
    """Return the acceptance on N(0, I / (1 + kappa)) of a sampler whose Gaussian part Q is I.

    Parameters
    ----------
    sampler
        `rwm`, `mala`, `pcn` or `ei_mala`. The last two need h <= 2.
    dimension
        The dimension d.
    h
        The step size.
    kappa
        The precision that the target has beyond Q, above -1.
    """
    if (name := canonical_name(str(sampler))) not in SAMPLERS:
        raise InputError(unknown("sampler", sampler, SAMPLERS))
    autoregressive = name in ("pcn", "ei_mala")
    d, h, kappa = together(
        dimension=counts("dimension", dimension, least=1),
        h=reals("h", h, above=0, most=2 if autoregressive else math.inf),
        kappa=reals("kappa", kappa, above=-1),
    )
    pull = h / 2 * {"rwm": 0, "pcn": 1}.get(name, 1 + kappa)
    variance = h * (1 - h / 4) if autoregressive else h
    return _linear_acceptance(d, pull, variance * (1 + kappa))


def independence_acceptance(dimension: ArrayLike, scale: ArrayLike) -> Floats:
    """Return the acceptance on N(0, I) of independent proposals from N(0, scale^2 I)."""
    d, scale = together(
        dimension=counts("dimension", dimension, least=1), scale=reals("scale", scale, above=0)
    )
    return _linear_acceptance(d, 1.0, scale**2)


def log_rejection_constant(dimension: ArrayLike, scale: ArrayLike) -> Floats:
    """Return log M for N(0, I) under N(0, scale^2 I). Rejection keeps one proposal in M."""
    d, scale = together(
        dimension=counts("dimension", dimension, least=1), scale=reals("scale", scale, least=1)
    )
    return d * np.log(scale)


def independence_bound(log_M: ArrayLike, n: ArrayLike = 1) -> Floats:
    """Return (1 - 1/M)^n, which bounds total variation from any start when pi <= M g.

    For the Bayesian lasso with its prior as g, log M = p log 2 - log Z.

    Parameters
    ----------
    log_M
        The log of M, at least 0.
    n
        The number of steps.
    """
    log_M, n = together(log_M=reals("log_M", log_M, least=0), n=counts("n", n, least=0))
    with np.errstate(divide="ignore"):
        log_rate = np.log1p(-np.exp(-log_M))
    return np.exp(n * np.where(n == 0, 0, log_rate))


def cauchy_rwm_acceptance(h: float = 1.0) -> float:
    """Return the acceptance of a random walk of variance h on the standard Cauchy law."""
    spread = math.sqrt(real("h", h, above=0))

    def given_jump(log_z: float) -> float:  # in log z, so that every scale of h is resolved
        z = math.exp(log_z)
        return z * _half_normal(z) * math.atan2(2, spread * z) * 2 / math.pi

    return quad(given_jump, -60, math.log(NORMAL_REACH), epsabs=0, epsrel=1e-11, limit=200)[0]


def cauchy_independence_acceptance(scale: float = 1.0) -> float:
    """Return the acceptance of independent N(0, scale^2) proposals on the standard Cauchy law.

    It is twice the chance that the proposal has the larger weight pi / g.
    """
    scale = real("scale", scale, least=1e-3, most=1e3)

    def lighter(z: float) -> float:
        # The weight is e^t / t, t = (1 + x^2) / (2 scale^2): it falls until t = 1, then rises.
        t = (scale**-2 + z * z) / 2
        level = max(-t * math.exp(-t), math.nextafter(-1 / math.e, 0))
        twin = -lambertw(level, -1 if t < 1 else 0).real
        other = math.sqrt(max(0, 2 * scale**2 * twin - 1))
        return _half_normal(z) * abs(math.atan(scale * z) - math.atan(other)) * 2 / math.pi

    return 2 * quad(lighter, 0, NORMAL_REACH, epsabs=1e-11, epsrel=1e-9, limit=500)[0]


def _linear_acceptance(d: Floats, pull: Floats | float, variance: Floats) -> Floats:
    """The acceptance on N(0, I) of the proposal (1 - pull) x + sqrt(variance) Z."""
    imbalance = np.abs(variance - pull * (2 - pull))
    return 2 * stdtr(d, -np.sqrt(d) * imbalance / (2 * np.sqrt(variance)))


def _half_normal(z: float) -> float:
    return math.sqrt(2 / math.pi) * math.exp(-z * z / 2)
