"""A model's functions as plain functions of its free coordinates x, in whatever form it has them.

With named parameters, the log density gains the log Jacobian, a gradient is one in the parameters'
entries, and `monitor` gives those entries before its own values.

A `value_and_grad` serves twice: as itself, giving the gradient and then the value, and as the
`log_density`, giving the value alone.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import chdir, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from chainsweep.compiler.record.sandbox import SANDBOX
from chainsweep.compiler.recording import Recording, record
from chainsweep.compiler.simd.vectors import aligned, zeros
from chainsweep.errors import InputError
from chainsweep.models.parameters.constraints import (
    constrain,
    flattened,
    rounded_to_an_edge,
    unconstrain,
)
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.settings import Floats
from chainsweep.usercode.calling.faults import MisuseError, ShapeError
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.inspection.libraries import is_library
from chainsweep.usercode.loading.code import DRAWING, UserCode

DENSITY, GRADIENT, JOINT = "log_density", "grad_log_density", "value_and_grad"
IN_THE_LOOP = (DENSITY, GRADIENT, JOINT, "criterion", "monitor")  # those that a chain calls

Call = Callable[[Any], Any]


def source_of(user: UserCode, name: str) -> str:
    """The name of the user's function that does the work of another."""
    return JOINT if name == DENSITY and not callable(user.members.get(DENSITY)) else name


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def split_arguments(own: UserFunction, parameters: Parameters) -> tuple[list[str], dict[str, Any]]:
    """The parameters that a function takes, and its keys."""
    takes_all = takes_any_keyword(own.function)
    taken = [name for name in parameters.by_name if takes_all or name in own.keywords]
    return taken, {key: value for key, value in own.keywords.items() if key not in (*taken, "rng")}


def function_of_x(
    user: UserCode, name: str, parameters: Parameters | None, dimension: int
) -> UserFunction:
    """One of the model's functions, taking the inputs that it would without named parameters."""
    own = user.function(source := source_of(user, name), dimension)
    if not parameters and source != JOINT:
        return own
    call: Call = partial(own.function, **own.keywords)
    if parameters:
        taken, keys = split_arguments(own, parameters)
        call = partial(_call_by_name, own.function, keys, [*taken, *{"rng"} & {*own.keywords}])
    if name in DRAWING:
        function = partial(_drawn, call, parameters, own.title, name)
    else:
        function = partial(_at_x, call, parameters, name, source == JOINT)
    return replace(own, function=function, keywords={})


def recorded(plain: UserFunction, dimension: int) -> Recording:
    """Record such a function. Any primitives will be called from its folder, as it is."""
    with chdir(plain.folder) if plain.folder else nullcontext():
        found = record(partial(plain.function, **plain.keywords), dimension, is_library)
    answer = found.answer and replace(plain, function=found.answer, keywords={})
    return replace(found, answer=answer)


def recorded_later(
    make: Callable[[Any], tuple[UserFunction, tuple[Any, ...]]], size: int, folder: Path
) -> Recording:
    """Record a function whose keys are stand-ins too. Given x, `make` gives it, and its inputs."""

    def function(x: Any) -> Any:
        plain, inputs = make(x)
        return SANDBOX.get().copy(partial(plain.function, **plain.keywords))(*inputs)

    with chdir(folder):
        return record(function, size, is_library)


def _call_by_name(function: Any, keys: dict[str, Any], taken: list[str], given: Any) -> Any:
    return function(**keys, **{name: value for name, value in given.items() if name in taken})


def entries(parameters: Parameters, x: Any) -> Any:
    """All the parameters' entries, end to end."""
    return flattened(constrain(parameters, x)[0].values())


def _at_x(call: Call, parameters: Any, name: str, gives_pair: bool, x: Any) -> Any:
    point, log_jacobian = constrain(parameters, x.copy()) if parameters else (x, 0.0)
    result = call(point)
    if name == "criterion":
        return result
    if name == "monitor":
        return {"entries": entries(parameters, x), "own": result}
    if name == GRADIENT:
        return _in_order(result, parameters)
    if gives_pair and not (isinstance(result, tuple | list) and len(result) == 2):
        raise ShapeError("must give two things: the log density, and its gradient")
    value = _with_jacobian(result[0] if gives_pair else result, log_jacobian, parameters, x)
    if name == DENSITY:
        return value
    return {"gradient": _paired_gradient(result[1], parameters, len(x)), "value": value}


def _with_jacobian(value: Any, log_jacobian: Any, parameters: Parameters | None, x: Any) -> Any:
    if not parameters or value is None or isinstance(value, tuple | list):
        return value
    # A density with a pole at a bound is finite at the true point, which no float can hold.
    is_infinite = type(x) is np.ndarray and np.all(value == np.inf)  # and x is not traced
    if is_infinite and (edge := rounded_to_an_edge(parameters, x)):
        raise FloatingPointError(f"{edge}, where the density is infinite")
    return value + log_jacobian


def _in_order(gradient: Any, parameters: Parameters) -> Any:
    if not isinstance(gradient, Mapping) or set(gradient) != set(parameters.by_name):
        raise ShapeError(f"must give a dict with the keys {', '.join(parameters.by_name)}")
    for each in parameters:
        if (shape := np.shape(gradient[each.name])) != each.shape:
            raise ShapeError(f"gave the shape {shape} for {each.name}, which has {each.shape}")
    return flattened(gradient[name] for name in parameters.by_name)


def _paired_gradient(gradient: Any, parameters: Parameters | None, dimension: int) -> Any:
    if gradient is None:  # as it may be outside the support
        return np.full(parameters.size if parameters else dimension, np.nan)
    if parameters:
        return _in_order(gradient, parameters)
    size = len(gradient) if type(gradient) in (list, tuple) else np.size(gradient)
    if size != dimension:
        raise ShapeError(f"gave a gradient of {size} numbers where {dimension} were expected")
    return gradient


def _drawn(
    call: Call, parameters: Any, title: str, name: str, dimension: int, rng: np.random.Generator
) -> Floats:
    values = call({"rng": rng})
    if not isinstance(values, Mapping):
        raise ShapeError(f"must give a dict of parameters' values, not {values!r:.40}")
    if name == "draw" and (missing := [key for key in parameters.by_name if key not in values]):
        raise ShapeError(f"gave no value for {missing[0]}")
    try:
        return unconstrain(parameters, values, rng.uniform(-2, 2, parameters.dimension))
    except InputError as error:
        raise MisuseError(f"{title}: {error}") from None


def stated_gaussian(user: UserCode, d: int) -> tuple[Floats, Floats]:
    """What `precision` and `mean` give in dimension d, with Q as a diagonal if it is one."""
    function = user.function("precision", d)
    given = function(d)
    given = given.toarray() if hasattr(given, "toarray") else given
    precision = function.keep(np.empty((d,) * min(np.ndim(given), 2)), given)
    diagonal = aligned(precision.diagonal() if precision.ndim == 2 else precision, d)
    if not (np.isfinite(precision).all() and (diagonal > 0).all()):
        raise MisuseError(f"{function.title} must be finite, with a positive diagonal")
    if precision.ndim < 2 or np.count_nonzero(precision) == d:
        precision = diagonal
    elif np.abs(precision - precision.T).max() > 1e-6 * diagonal.max():
        raise MisuseError(f"{function.title} must be a symmetric matrix")
    if "mean" not in user.functions():
        return precision, zeros(d)
    mean = (function := user.function("mean", d))(d)
    return precision, aligned(function.keep(np.empty((d,) * min(np.ndim(mean), 1)), mean), d)
