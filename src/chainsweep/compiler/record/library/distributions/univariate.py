"""The formulas of distributions on the line."""

from typing import Any

import numpy as np
from numpy import exp, expm1, inf, log, log1p
from scipy.special import betaln, erf, gammaln, i0e, log_expit, log_ndtr, ndtri

from chainsweep.compiler.record.library.distributions.family import (
    LOG_2,
    Circular,
    Continuous,
    Standardised,
    both,
    is_data,
    log1mexp,
    times_log,
    unless,
)
from chainsweep.compiler.record.library.distributions.tails import (
    by_log_hazard,
    normal_pair,
    on_arrays,
    skew_normal,
    von_mises,
)
from chainsweep.compiler.record.library.special_functions import (
    MOST_FREEDOM,
    beta_tails,
    gamma_tails,
    gennorm_tails,
    odds_tails,
    student_tails,
)

LOG_PI, LOG_ROOT_TAU = 1.1447298858494002, 0.9189385332046728
HALF_LINE, UNIT = (0, inf), (0, 1)


def _any(*shapes: Any) -> Any:
    return np.True_


def _student(x: Standardised, df: Any) -> Any:
    df = unless(df > MOST_FREEDOM, MOST_FREEDOM, df)
    exact = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * (log(df) + LOG_PI)
    constant = unless(df > 1e4, -LOG_ROOT_TAU - 0.25 / df, exact)  # where the gammas would cancel
    return -(df + 1) / 2 * log1p(x.z * x.z * (1 / df)), constant


def _log_normal_mass(a: Any, b: Any) -> Any:
    """log(Φ(b) - Φ(a)), taken in the left tail, where Φ keeps its digits."""
    a, b = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    unbounded = a == -inf
    return log_ndtr(b) + unless(unbounded, 0.0, log1mexp(log_ndtr(a) - log_ndtr(b)))


def _laplace_logcdf(z: Any) -> Any:
    return np.where(z < 0, z - LOG_2, log1p(-0.5 * exp(-z)))


def _pareto_log(x: Standardised, c: Any) -> Any:
    """The cumulative hazard of the generalised Pareto distribution.

    Near c = 0 the slope of the quotient cancels, so there it is a series.
    """
    u = c * x.z
    if is_data(c):
        return unless(c == 0, x.z, log1p(u) / c)
    return np.where(abs(u) < 1e-4, x.z * (1 - u * (1 / 2 - u * (1 / 3 - u / 4))), log1p(u) / c)


def _extreme_value(x: Standardised, c: Any) -> Any:
    hazard = _pareto_log(x, -c)
    return -exp(-hazard) - (1 - c) * hazard, 0


