"""A model's functions as plain functions of its free coordinates x, in whatever form it has them.

With named parameters, the log density gains the log Jacobian, a gradient is one in the parameters'
entries, and `monitor` gives those entries before its own values.

A `value_and_grad` serves twice: as itself, giving the gradient and then the value, and as the
`log_density`, giving the value alone.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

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
from chainsweep.usercode.loading.code import UserCode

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
    if name in ("start", "draw"):
        function = partial(_drawn, call, parameters, own.title, name)
    else:
        call = partial(_first_of_pair, call) if source != name else call
        function = partial(_ADAPTERS[name], call, parameters)
    return replace(own, function=function, keywords={})


def _call_by_name(function: Any, keys: dict[str, Any], taken: list[str], given: Any) -> Any:
    return function(**keys, **{name: value for name, value in given.items() if name in taken})


def _pair(result: Any) -> Any:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ShapeError("must give two things: the log density, and its gradient")
    return result


def _first_of_pair(call: Call, point: Any) -> Any:
    return _pair(call(point))[0]


def entries(parameters: Parameters, x: Any) -> Any:
    """All the parameters' entries, end to end."""
    return flattened(constrain(parameters, x)[0].values())


def _constrained(parameters: Parameters | None, x: Any) -> tuple[Any, Any]:
    """What the user's function is given, and the log Jacobian."""
    return constrain(parameters, x.copy()) if parameters else (x, 0.0)


def _at(call: Call, parameters: Parameters, x: Any) -> Any:
    return call(_constrained(parameters, x)[0])


def _log_density(call: Call, parameters: Parameters | None, x: Any) -> Any:
    point, log_jacobian = _constrained(parameters, x)
    return _with_jacobian(call(point), log_jacobian, parameters, x)


def _with_jacobian(value: Any, log_jacobian: Any, parameters: Parameters | None, x: Any) -> Any:
    if not parameters or value is None or isinstance(value, tuple | list):
        return value
    # A density with a pole at a bound is finite at the true point, which no float can hold.
    is_infinite = type(x) is np.ndarray and np.all(value == np.inf)  # and x is not traced
    if is_infinite and (edge := rounded_to_an_edge(parameters, x)):
        raise FloatingPointError(f"{edge}, where the density is infinite")
    return value + log_jacobian


def _gradient(call: Call, parameters: Parameters, x: Any) -> Any:
    return _in_order(_at(call, parameters, x), parameters)


def _in_order(gradient: Any, parameters: Parameters) -> Any:
    if not isinstance(gradient, Mapping) or set(gradient) != set(parameters.by_name):
        raise ShapeError(f"must give a dict with the keys {', '.join(parameters.by_name)}")
    for each in parameters:
        if (shape := np.shape(gradient[each.name])) != each.shape:
            raise ShapeError(f"gave the shape {shape} for {each.name}, which has {each.shape}")
    return flattened(gradient[name] for name in parameters.by_name)


def _value_and_grad(call: Call, parameters: Parameters | None, x: Any) -> Any:
    point, log_jacobian = _constrained(parameters, x)
    value, gradient = _pair(call(point))
    if gradient is None:  # as it may be outside the support
        gradient = np.full(parameters.size if parameters else len(x), np.nan)
    elif parameters:
        gradient = _in_order(gradient, parameters)
    elif (size := len(gradient) if type(gradient) in (list, tuple) else np.size(gradient)) != len(
        x
    ):
        raise ShapeError(f"gave a gradient of {size} numbers where {len(x)} were expected")
    return {"gradient": gradient, "value": _with_jacobian(value, log_jacobian, parameters, x)}


def _monitor(call: Call, parameters: Parameters, x: Any) -> Any:
    return {"entries": entries(parameters, x), "own": _at(call, parameters, x)}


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


_ADAPTERS: dict[str, Callable[..., Any]] = {
    DENSITY: _log_density,
    GRADIENT: _gradient,
    JOINT: _value_and_grad,
    "criterion": _at,
    "monitor": _monitor,
}
