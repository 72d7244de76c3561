"""The Bayesian lasso's partition function Z, the integral of exp(-|Ax - y|^2 / 2 - |x|_1)."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from chainsweep.errors import InputError
from chainsweep.mcmc.targets.fista import fista
from chainsweep.settings import Floats, unknown
from chainsweep.theory.arguments import counts, real, regression
from chainsweep.theory.fourier import mean_likelihood
from chainsweep.theory.rays import LassoRays, potential

DRAWS = 20_000
FEWEST_EFFECTIVE_DRAWS = 50
NUMBERS_AT_ONCE = 2**20


class Estimate(NamedTuple):
    """A value with its standard error, or with a bound on its error if nothing was random."""

    estimate: float
    standard_error: float


def log_partition(
    A: ArrayLike, y: ArrayLike, method: str = "mixture", draws: int = DRAWS, seed: int = 0
) -> Estimate:
    """Estimate log Z by the method `mixture`, `polar`, `prior` or `deterministic`.

    Where a few draws carry all the weight, this warns and the standard error is infinite.
    The deterministic method gives a bound on its error in place of a standard error.

    Parameters
    ----------
    A, y
        The n by p design matrix, and the n responses.
    method
        How Z is found.
    draws
        How many draws a random method takes.
    seed
        Seeds those draws.
    """
    A, y = regression(A, y)
    if method not in (methods := [*LOG_WEIGHTS, "deterministic"]):
        raise InputError(unknown("method", method, methods))
    draws = int(real("draws", counts("draws", draws, least=100, most=1e8)))
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more, got {seed!r:.60}")
    unexplained = 0.0
    if method == "mixture" or len(A) > A.shape[1]:
        A, y, unexplained = _orthogonal_rows(A, y)
    if method == "deterministic":
        log_z, error = _deterministic(A, y)
    else:
        log_z, error = _monte_carlo(A, y, method, draws, np.random.default_rng(seed))
    return Estimate(log_z - unexplained, error)


def log_partition_lower_bound(A: ArrayLike, y: ArrayLike) -> float:
    """Return Jensen's bound log(2^p det(I + 2AA')^(-1/2)), less the minimum of f (0 if y = 0).

    `A` and `y` are as for `log_partition`.
    """
    A, y = regression(A, y)
    log_determinant = np.log1p(2 * np.linalg.svdvals(A) ** 2).sum()
    return float(A.shape[1] * math.log(2) - log_determinant / 2 - potential(A, y, fista(A, y)))


def unit_ball_volume(
    A: ArrayLike, y: ArrayLike, method: str = "mixture", draws: int = DRAWS, seed: int = 0
) -> Estimate:
    """Estimate Z / p, the volume of the semi-norm's unit ball, with `log_partition`'s arguments."""
    A, y = regression(A, y)
    log_z, error = log_partition(A, y, method, draws, seed)
    volume = float(np.exp(log_z)) / A.shape[1]
    return Estimate(volume, volume * error if math.isfinite(error) else error)


def _orthogonal_rows(A: Floats, y: Floats) -> tuple[Floats, Floats, float]:
    """Return an equal problem with p rows at most, and the part of f that no x changes."""
    U, s, Vt = np.linalg.svd(A, full_matrices=False)
    fitted = U.T @ y
    unexplained = np.square(y - U @ fitted).sum() / 2 if len(s) < len(y) else 0.0
    return s[:, None] * Vt, fitted, float(unexplained)


def _deterministic(A: Floats, y: Floats) -> Estimate:
    log_prior_mass = A.shape[1] * math.log(2)
    mean, error = mean_likelihood(A, y, log_partition_lower_bound(A, y) - log_prior_mass)
    return Estimate(log_prior_mass + math.log(mean), error / mean)


def _monte_carlo(A: Floats, y: Floats, method: str, draws: int, rng: Generator) -> Estimate:
    centre = fista(A, y)
    batch = max(1, NUMBERS_AT_ONCE // A.size)
    sizes = [min(batch, draws - done) for done in range(0, draws, batch)]
    logs = np.concatenate([LOG_WEIGHTS[method](A, y, centre, size, rng) for size in sizes])
    weights = np.exp(logs - logs.max())
    log_z = float(logs.max() + np.log(weights.mean()))
    effective = weights.sum() ** 2 / np.square(weights).sum()
    if effective < FEWEST_EFFECTIVE_DRAWS:
        warnings.warn(
            f"the {method} estimate of log Z rests on {effective:.0f} of its {draws} draws, so it"
            " is likely too low and its error is unknown; try more draws or another method",
            RuntimeWarning,
            stacklevel=3,
        )
        return Estimate(log_z, math.inf)
    return Estimate(log_z, float(weights.std(ddof=1) / weights.mean() / math.sqrt(draws)))


def _polar(A: Floats, y: Floats, centre: Floats, size: int, rng: Generator) -> Floats:
    """The sphere's area times the radial integral along uniform directions."""
    p = len(centre)
    directions = rng.standard_normal((size, p))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    log_area = math.log(2) + p / 2 * math.log(math.pi) - math.lgamma(p / 2)
    return log_area + LassoRays(A, y, centre, directions).log_integral


def _prior(A: Floats, y: Floats, centre: Floats, size: int, rng: Generator) -> Floats:
    """The likelihood of Laplace draws."""
    x = rng.laplace(size=(size, len(centre)))
    return len(centre) * math.log(2) - np.square(x @ A.T - y).sum(axis=1) / 2


def _mixture(A: Floats, y: Floats, centre: Floats, size: int, rng: Generator) -> Floats:
    """The Gaussian evidence given the variances tau, of which the Laplace prior is a mixture."""
    # The prior's mean of 2 would never reach the variance that a large coefficient needs.
    means = 2 + np.abs(centre)
    tau = means * rng.standard_exponential((size, len(centre)))
    log_prior_ratio = np.log(means).sum() - tau @ (1 / 2 - 1 / means)
    covariance = np.eye(len(y)) + (tau[:, None, :] * A) @ A.T
    misfit = np.linalg.solve(covariance, y) @ y
    return log_prior_ratio - (np.linalg.slogdet(covariance).logabsdet + misfit) / 2


LOG_WEIGHTS = {"mixture": _mixture, "polar": _polar, "prior": _prior}
