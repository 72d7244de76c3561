"""Stan's distributions, as a formula and its operands. Most are SciPy's, by other parameters.

An operand's first axis is over the turns, and its second over the terms that one call adds up.
Impossible parameters give NaN, where Stan would reject the point.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import exp, log, log1p
from scipy import stats
from scipy.special import betaln, gammaln, log_expit

from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.library.distributions import STAND_INS
from chainsweep.compiler.record.library.distributions.family import (
    nan_if_not,
    times_log,
    unless,
)
from chainsweep.models.stan.translation.algebra import diagonal, multiply, whitened
from chainsweep.models.stan.translation.functions import (
    ENTRYWISE,
    FUNCTIONS,
    flat,
    log_choose,
    log_diff_exp,
    log_sum_exp,
)
from chainsweep.models.stan.translation.values import (
    Formula,
    StanValue,
    Untranslatable,
    computed,
    entrywise,
    whole_numbers,
)

Terms = tuple[Formula, Sequence[Tensor]]

FAR = 1e8  # stands for a cutpoint at infinity, whose slopes would be NaN


def _scipy(name: str) -> Any:
    return STAND_INS[id(getattr(stats, name))]


def _same(*parameters: Any) -> Any:
    return parameters


# SciPy's name, and its arguments from Stan's.
CONTINUOUS: dict[str, tuple[str, Formula]] = {
    "normal": ("norm", _same),
    "std_normal": ("norm", _same),
    "student_t": ("t", _same),
    "cauchy": ("cauchy", _same),
    "double_exponential": ("laplace", _same),
    "logistic": ("logistic", _same),
    "gumbel": ("gumbel_r", _same),
    "skew_normal": ("skewnorm", lambda xi, omega, alpha: (alpha, xi, omega)),
    "exp_mod_normal": ("exponnorm", lambda mu, sigma, rate: (1 / (sigma * rate), mu, sigma)),
    "lognormal": ("lognorm", lambda mu, sigma: (sigma, 0, exp(mu))),
    "chi_square": ("chi2", _same),
    "inv_chi_square": ("invgamma", lambda nu: (nu / 2, 0, 0.5)),
    "scaled_inv_chi_square": ("invgamma", lambda nu, s: (nu / 2, 0, nu / 2 * s * abs(s))),
    "exponential": ("expon", lambda rate: (0, 1 / rate)),
    "gamma": ("gamma", lambda shape, rate: (shape, 0, 1 / rate)),
    "inv_gamma": ("invgamma", lambda shape, scale: (shape, 0, scale)),
    "weibull": ("weibull_min", lambda shape, scale: (shape, 0, scale)),
    "rayleigh": ("rayleigh", lambda scale: (0, scale)),
    "loglogistic": ("fisk", lambda scale, shape: (shape, 0, scale)),
    "pareto": ("pareto", lambda least, shape: (shape, 0, least)),
    "pareto_type_2": ("lomax", lambda mu, scale, shape: (shape, mu, scale)),
    "beta": ("beta", _same),
    "beta_proportion": ("beta", lambda mu, kappa: (mu * kappa, (1 - mu) * kappa)),
    "uniform": ("uniform", lambda low, high: (low, high - low)),
    "von_mises": ("vonmises", lambda mu, kappa: (kappa, mu)),
}
DISCRETE: dict[str, tuple[str, Formula]] = {
    "bernoulli": ("bernoulli", _same),
    "binomial": ("binom", _same),
    "beta_binomial": ("betabinom", _same),
    "poisson": ("poisson", _same),
    "neg_binomial": ("nbinom", lambda shape, rate: (shape, rate / (1 + rate))),
    "neg_binomial_2": ("nbinom", lambda mu, phi: (phi, phi / (mu + phi))),
}
TAILS = {"lcdf": "logcdf", "lccdf": "logsf"}
WITHOUT_TAILS = ("loglogistic", "von_mises")  # Stan has none, or cuts the circle elsewhere


def _method(name: str, arguments: Formula, method: str) -> Formula:
    return lambda y, *parameters: getattr(_scipy(name), method)(y, *arguments(*parameters))


UNIVARIATE: dict[str, Formula] = {
    f"{name}_{suffix}": _method(*family, method)
    for families, own in ((CONTINUOUS, {"lpdf": "logpdf"}), (DISCRETE, {"lpmf": "logpmf"}))
    for name, family in families.items()
    for suffix, method in (own if name in WITHOUT_TAILS else own | TAILS).items()
}
_normal = UNIVARIATE["normal_lpdf"]


def _neg_binomial(y: Any, log_mu: Any, phi: Any) -> Any:
    """By the log odds, since a probability near 1 would have lost its digits."""
    odds = log_mu - log(phi)
    ways = unless(y == 0, 0.0, -log(y) - betaln(np.maximum(y, 1), phi))
    return ways + times_log(y, odds) + (y + phi) * log_expit(-odds)


def _frechet(method: str) -> Formula:
    """Its logarithm has Gumbel's law."""

    def formula(y: Any, shape: Any, scale: Any) -> Any:
        value = getattr(_scipy("gumbel_r"), method)(log(y), log(scale), 1 / shape)
        return value - log(y) if method == "logpdf" else value

    return formula