CONTINUOUS = (
    Continuous(
        "norm",
        lambda x: (-0.5 * (x.z * x.z), -LOG_ROOT_TAU),
        logcdf=lambda x: log_ndtr(x.z),
        logsf=lambda x: log_ndtr(-x.z),
        quantile=ndtri,
    ),
    Continuous(
        "halfnorm",
        lambda x: (-0.5 * (x.z * x.z), LOG_2 - LOG_ROOT_TAU),
        HALF_LINE,
        logcdf=lambda x: log(erf(x.z * 0.5**0.5)),
        logsf=lambda x: LOG_2 + log_ndtr(-x.z),
    ),
    Continuous(
        "lognorm",
        lambda x, s: (-0.5 * (x.log * (1 / s)) ** 2 - x.log, -log(s) - LOG_ROOT_TAU),
        HALF_LINE,
        closed=False,
        logcdf=lambda x, s: log_ndtr(x.log / s),
        logsf=lambda x, s: log_ndtr(-x.log / s),
        quantile=lambda q, s: exp(s * ndtri(q)),
    ),
    Continuous(
        "truncnorm",
        lambda x, a, b: (-0.5 * (x.z * x.z), -LOG_ROOT_TAU - _log_normal_mass(a, b)),
        lambda a, b: (a, b),
        valid=lambda a, b: a < b,
        logcdf=lambda x, a, b: _log_normal_mass(a, x.z) - _log_normal_mass(a, b),
        logsf=lambda x, a, b: _log_normal_mass(x.z, b) - _log_normal_mass(a, b),
    ),
    Continuous(
        "skewnorm",
        lambda x, a: (log_ndtr(a * x.z) - 0.5 * (x.z * x.z), LOG_2 - LOG_ROOT_TAU),
        valid=_any,
        tails=lambda x, a: skew_normal(x.z, a),
    ),
    Continuous(
        "exponnorm",
        lambda x, k: (log_ndtr(x.z - 1 / k) - x.z / k, 0.5 / (k * k) - log(k)),
        tails=lambda x, k: normal_pair(-x.z, 1 / k)[::-1],
    ),
    Continuous("t", _student, tails=lambda x, df: on_arrays(student_tails, df, x.z)),
    Continuous(
        "cauchy",
        lambda x: (-log1p(x.z * x.z), -LOG_PI),
        logcdf=lambda x: log(np.arctan2(1, -x.z)) - LOG_PI,
        logsf=lambda x: log(np.arctan2(1, x.z)) - LOG_PI,
    ),
    Continuous(
        "halfcauchy",
        lambda x: (-log1p(x.z * x.z), LOG_2 - LOG_PI),
        HALF_LINE,
        logcdf=lambda x: log(np.arctan(x.z)) + (LOG_2 - LOG_PI),
        logsf=lambda x: log(np.arctan2(1, x.z)) + (LOG_2 - LOG_PI),
    ),
    Continuous(
        "laplace",
        lambda x: (-abs(x.z), -LOG_2),
        logcdf=lambda x: _laplace_logcdf(x.z),
        logsf=lambda x: _laplace_logcdf(-x.z),
    ),
    Continuous(
        "gennorm",
        lambda x, beta: (-(abs(x.z) ** beta), log(beta / 2) - gammaln(1 / beta)),
        tails=lambda x, beta: on_arrays(gennorm_tails, beta, x.z),
    ),
    Continuous(
        "logistic",
        lambda x: (-abs(x.z) - 2 * log1p(exp(-abs(x.z))), 0),
        logcdf=lambda x: log_expit(x.z),
        logsf=lambda x: log_expit(-x.z),
        quantile=lambda q: log(q) - log1p(-q),
    ),
    Continuous(
        "gumbel_r", lambda x: (-x.z - exp(-x.z), 0), tails=lambda x: by_log_hazard(-x.z)[::-1]
    ),
    Continuous("gumbel_l", lambda x: (x.z - exp(x.z), 0), tails=lambda x: by_log_hazard(x.z)),
    Continuous(
        "genextreme",
        _extreme_value,
        lambda c: (np.where(c < 0, 1 / c, -inf), np.where(c > 0, 1 / c, inf)),
        closed=False,
        valid=_any,
        tails=lambda x, c: by_log_hazard(-_pareto_log(x, -c))[::-1],
    ),
    Circular(
        "vonmises",
        lambda x, kappa: (kappa * (np.cos(x.z) - 1), -2 * LOG_ROOT_TAU - log(i0e(kappa))),
        valid=lambda kappa: kappa >= 0,
        tails=lambda x, kappa: von_mises(x.z, kappa),
    ),
    Continuous(
        "uniform",
        lambda x: (0 * x.shifted, 0),  # which has the shape of x, and its NaNs
        UNIT,
        logcdf=lambda x: x.log,
        logsf=lambda x: log1p(-x.z),
    ),
    Continuous(
        "loguniform",
        lambda x, a, b: (-x.log, -log(log(b) - log(a))),
        lambda a, b: (a, b),
        valid=lambda a, b: both(a > 0, b > a),
        logcdf=lambda x, a, b: log((x.log - log(a)) / (log(b) - log(a))),
        logsf=lambda x, a, b: log((log(b) - x.log) / (log(b) - log(a))),
    ),
    Continuous(
        "beta",
        lambda x, a, b: (
            times_log(a - 1, x.log) + times_log(b - 1, log1p(-x.shifted / x.scale)),
            -betaln(a, b),
        ),
        UNIT,
        tails=lambda x, a, b: on_arrays(beta_tails, a, b, x.z, 1 - x.z),
    ),
    Continuous("expon", lambda x: (-x.z, 0), HALF_LINE, logsf=lambda x: -x.z),
    Continuous(
        "gamma",
        lambda x, a: (times_log(a - 1, x.log) - x.z, -gammaln(a)),
        HALF_LINE,
        tails=lambda x, a: on_arrays(gamma_tails, a, x.z),
    ),
    Continuous(
        "invgamma",
        lambda x, a: (-(a + 1) * x.log - 1 / x.z, -gammaln(a)),
        HALF_LINE,
        closed=False,
        tails=lambda x, a: on_arrays(gamma_tails, a, 1 / x.z)[::-1],
    ),
    Continuous(
        "chi2",
        lambda x, df: (times_log(df / 2 - 1, x.log) - x.z / 2, -gammaln(df / 2) - df / 2 * LOG_2),
        HALF_LINE,
        tails=lambda x, df: on_arrays(gamma_tails, df / 2, x.z / 2),
    ),
    Continuous(
        "chi",
        lambda x, df: (
            times_log(df - 1, x.log) - 0.5 * (x.z * x.z),
            (1 - df / 2) * LOG_2 - gammaln(df / 2),
        ),
        HALF_LINE,
        tails=lambda x, df: on_arrays(gamma_tails, df / 2, 0.5 * (x.z * x.z)),
    ),
    Continuous(
        "f",
        lambda x, m, n: (
            times_log(m / 2 - 1, x.log) - (m + n) / 2 * log1p(m / n * x.z),
            m / 2 * log(m / n) - betaln(m / 2, n / 2),
        ),
        HALF_LINE,
        tails=lambda x, m, n: on_arrays(odds_tails, m / 2, n / 2, m * x.z, n),
    ),
    Continuous(
        "invgauss",
        lambda x, mu: (-1.5 * x.log - (x.z / mu - 1) ** 2 / (2 * x.z), -LOG_ROOT_TAU),
        HALF_LINE,
        closed=False,
        tails=lambda x, mu: normal_pair((x.z / mu - 1) / np.sqrt(x.z), 2 / np.sqrt(x.z)),
    ),
    Continuous(
        "rayleigh",
        lambda x: (x.log - 0.5 * (x.z * x.z), 0),
        HALF_LINE,
        logsf=lambda x: -0.5 * (x.z * x.z),
    ),
    Continuous(
        "weibull_min",
        lambda x, c: (times_log(c - 1, x.log) - x.power(c), log(c)),
        HALF_LINE,
        tails=lambda x, c: by_log_hazard(c * x.log),
    ),
    Continuous(
        "gompertz",
        lambda x, c: (x.z - c * expm1(x.z), log(c)),
        HALF_LINE,
        logsf=lambda x, c: -c * expm1(x.z),
    ),
    Continuous(
        "fisk",
        lambda x, c: (times_log(c - 1, x.log) + 2 * log_expit(-c * x.log), log(c)),
        HALF_LINE,
        logcdf=lambda x, c: log_expit(c * x.log),
        logsf=lambda x, c: log_expit(-c * x.log),
    ),
    Continuous(
        "pareto", lambda x, b: (-(b + 1) * x.log, log(b)), (1, inf), logsf=lambda x, b: -b * x.log
    ),
    Continuous(
        "lomax",
        lambda x, c: (-(c + 1) * log1p(x.z), log(c)),
        HALF_LINE,
        logsf=lambda x, c: -c * log1p(x.z),
    ),
    Continuous(
        "genpareto",
        lambda x, c: (times_log(1 + c, -_pareto_log(x, c)), 0),
        lambda c: (0, np.where(c < 0, -1 / c, inf)),
        valid=_any,
        logsf=lambda x, c: -_pareto_log(x, c),
    ),
)
