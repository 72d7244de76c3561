"""The maps between free coordinates and parameters.

`constrain` is NumPy that can be traced. `unconstrain` uses portable functions, so that a start
is the same on every CPU. A constraint applies along the last axis, or the last two.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from chainsweep.compiler.simd import ieee
from chainsweep.errors import InputError
from chainsweep.models.parameters.bounds import (
    between,
    free_between,
    kinds,
    log_expit,
    logit,
    logit_origin,
)
from chainsweep.models.parameters.declaration import Parameter, Parameters
from chainsweep.settings import Floats, unknown

SLACK = 1e-6  # on the sum of a simplex, or the length of a Cholesky factor's row


def constrain(parameters: Parameters, x: Any) -> tuple[dict[str, Any], Any]:
    """Return each parameter's value at the free coordinates x, and the log Jacobian there."""
    values, log_jacobian = {}, 0.0
    for each in parameters:
        place, (forward, _) = parameters.free[each.name], _MAPS[each.constraint]
        values[each.name], term = forward(each, x[place if each.shape else place.start])
        log_jacobian = log_jacobian + term
    return values, log_jacobian


def flattened(values: Any) -> Any:
    """Numbers and arrays, end to end."""
    return np.concatenate([np.reshape(value, -1) for value in values])


@np.errstate(all="ignore")
def unconstrain(parameters: Parameters, values: Mapping[Any, Any], rest: Floats) -> Floats:
    """Return the free coordinates of some values, refusing by name any that break a constraint.

    A number stands for all of a parameter's entries. Parameters without a value keep their free
    coordinates in `rest`.
    """
    x = np.array(rest, float)
    for name, value in shaped_values(parameters, values).items():
        each = parameters.by_name[name]
        lower, upper = (np.broadcast_to(bound, each.shape) for bound in (each.lower, each.upper))
        if (is_outside := ~((lower < value) & (value < upper))).any():
            at = int(is_outside.argmax())
            raise InputError(
                f"{each.entry(at)} is {value.flat[at]:g}, but must lie strictly between"
                f" {lower.flat[at]:g} and {upper.flat[at]:g}"
            )
        _, backward = _MAPS[each.constraint]
        x[parameters.free[name]] = np.ravel(backward(each, value))
    return x


@np.errstate(all="ignore")
def rounded_to_an_edge(parameters: Parameters, x: Floats) -> str:
    """Say which entry lies so near the edge of its range at x that it rounds to it, if any does."""
    for each, value in zip(parameters, constrain(parameters, x)[0].values(), strict=True):
        at_edge = (value == each.lower) | (value == each.upper)
        if each.constraint == "simplex":
            at_edge = (value == 0) if (value == 0).any() else (value == 1)
        elif each.constraint == "correlation_cholesky":
            at_edge = (value == 0) & np.eye(each.shape[-1], dtype=bool)
        if np.any(at_edge):
            at = int(np.argmax(at_edge))
            return f"{each.entry(at)} is so near {np.ravel(value)[at]:g} that it rounds to it"
    return ""


@np.errstate(all="ignore")
def rounding_of_values(parameters: Parameters, x: Floats) -> Floats:
    """How far each free coordinate must move to change the last bit of its value, up to 0.1.

    Beside a bound that is far more than the coordinate's own last bit.
    """
    moves = []
    for each, value in zip(parameters, constrain(parameters, x)[0].values(), strict=True):
        lower, upper = _RANGES.get(each.constraint, (each.lower, each.upper))
        move = np.spacing(abs(value)) / np.minimum(value - lower, upper - value)
        moves.append(np.ravel(move)[each.partners])
    return np.fmin(abs(np.concatenate(moves)), 0.1)


def by_name(parameters: Parameters, entries: Floats) -> dict[str, Floats]:
    """Cut a vector of all the parameters' entries into the parameters."""
    parts = np.split(entries, np.cumsum([each.size for each in parameters]))
    return {p.name: part.reshape(p.shape) for p, part in zip(parameters, parts, strict=False)}