# These keep digits, or save work, that a change of parameters would lose.
UNIVARIATE |= {
    "lognormal_lpdf": lambda y, mu, sigma: unless(
        y == 0, -np.inf, _normal(log(y), mu, sigma) - log(y)
    ),
    "bernoulli_logit_lpmf": lambda y, eta: log_expit((2 * y - 1) * eta),
    "binomial_logit_lpmf": lambda y, n, eta: log_choose(n, y) + (y * eta + n * log_expit(-eta)),
    "poisson_log_lpmf": lambda y, eta: times_log(y, eta) - exp(eta) - gammaln(y + 1),
    "neg_binomial_2_log_lpmf": _neg_binomial,
    "neg_binomial_2_lpmf": lambda y, mu, phi: _neg_binomial(y, log(mu), phi),
    **{f"frechet_{suffix}": _frechet(x) for suffix, x in {"lpdf": "logpdf", **TAILS}.items()},
}


def _whitening(y: Any, mu: Any, factor: Any) -> tuple[Any, Any]:
    """Squared Mahalanobis distances, and half the log determinant."""
    z = whitened(factor, y - mu)
    return (z * z).sum(-1), log(diagonal(factor)).sum(-1)


def _multi_normal(y: Any, mu: Any, factor: Any) -> Any:
    distances, half = _whitening(y, mu, factor)
    return -0.5 * distances - (half + y.shape[-1] / 2 * math.log(math.tau))


def _multi_normal_prec(y: Any, mu: Any, precision: Any) -> Any:
    half, gaps = log(diagonal(np.linalg.cholesky(precision))).sum(-1), y - mu
    distances = (gaps[..., None] * precision * gaps[..., None, :]).sum((-2, -1))
    return -0.5 * distances + (half - y.shape[-1] / 2 * math.log(math.tau))


def _multi_student(y: Any, nu: Any, mu: Any, factor: Any) -> Any:
    (distances, half), size = _whitening(y, mu, factor), y.shape[-1]
    constant = gammaln(size / 2) - betaln(nu / 2, size / 2) - size / 2 * log(math.pi * nu) - half
    return constant - (nu + size) / 2 * log1p(distances / nu)


def _of_covariance(formula: Formula) -> Formula:
    return lambda *operands: formula(*operands[:-1], np.linalg.cholesky(operands[-1]))


def _lkj(factor: Any, eta: Any) -> Any:
    """Of the correlation matrix. Its volume is that of the partial correlations' beta laws."""
    size = factor.shape[-1]
    counts = np.arange(1.0, size)
    shapes = eta[..., None] + (counts - 1) / 2
    volume = (counts * ((2 * shapes - 1) * math.log(2) + betaln(shapes, shapes))).sum(-1)
    return nan_if_not(eta > 0, (2 * eta - 2) * log(diagonal(factor)).sum(-1) - volume)


def _lkj_cholesky(factor: Any, eta: Any) -> Any:
    powers = np.arange(factor.shape[-1] - 1.0)[::-1]
    return _lkj(factor, eta) + (powers * log(diagonal(factor)[..., 1:])).sum(-1)


