"""What `functions.py` does in plain Python, in forms that can be compiled.

Numba cannot call a function with `**values`, so the wrapper is written out for each model:

    def wrapper(x, constraining, key0):
        z = np.empty(5)
        constraining.values(x, z)  # the entries, then the log Jacobian
        result = function(beta=z[0:3].reshape((3,)), sigma=z[3], y=key0)
        return result + z[-1]
"""

from dataclasses import replace
from typing import Any

import numpy as np

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.program import compile_density, compile_values
from chainsweep.compiler.recording import record
from chainsweep.models.parameters.constraints import constrain, flattened
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.python.functions import DENSITY, GRADIENT, JOINT, source_of, split_arguments
from chainsweep.models.python.trials import Trials
from chainsweep.usercode.calling.function import UserFunction
from chainsweep.usercode.calling.marshalling import store
from chainsweep.usercode.inspection.libraries import is_library


def compiled_entries(parameters: Parameters, with_jacobian: bool) -> CompiledFunction:
    """A function from x to all the parameters' entries, and then the log Jacobian if asked."""

    def entries(x: Any) -> Any:
        values, log_jacobian = constrain(parameters, x)
        return [*values.values(), *[log_jacobian] * with_jacobian]

    return compile_values(record(entries, parameters.dimension, is_library))


def chain_rule(parameters: Parameters, count: int) -> CompiledFunction:
    """A function of x followed by `count` numbers, which begin with a gradient in the entries.

    Its own gradient begins with the gradient in x.
    """

    def linearised(joined: Any) -> Any:
        values, log_jacobian = constrain(parameters, joined[: parameters.dimension])
        gradient = joined[parameters.dimension :][: parameters.size]
        return np.sum(flattened(values.values()) * gradient) + log_jacobian

    return compile_density(record(linearised, parameters.dimension + count, is_library))


def for_numba(trials: Trials, name: str) -> UserFunction:
    """One of a model's functions, as a function of x."""
    parameters, source = trials.parameters, source_of(trials.user, name)
    own = trials.user.function(source, trials.dimension)
    if not parameters and source != JOINT:
        return own
    lines, point, keys, given = [], ["x"], own.keywords, dict[str, Any]()
    if parameters:
        taken, keys = split_arguments(own, parameters)
        places = _places(parameters, "z")
        point = [f"{at}={places[at]}" + "[0]" * (not parameters.by_name[at].shape) for at in taken]
        lines += [f"z = np.empty({parameters.size + 1})", "constraining.values(x, z)"]
        given["constraining"] = compiled_entries(parameters, with_jacobian=True)
    given |= {f"key{number}": value for number, value in enumerate(keys.values())}
    arguments = ", ".join([*point, *(f"{key}=key{number}" for number, key in enumerate(keys))])
    lines += _body(name, f"function({arguments})", source == JOINT, parameters, trials.size(name))
    text = "\n    ".join([f"def wrapper({', '.join(['x', *given])}):", *lines])
    scope: dict[str, Any] = {"np": np, "store": store, "function": own.function}
    exec(compile(text, "<wrapper>", "exec"), scope)
    return replace(own, function=scope["wrapper"], keywords=given)


def _places(parameters: Parameters, vector: str) -> dict[str, str]:
    """Each parameter's part of a vector of all their entries."""
    ends = np.cumsum([each.size for each in parameters])
    return {
        each.name: f"{vector}[{end - each.size}:{end}]"
        + f".reshape({each.shape})" * (len(each.shape) > 1)
        for each, end in zip(parameters, ends, strict=True)
    }


def _body(name: str, call: str, is_pair: bool, named: Parameters | None, size: int) -> list[str]:
    value = "result" + "[0]" * is_pair + " + z[-1]" * bool(named)
    if name == DENSITY:
        return [f"result = {call}", f"return {value}"]
    if named and name == "monitor":
        lines = [f"out[:{named.size}] = z[:-1]", f"store(out[{named.size}:], {call})"]
    elif name in (GRADIENT, JOINT):
        gradient, lines = "result" + "[1]" * is_pair, [f"result = {call}"]
        if named:
            places = _places(named, "out").items()
            lines += [f"store({place}, {gradient}[{key!r}])" for key, place in places]
        else:
            lines += [f"store(out[:-1], {gradient})"]
        lines += [f"store(out[-1:], {value})"] * is_pair
    else:
        return [f"return {call}"]
    return [f"out = np.empty({size})", *lines, "return out"]
