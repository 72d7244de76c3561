"""A model with named parameters, seen as functions of its free coordinates x."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.program import trace
from chainsweep.errors import ChainError, InputError, within
from chainsweep.models.parameters.constraints import (
    constrain,
    flattened,
    rounded_to_an_edge,
    unconstrain,
)
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.settings import Floats, unknown
from chainsweep.usercode.calling.faults import MisuseError, ShapeError
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.diagnosis.doubts import remarks
from chainsweep.usercode.inspection.libraries import is_library
from chainsweep.usercode.loading.code import REQUIRED, UserCode


def declared_parameters(user: UserCode, dimension: int | None) -> Parameters | None:
    """Read a file's `parameters`, and have its functions take their inputs by name.

    A file of the form `log_density(x)` may use that word for something else, and then gets None.

    Parameters
    ----------
    user
        The target's code.
    dimension
        The experiment's, if it has one.
    """
    if (declared := user.members.get("parameters")) is None:
        return None
    taken = user.arguments("log_density", by_name=True)
    may_be_unnamed = bool(dimension or "dimension" in user.members)
    wanted = user.arguments("parameters") if callable(declared) else {}
    if callable(declared):
        if may_be_unnamed and not _is_supplied(user, wanted):
            return None
        declared = _called(user, wanted, dimension)
    if may_be_unnamed and not _declares_any(declared, taken):
        return None
    with within(f"parameters of {user.title}"):
        try:
            parameters = Parameters(declared)
        except InputError as error:
            raise InputError(str(error) + remarks(user.doubts() if wanted else [])) from None
        for name in parameters.by_name:
            if name in user.typed_keys:
                raise InputError(f"{name}: a key of the target has this name too; rename one")
            if name not in taken and not _takes_any_keyword(user.members["log_density"]):
                raise InputError(
                    f"log_density does not take it: {unknown('argument', name, taken)}"
                )
    user.named = tuple(parameters.by_name)
    if dimension and "dimension" in wanted:
        user.keys["dimension"] = dimension  # which need not be how many free coordinates there are
    return parameters


def _is_supplied(user: UserCode, wanted: dict[str, Any]) -> bool:
    """Whether `parameters` is a function of the keys, and not, say, a helper that unpacks x."""
    needed = {key for key, default in wanted.items() if default is REQUIRED}
    keys = {key for key in needed if key in user.keys or (user.data and user.data.has(key))}
    return needed <= {*keys, "dimension"}


def _called(user: UserCode, wanted: dict[str, Any], dimension: int | None) -> Any:
    user.take_data(wanted)
    user.insist_on_keys("parameters", wanted)
    if "dimension" in wanted and not dimension:
        raise InputError(f"dimension: this key is required by parameters of {user.title}")
    try:
        with user.rehearsal():
            declared = (declare := user.function("parameters", dimension or 0))()
        user.check_integers([declare])
    except ChainError as error:
        raise InputError(str(error) + remarks(user.doubts())) from None
    return declared


def _declares_any(declared: Any, names: Mapping[str, Any]) -> bool:
    return isinstance(declared, Mapping) and any(
        isinstance(declared.get(name), Mapping) for name in names
    )


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def of_free_coordinates(
    user: UserCode, name: str, parameters: Parameters, dimension: int
) -> UserFunction:
    """One of the model's functions, taking the inputs that it would without named parameters.

    The log density gains the log Jacobian. A gradient stays one in the parameters' entries. The
    values of `monitor`, which need not be defined, follow those entries.

    Parameters
    ----------
    user, parameters
        The model.
    name
        Which function.
    dimension
        What a function receives if it names `dimension`.
    """
    if name == "monitor" and not callable(user.members.get(name)):
        return UserFunction(
            f"monitor of {user.title}", partial(entries, parameters), {}, None, False
        )
    own = user.function(name, dimension)
    wanted = [*own.keywords, *user.named * _takes_any_keyword(own.function)]
    keys = {key: value for key, value in own.keywords.items() if key not in (*user.named, "rng")}
    call = partial(_call, own.function, keys, wanted)
    if name in ("start", "draw"):
        return replace(
            own, function=partial(_drawn, call, parameters, own.title, name), keywords={}
        )
    adapters = {"log_density": _log_density, "grad_log_density": _gradient, "monitor": _monitor}
    adapter = adapters.get(name, at_free_coordinates)
    return replace(own, function=partial(adapter, call, parameters), keywords={})


def _call(function: Any, keys: dict[str, Any], wanted: list[str], given: dict[str, Any]) -> Any:
    return function(**keys, **{name: value for name, value in given.items() if name in wanted})


def entries(parameters: Parameters, x: Any) -> Any:
    """All the parameters' entries, end to end."""
    return flattened(constrain(parameters, x)[0].values())


def at_free_coordinates(call: Any, parameters: Parameters, x: Any) -> Any:
    return call(constrain(parameters, x.copy())[0])


def _log_density(call: Any, parameters: Parameters, x: Any) -> Any:
    values, log_jacobian = constrain(parameters, x.copy())
    result = call(values)
    if result is None or isinstance(result, tuple | list):
        return result
    # A density with a pole at a bound is finite at the true point, which no float can hold.
    is_infinite = type(x) is np.ndarray and np.all(result == np.inf)  # and x is not traced
    if is_infinite and (edge := rounded_to_an_edge(parameters, x)):
        raise FloatingPointError(f"{edge}, where the density is infinite")
    return result + log_jacobian


def _gradient(call: Any, parameters: Parameters, x: Any) -> Any:
    result = at_free_coordinates(call, parameters, x)
    if not isinstance(result, Mapping) or set(result) != set(parameters.by_name):
        raise ShapeError(f"must give a dict with the keys {', '.join(parameters.by_name)}")
    for each in parameters:
        if (shape := np.shape(result[each.name])) != each.shape:
            raise ShapeError(f"gave the shape {shape} for {each.name}, which has {each.shape}")
    return flattened(result[name] for name in parameters.by_name)


def _monitor(call: Any, parameters: Parameters, x: Any) -> Any:
    return {"entries": entries(parameters, x), "own": at_free_coordinates(call, parameters, x)}


def _drawn(
    call: Any,
    parameters: Parameters,
    title: str,
    name: str,
    dimension: int,
    rng: np.random.Generator,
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


def chain_rule(parameters: Parameters) -> CompiledFunction:
    """A function of x and of a gradient in the entries. Its gradient begins with that in x."""
    size = parameters.dimension + parameters.size
    return trace(partial(_linearised, parameters), size, is_library=is_library).function


def _linearised(parameters: Parameters, joined: Any) -> Any:
    values, log_jacobian = constrain(parameters, joined[: parameters.dimension])
    return np.sum(flattened(values.values()) * joined[parameters.dimension :]) + log_jacobian