def _dirichlet(x: Any, alpha: Any) -> Any:
    value = times_log(alpha - 1, log(x)).sum(-1)
    constant = nan_if_not(alpha.min(-1) > 0, gammaln(alpha.sum(-1)) - gammaln(alpha).sum(-1))
    return nan_if_not(abs(x.sum(-1) - 1) <= 1e-8, value + constant)


def _wishart(name: str) -> Formula:
    def formula(x: Any, nu: Any, scale: Any) -> Any:
        stack = np.broadcast_shapes(x.shape[:2], nu.shape, scale.shape[:2])
        x, nu, scale = (np.broadcast_to(a, stack + a.shape[2:]) for a in (x, nu, scale))
        each = [_scipy(name).logpdf(x[at], nu[at], scale[at]) for at in np.ndindex(stack)]
        return np.stack(each).reshape(stack)

    return formula


def _multinomial(y: Any, logs: Any) -> Any:
    return times_log(y, logs).sum(-1) + (gammaln(y.sum(-1) + 1) - gammaln(y + 1).sum(-1))


# The formula, and how many axes of each operand belong to one term.
MULTIVARIATE: dict[str, tuple[Formula, tuple[int, ...]]] = {
    "multi_normal_lpdf": (_of_covariance(_multi_normal), (1, 1, 2)),
    "multi_normal_cholesky_lpdf": (_multi_normal, (1, 1, 2)),
    "multi_normal_prec_lpdf": (_multi_normal_prec, (1, 1, 2)),
    "multi_student_t_lpdf": (_of_covariance(_multi_student), (1, 0, 1, 2)),
    "multi_student_t_cholesky_lpdf": (_multi_student, (1, 0, 1, 2)),
    "lkj_corr_lpdf": (lambda x, eta: _lkj(np.linalg.cholesky(x), eta), (2, 0)),
    "lkj_corr_cholesky_lpdf": (_lkj_cholesky, (2, 0)),
    "wishart_lpdf": (_wishart("wishart"), (2, 0, 2)),
    "inv_wishart_lpdf": (_wishart("invwishart"), (2, 0, 2)),
    "dirichlet_lpdf": (_dirichlet, (1, 1)),
    "multinomial_lpmf": (lambda y, p: _multinomial(y, log(p)), (1, 1)),
    "multinomial_logit_lpmf": (lambda y, x: _multinomial(y, x - log_sum_exp(x)[..., None]), (1, 1)),
    "dirichlet_multinomial_lpmf": (
        lambda y, alpha: _scipy("dirichlet_multinomial").logpmf(y, alpha, y.sum(-1)),
        (1, 1),
    ),
}


def _operand(x: StanValue, rank: int = 0) -> Tensor:
    if not rank:
        return flat(x)
    return x.entries.reshape(len(x.entries), math.prod(x.shape[:-rank]), *x.shape[-rank:])


def _picked(vectors: Tensor, y: StanValue, shift: int = 0) -> Tensor:
    """From each term's vector, the entry that its outcome names."""
    places = whole_numbers(y, "a category").reshape(len(y.entries), -1, 1) - 1 + shift
    if places.size and not shift <= places.min() <= places.max() < vectors.shape[-1]:
        raise Untranslatable("a category is out of range")
    return np.take_along_axis(vectors, places, axis=-1)[..., 0]


def _categorical_logit(y: StanValue, eta: StanValue) -> Terms:
    vectors = _operand(eta, 1)
    return np.subtract, [_picked(vectors, y), computed(log_sum_exp, vectors)]


def _ordinal(mass: Formula) -> Callable[..., Terms]:
    """`mass` is the log probability between two points."""

    def formula(eta: Any, low: Any, high: Any, is_ordered: Any) -> Any:
        return mass(low - eta, high - eta) + np.where(is_ordered, 0.0, np.nan)

    def terms(y: StanValue, eta: StanValue, cuts: StanValue) -> Terms:
        edge = np.full((*(inner := _operand(cuts, 1)).shape[:2], 1), FAR)
        ends = np.concatenate([-edge, inner, edge], axis=-1)
        is_ordered = computed(lambda x: np.all(x[..., 1:] > x[..., :-1], axis=-1), ends)
        return formula, [flat(eta), _picked(ends, y), _picked(ends, y, 1), is_ordered]

    return terms


