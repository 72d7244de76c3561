"""Stan's types, and its maps from free coordinates, which must be the very ones that stanli uses.

A map takes a row of free coordinates for each element of an array, and the element's shape. It
gives the elements, and terms that add up to the log Jacobian but for a constant.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from chainsweep.compiler.graph.tensors import Tensor
from chainsweep.compiler.record.arrays import Traced, as_tensor
from chainsweep.models.parameters.constraints import correlation_factor
from chainsweep.models.stan.translation.functions import log_sum_exp
from chainsweep.models.stan.translation.values import (
    RANKS,
    StanValue,
    Untranslatable,
    aligned,
    computed,
    is_known,
)

SLACK = 1e-8  # Stan's, in the checks of transformed parameters


class Declared(NamedTuple):
    type: str
    kind: str  # a key of RANKS
    outer: tuple[int, ...]  # the sizes of its array
    own: tuple[int, ...]
    bounds: dict[str, StanValue]  # and its offset and multiplier

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outer + self.own


def declared_as(
    name: str, outer: Sequence[int], own: Sequence[int], bounds: dict[str, StanValue]
) -> Declared:
    kind = name if name in RANKS else "matrix" if "matrix" in name or "factor" in name else "vector"
    return Declared(name, kind, (*outer,), (*own, *own)[: RANKS[kind]], bounds)


def _by_column(u: Any, rows: int, columns: int) -> Any:
    return u.reshape(len(u), columns, rows).mT


def _plain(u: Any, *shape: int) -> tuple[Any, Any]:
    return _by_column(u, *shape) if len(shape) == 2 else u, 0.0


def _centred(u: Any) -> Any:
    """An isometry onto the vectors that sum to zero, along the last axis."""
    n, zero = np.arange(1.0, u.shape[-1] + 1), np.zeros((*u.shape[:-1], 1))
    steps = u * (1 / np.sqrt(n * (n + 1)))
    later = np.cumsum(steps[..., ::-1], axis=-1)[..., ::-1]
    return np.concatenate([later, zero], axis=-1) - np.concatenate([zero, steps * n], axis=-1)


def _simplex(u: Any, *_: int) -> tuple[Any, Any]:
    logs = (z := _centred(u)) - log_sum_exp(z)[..., None]
    return np.exp(logs), logs


def _unit_vector(u: Any, _: int) -> tuple[Any, Any]:
    squares = np.sum(u * u, axis=1, keepdims=True)
    return u / np.sqrt(squares), -0.5 * squares


def _ordered(u: Any, _: int) -> tuple[Any, Any]:
    return np.cumsum(np.concatenate([u[:, :1], np.exp(u[:, 1:])], axis=1), axis=1), u[:, 1:]


def _correlations(u: Any, size: int, _: int) -> tuple[Any, Any]:
    """Its partial correlations are listed by column, and those of a factor by row."""
    columns, rows = np.triu_indices(size, 1)
    factor, _ = correlation_factor(u[:, np.lexsort([columns, rows])], size)
    product = np.where(np.eye(size, dtype=bool), 1.0, factor @ factor.mT)
    return product, np.logaddexp(u, -u) * (columns - size)


def _factor(u: Any, rows: int, columns: int) -> tuple[Any, Any]:
    places = np.full((rows, columns), u.shape[1])
    places[np.tril_indices(rows, 0, columns)] = np.arange(u.shape[1])
    logs = u[:, np.diagonal(places)]
    np.fill_diagonal(places, u.shape[1] + 1 + np.arange(columns))
    return np.concatenate([u, np.zeros((len(u), 1)), np.exp(logs)], axis=1)[:, places], logs


def _covariances(u: Any, size: int, _: int) -> tuple[Any, Any]:
    factor, logs = _factor(u, size, size)
    return factor @ factor.mT, logs * (size + 1 - np.arange(size))


def _all(*shape: int) -> int:
    return math.prod(shape)


def _but_one(*shape: int) -> int:
    return math.prod(n - 1 for n in shape)


# How many free coordinates an element has, and its map.
MAPS: dict[str, tuple[Callable[..., int], Callable[..., tuple[Any, Any]]]] = {
    **dict.fromkeys(RANKS, (_all, _plain)),
    "ordered": (_all, _ordered),
    "positive_ordered": (_all, lambda u, _: (np.cumsum(np.exp(u), axis=1), u)),
    "unit_vector": (_all, _unit_vector),
    "simplex": (_but_one, _simplex),
    "sum_to_zero_vector": (_but_one, lambda u, _: (_centred(u), 0.0)),
    "cholesky_factor_corr": (
        lambda n, _: math.comb(n, 2),
        lambda u, n, _: correlation_factor(u, n),
    ),
    "corr_matrix": (lambda n, _: math.comb(n, 2), _correlations),
    "cholesky_factor_cov": (lambda m, n: m * n - math.comb(n, 2), _factor),
    "cov_matrix": (lambda n, _: math.comb(n + 1, 2), _covariances),
}


def _between(u: Any, lower: Any, upper: Any) -> Any:
    """The values, and then the terms of the log Jacobian."""
    terms = np.log(upper - lower) + (2 * log_expit(u) - u)
    return np.stack([lower + (upper - lower) * expit(u), terms])


def _bounded(u: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """As `_between`, where an infinite bound is none."""
    maps: list[Any] = [
        lambda u, *_: np.stack([u, np.zeros(len(u))]),
        lambda u, lower, _: np.stack([lower + np.exp(u), u]),
        lambda u, _, upper: np.stack([upper - np.exp(u), u]),
        _between,
    ]
    both = np.empty((2, len(u)))
    sides = np.broadcast_to((lower != -math.inf) + 2 * (upper != math.inf), len(u))
    for side in np.unique(sides):
        operands = [x[sides == side] if len(x) == len(u) else x for x in (u, lower, upper)]
        both[:, sides == side] = computed(maps[side], *operands)
    return both


def _limits(declared: Declared, **defaults: float) -> list[Tensor]:
    """Flat, and of one entry if that serves for all."""
    found = [
        declared.bounds[key].entries[0, ...] if key in declared.bounds else np.array(default)
        for key, default in defaults.items()
    ]
    return [(np.broadcast_to(x, declared.shape) if x.ndim else x).ravel() for x in found]


def constrained(declared: Declared, x: Tensor) -> tuple[StanValue, Tensor, Tensor]:
    """A parameter, the terms of its log Jacobian, and the free coordinates that it leaves."""
    if not math.prod(declared.shape):
        return StanValue(declared.kind, np.empty((1, *declared.shape))), np.zeros(1), x
    if declared.type not in MAPS:
        raise Untranslatable(f"{declared.type} is not covered")
    (free, forward), elements = MAPS[declared.type], math.prod(declared.outer)
    if (count := elements * free(*declared.own)) > len(x):
        raise Untranslatable("the parameters were read as having too many free coordinates")
    u = x[:count].reshape(elements, -1)
    entries, terms = map(as_tensor, forward(u if is_known(u) else Traced(u), *declared.own))
    if declared.bounds.keys() & {"lower", "upper"}:
        entries, terms = _bounded(entries.ravel(), *_limits(declared, lower=-np.inf, upper=np.inf))
    elif declared.bounds:
        offset, multiplier = _limits(declared, offset=0.0, multiplier=1.0)
        entries = computed(lambda u, a, b: a + b * u, entries.ravel(), offset, multiplier)
        terms = computed(lambda b: np.log(b) * (count // len(b)), multiplier)
    return StanValue(declared.kind, entries.reshape(1, *declared.shape)), terms, x[count:]


def _is_near(x: Any, number: Any) -> Any:
    return abs(x - number) <= SLACK


def _is_simplex(x: Any) -> Any:
    return _is_near(x.sum(-1), 1) & (x.min(-1) >= 0)


def _is_ordered(x: Any) -> Any:
    return np.all(x[..., 1:] > x[..., :-1], axis=-1)


def _is_factor(x: Any) -> Any:
    return np.all(np.diagonal(x, 0, -2, -1) > 0, axis=-1) & np.all(np.triu(x, 1) == 0, (-2, -1))


def _is_covariance(x: Any) -> Any:
    return _is_factor(np.linalg.cholesky(x)) & np.all(_is_near(x, x.mT), (-2, -1))


CHECKS: dict[str, Callable[[Any], Any]] = {
    "ordered": _is_ordered,
    "positive_ordered": lambda x: _is_ordered(x) & (x[..., 0] >= 0),
    "unit_vector": lambda x: _is_near((x * x).sum(-1), 1),
    "simplex": _is_simplex,
    "sum_to_zero_vector": lambda x: _is_near(x.sum(-1), 0),
    "sum_to_zero_matrix": lambda x: _is_near(x.sum(-1), 0).all(-1) & _is_near(x.sum(-2), 0).all(-1),
    "cholesky_factor_corr": lambda x: _is_factor(x) & _is_near((x * x).sum(-1), 1).all(-1),
    "corr_matrix": lambda x: _is_covariance(x) & _is_near(np.diagonal(x, 0, -2, -1), 1).all(-1),
    "cholesky_factor_cov": _is_factor,
    "cov_matrix": _is_covariance,
}


def checks(declared: Declared, value: StanValue) -> Iterator[tuple[Any, ...]]:
    """The conditions on a transformed parameter, each as a formula and its operands."""
    if not value.entries.size:
        return
    if declared.type in CHECKS:
        yield CHECKS[declared.type], value.entries.reshape(1, -1, *declared.own)
    for key, holds in ("lower", np.greater_equal), ("upper", np.less_equal):
        if key in declared.bounds:
            pair = aligned([value.entries, declared.bounds[key].entries])
            yield holds, *(x.reshape(1, -1) for x in pair)