def shaped(each: Parameter, given: Any) -> Floats:
    """A user's value for a parameter, where a number stands for all its entries."""
    try:
        value = np.asarray(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{each.name}: expected numbers, got {given!r:.40}") from None
    if value.ndim and value.shape != each.shape and not value.size == each.size == 1:
        raise InputError(f"{each.name} has the shape {each.shape}, but got {value.shape}")
    return np.broadcast_to(value.reshape(each.shape) if value.ndim else value, each.shape)


def _bounded(each: Parameter, u: Any) -> tuple[Any, Any]:
    if not (each.lower.ndim or each.upper.ndim):
        return between(np.reshape(u, each.shape) if each.shape else u, each.lower, each.upper)
    lower, upper = (np.broadcast_to(b, each.shape).ravel() for b in (each.lower, each.upper))
    kind = kinds(lower, upper)
    groups = [np.flatnonzero(kind == one) for one in np.unique(kind)]
    values, terms = zip(*(between(u[at], lower[at], upper[at]) for at in groups), strict=True)
    in_order = np.concatenate(values)[np.argsort(np.concatenate(groups))]
    return np.reshape(in_order, each.shape), sum(terms)


def _free_of_bounds(each: Parameter, value: Floats) -> Floats:
    return free_between(value, each.lower, each.upper)


def _offsets(count: int) -> Floats:
    """With these, free coordinates of 0 break a stick into equal pieces."""
    return ieee.log(np.arange(count, 0, -1))


def _broken_stick(u: Any) -> tuple[Any, Any, Any]:
    """The logs of each piece but the last and of what is left after it, and the log Jacobian."""
    odds = u - _offsets(u.shape[-1])
    left = np.cumsum(log_expit(-odds), axis=-1)
    return odds + left, left, np.sum(odds + left) + np.sum(left[..., -1])


def _free_of_stick(pieces: Floats) -> Floats:
    left = np.cumsum(pieces[..., :0:-1], axis=-1)[..., ::-1]
    return ieee.log(pieces[..., :-1] / left) + _offsets(left.shape[-1])


def _simplex(each: Parameter, u: Any) -> tuple[Any, Any]:
    pieces, left, log_jacobian = _broken_stick(np.reshape(u, (*each.shape[:-1], -1)))
    return np.exp(np.concatenate([pieces, left[..., -1:]], axis=-1)), log_jacobian


def _free_of_simplex(each: Parameter, value: Floats) -> Floats:
    if not ((value > 0).all() and (abs(value.sum(axis=-1) - 1) < SLACK).all()):
        raise InputError(f"{each.name} is a simplex, so its entries must be positive and sum to 1")
    return _free_of_stick(value)


def _ordered(each: Parameter, u: Any) -> tuple[Any, Any]:
    u = np.reshape(u, each.shape)
    if not _is_built_downward(each):
        return _rising(u, each.lower, each.upper)
    value, log_jacobian = _rising(u[..., ::-1], -each.upper, -each.lower)
    return -value[..., ::-1], log_jacobian


def _is_built_downward(each: Parameter) -> bool:
    """It is built from the bound that is nearer to 0."""
    return bool(abs(each.upper) < abs(each.lower))


def _stick_origins(size: int, lower: Floats, upper: Floats) -> tuple[Any, Any]:
    """What is added to the first free coordinate and to the rest, below an upper bound.

    They space the entries evenly where all are 0, or about 1 apart if the bound is far.
    """
    floor = np.maximum(lower, 0.0)
    return -_offsets(size)[0] * (lower >= 0), logit_origin(floor, upper)


def _rising(u: Any, lower: Floats, upper: Floats) -> tuple[Any, Any]:
    """The first entry lies within the bounds, and the rest climb from it."""
    size, has_upper = u.shape[-1], np.isfinite(upper)
    to_head, to_rest = _stick_origins(size, lower, upper) if has_upper else (0.0, 0.0)
    head, steps = u[..., :1] + to_head, u[..., 1:] + to_rest
    first, log_jacobian = between(head, lower, upper)
    if size == 1:
        return first, log_jacobian
    if has_upper:
        _, left, term = _broken_stick(steps)
        rest = np.minimum(first - (upper - first) * np.expm1(left), upper)
        log_room = log_expit(-logit(head, lower, upper)) + ieee.log(upper - lower)
        term = term + (size - 1) * np.sum(log_room)
    else:
        rest, term = first + np.cumsum(np.exp(steps), axis=-1), np.sum(steps)
    return np.concatenate([first, rest], axis=-1), log_jacobian + term


def _free_of_order(each: Parameter, value: Floats) -> Floats:
    if not (np.diff(value) > 0).all():
        raise InputError(f"{each.name} is ordered, so each entry must be above the one before")
    if not _is_built_downward(each):
        return _free_of_rising(value, each.lower, each.upper)
    return _free_of_rising(-value[..., ::-1], -each.upper, -each.lower)[..., ::-1]


def _free_of_rising(value: Floats, lower: Floats, upper: Floats) -> Floats:
    head, gaps = free_between(value[..., :1], lower, upper), np.diff(value, append=upper)
    if not np.isfinite(upper):
        return np.concatenate([head, ieee.log(gaps[..., :-1])], axis=-1)
    to_head, to_rest = _stick_origins(value.shape[-1], lower, upper)
    return np.concatenate([head - to_head, _free_of_stick(gaps) - to_rest], axis=-1)


def _cholesky(each: Parameter, u: Any) -> tuple[Any, Any]:
    return correlation_factor(np.reshape(u, (*each.shape[:-2], -1)), each.shape[-1])


def correlation_factor(u: Any, size: int) -> tuple[Any, Any]:
    """tanh(u) are the partial correlations: each takes that share of what its row has left."""
    rows, columns = np.tril_indices(size, -1)
    place = np.full((size, size), len(rows))
    place[rows, columns] = np.arange(len(rows))

    def below_diagonal(entries: Any) -> Any:
        return np.concatenate([entries, np.zeros((*u.shape[:-1], 1))], axis=-1)[..., place]

    log_sech = ieee.LN2 - np.logaddexp(u, -u)
    logs = below_diagonal(log_sech)
    left = np.exp(np.cumsum(logs, axis=-1) - logs)
    log_jacobian = np.sum(log_sech * (rows - columns + 1))
    return (below_diagonal(np.tanh(u)) + np.eye(size)) * left, log_jacobian


def _free_of_cholesky(each: Parameter, value: Floats) -> Floats:
    left = np.cumsum((value * value)[..., ::-1], axis=-1)[..., ::-1]
    diagonal = np.diagonal(value, axis1=-2, axis2=-1)
    if np.triu(value, 1).any() or (diagonal <= 0).any() or (abs(left[..., 0] - 1) > SLACK).any():
        raise InputError(
            f"{each.name} is the Cholesky factor of a correlation matrix, so it must be lower"
            " triangular, with a positive diagonal and rows of length 1"
        )
    rows, columns = np.tril_indices(each.shape[-1], -1)
    return ieee.arcsinh(value[..., rows, columns] / np.sqrt(left[..., rows, columns + 1]))


_RANGES: dict[str | None, Any] = {"simplex": (0, 1), "correlation_cholesky": (-1, 1)}
_MAPS = {  # from free coordinates, and back
    None: (_bounded, _free_of_bounds),
    "simplex": (_simplex, _free_of_simplex),
    "ordered": (_ordered, _free_of_order),
    "correlation_cholesky": (_cholesky, _free_of_cholesky),
}


def shaped_values(parameters: Parameters, values: Mapping[Any, Any]) -> dict[str, Floats]:
    """What a user gives for some parameters, in their shapes. An unknown name is refused."""
    if strange := [name for name in values if name not in parameters.by_name]:
        raise InputError(unknown("parameter", strange[0], parameters.by_name))
    return {name: shaped(parameters.by_name[name], value) for name, value in values.items()}