def _normal_mass(low: Any, high: Any) -> Any:
    """It is taken in the left tail, where Φ keeps its digits."""
    low, high = np.where(low > 0, -high, low), np.where(low > 0, -low, high)
    return log_diff_exp(*map(_scipy("norm").logcdf, (high, low)))


def _predictor(x: StanValue, alpha: StanValue, beta: StanValue) -> StanValue:
    return entrywise(np.add, multiply(x, beta), alpha)


def _glm(name: str, before: int = 1) -> Callable[..., Terms]:
    """`before` is how many arguments precede the design matrix."""
    return lambda *x: terms(
        name, [*x[:before], _predictor(*x[before : before + 3]), *x[before + 3 :]]
    )


def _categorical_glm(y: StanValue, x: StanValue, alpha: StanValue, beta: StanValue) -> Terms:
    eta = computed(np.add, _operand(multiply(x, beta), 1), alpha.entries[:, None])
    return _categorical_logit(y, StanValue("vector", eta))


_ordered_logistic = _ordinal(lambda low, high: ENTRYWISE["log_inv_logit_diff"](high, low))
REWRITTEN: dict[str, Callable[..., Terms]] = {
    "categorical_lpmf": lambda y, p: (log, [_picked(_operand(p, 1), y)]),
    "categorical_logit_lpmf": _categorical_logit,
    "ordered_logistic_lpmf": _ordered_logistic,
    "ordered_probit_lpmf": _ordinal(_normal_mass),
    "normal_id_glm_lpdf": _glm("normal_lpdf"),
    "bernoulli_logit_glm_lpmf": _glm("bernoulli_logit_lpmf"),
    "binomial_logit_glm_lpmf": _glm("binomial_logit_lpmf", 2),
    "poisson_log_glm_lpmf": _glm("poisson_log_lpmf"),
    "neg_binomial_2_log_glm_lpmf": _glm("neg_binomial_2_log_lpmf"),
    "categorical_logit_glm_lpmf": _categorical_glm,
    "ordered_logistic_glm_lpmf": lambda y, x, beta, c: _ordered_logistic(y, multiply(x, beta), c),
}


def has(name: str) -> bool:
    return name in UNIVARIATE or name in MULTIVARIATE or name in REWRITTEN


def terms(name: str, values: Sequence[StanValue]) -> Terms:
    if name in REWRITTEN:
        return REWRITTEN[name](*values)
    if name in MULTIVARIATE:
        formula, ranks = MULTIVARIATE[name]
        return formula, list(map(_operand, values, ranks))
    if name not in UNIVARIATE:
        raise Untranslatable(f"{name} is not covered")
    if len(sizes := {math.prod(x.shape) for x in values if x.shape}) > 1:
        raise Untranslatable(f"the sizes {sorted(sizes)} do not match")
    return UNIVARIATE[name], list(map(flat, values))


def summed(name: str, values: Sequence[StanValue]) -> StanValue:
    """The value of a call."""
    if name.endswith("_cdf") and has(logarithm := name.removesuffix("cdf") + "lcdf"):
        return FUNCTIONS["exp"](summed(logarithm, values))
    formula, operands = terms(name, values)
    if not all(x.shape[1] for x in operands):
        return StanValue("real", np.zeros(1))
    return StanValue("real", computed(lambda *x: formula(*x).sum(1), *operands))


def _truncated(y: Any, low: Any, high: Any, mass: Any) -> Any:
    return unless((y < low) | (y > high), -np.inf, 0.0) - mass


def truncation(
    y: StanValue,
    low: StanValue | None,
    high: StanValue | None,
    is_discrete: bool,
    tail: Callable[[str, StanValue], Tensor],
) -> Terms:
    """What `T[low, high]` adds. `tail` takes a suffix and a point."""
    below = (low and is_discrete and entrywise(lambda x: x - 1, low, whole=True)) or low
    if below and high:
        mass = computed(log_diff_exp, tail("_lcdf", high), tail("_lcdf", below))
    else:
        mass = tail("_lccdf", below) if below else tail("_lcdf", high or y)
    ends = [flat(x) if x else np.full((1, 1), far) for x, far in ((low, -np.inf), (high, np.inf))]
    return _truncated, [flat(y), *ends, mass]
