"""The formulas of distributions on the integers."""

import functools
from typing import Any

import numpy as np
from numpy import inf, log, log1p
from scipy.special import betaln, gammaln

from chainsweep.compiler.record.library.distributions.family import (
    Discrete,
    both,
    is_data,
    log1mexp,
    positive,
    times_log,
)
from chainsweep.compiler.record.library.distributions.tails import (
    on_arrays,
    summed,
)
from chainsweep.compiler.record.library.special_functions import (
    beta_tails,
    gamma_tails,
)


def _trials(successes: Any, failures: Any, p: Any) -> Any:
    """The log probability of one sequence of trials."""
    return times_log(successes, log(p)) + times_log(failures, log1p(-p))


def _bernoulli(k: Any, p: Any) -> Any:
    if is_data(k) and np.size(p) > 1:  # one logarithm for each observation, not two
        return log((1 - k) + (2 * k - 1) * p)
    return _trials(k, 1 - k, p)


def _log_choose(n: Any, k: Any) -> Any:
    return -log1p(n) - betaln(n - k + 1, k + 1)


def _beta_binomial(k: Any, n: Any, a: Any, b: Any) -> Any:
    return _log_choose(n, k) + betaln(k + a, n - k + b) - betaln(a, b)


def _geometric_tails(k: Any, p: Any) -> tuple[Any, Any]:
    return log1mexp(k * log1p(-p)), k * log1p(-p)


def _is_probability(p: Any) -> Any:
    return both(p >= 0, p <= 1)


def _is_count(n: Any) -> Any:
    return both(n >= 0, n == np.floor(n))


DISCRETE = (
    Discrete(
        "bernoulli", _bernoulli, lambda p: (0, 1), _is_probability, lambda k, p: (log1p(-p), log(p))
    ),
    Discrete(
        "binom",
        lambda k, n, p: _log_choose(n, k) + _trials(k, n - k, p),
        lambda n, p: (0, n),
        lambda n, p: both(_is_count(n), _is_probability(p)),
        lambda k, n, p: on_arrays(beta_tails, n - k, k + 1, 1 - p, p),
    ),
    Discrete(
        "betabinom",
        _beta_binomial,
        lambda n, a, b: (0, n),
        lambda n, a, b: both(_is_count(n), positive(a, b)),
        functools.partial(summed, _beta_binomial),
    ),
    Discrete(
        "poisson",
        lambda k, mu: times_log(k, log(mu)) - mu - gammaln(k + 1),
        lambda mu: (0, inf),
        lambda mu: mu >= 0,
        lambda k, mu: on_arrays(gamma_tails, k + 1, mu)[::-1],
    ),
    Discrete(
        "nbinom",
        lambda k, n, p: gammaln(n + k) - gammaln(n) - gammaln(k + 1) + _trials(n, k, p),
        lambda n, p: (0, inf),
        lambda n, p: both(positive(n, p), p <= 1),
        lambda k, n, p: on_arrays(beta_tails, n, k + 1, p, 1 - p),
    ),
    Discrete(
        "geom",
        lambda k, p: _trials(1, k - 1, p),
        lambda p: (1, inf),
        lambda p: both(p > 0, p <= 1),
        _geometric_tails,
    ),
)
