"""Read a model's named parameters, and compile the maps between them and its free coordinates."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from chainsweep.compiler.function import CompiledFunction
from chainsweep.compiler.program import compile_density, compile_values
from chainsweep.compiler.recording import record
from chainsweep.errors import ChainError, InputError, within
from chainsweep.models.parameters.constraints import constrain, flattened
from chainsweep.models.parameters.declaration import Parameters
from chainsweep.models.python.functions import DENSITY, source_of, takes_any_keyword
from chainsweep.settings import unknown
from chainsweep.usercode.diagnosis.doubts import remarks
from chainsweep.usercode.inspection.libraries import is_library
from chainsweep.usercode.loading.code import REQUIRED, UserCode


def declared_parameters(
    user: UserCode, dimension: int | None
) -> tuple[UserCode, Parameters | None]:
    """Read a file's `parameters`. The code that is returned takes its inputs by those names.

    A file of the form `log_density(x)` may use that word for something else, and then gets None.
    """
    if (declared := user.members.get("parameters")) is None:
        return user, None
    taken = user.arguments(main := source_of(user, DENSITY), by_name=True)
    may_be_unnamed = bool(dimension or "dimension" in user.members)
    wanted = user.arguments("parameters") if callable(declared) else {}
    if callable(declared):
        if may_be_unnamed and not _is_supplied(user, wanted):
            return user, None
        user = user.with_data(wanted)
        declared = _called(user, wanted, dimension)
    if may_be_unnamed and not _declares_any(declared, taken):
        return user, None
    with within(f"parameters of {user.title}"):
        try:
            parameters = Parameters(declared)
        except InputError as error:
            raise InputError(str(error) + remarks(user.doubts() if wanted else [])) from None
        for name in parameters.by_name:
            if name in user.typed_keys:
                raise InputError(f"{name}: a key of the target has this name too; rename one")
            if name not in taken and not takes_any_keyword(user.members[main]):
                raise InputError(f"{main} does not take it: {unknown('argument', name, taken)}")
    if dimension and "dimension" in wanted:  # which need not be how many free coordinates there are
        user = user.with_keys({"dimension": dimension})
    return replace(user, named=tuple(parameters.by_name)), parameters


def _is_supplied(user: UserCode, wanted: dict[str, Any]) -> bool:
    """Whether `parameters` is a function of the keys, and not, say, a helper that unpacks x."""
    needed = {key for key, default in wanted.items() if default is REQUIRED}
    keys = {key for key in needed if key in user.keys or (user.data and user.data.has(key))}
    return needed <= {*keys, "dimension"}


def _called(user: UserCode, wanted: dict[str, Any], dimension: int | None) -> Any:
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


def compiled_entries(parameters: Parameters, with_jacobian: bool) -> CompiledFunction:
    """A function from x to all the parameters' entries, and then the log Jacobian if asked."""
    function = partial(_entries, parameters, with_jacobian)
    return compile_values(record(function, parameters.dimension, is_library))


def _entries(parameters: Parameters, with_jacobian: bool, x: Any) -> Any:
    values, log_jacobian = constrain(parameters, x)
    return [*values.values(), *[log_jacobian] * with_jacobian]


def chain_rule(parameters: Parameters, count: int) -> CompiledFunction:
    """A function of x followed by `count` numbers, which begin with a gradient in the entries.

    Its own gradient begins with the gradient in x.
    """
    function = partial(_linearised, parameters)
    return compile_density(record(function, parameters.dimension + count, is_library))


def _linearised(parameters: Parameters, joined: Any) -> Any:
    values, log_jacobian = constrain(parameters, joined[: parameters.dimension])
    gradient = joined[parameters.dimension :][: parameters.size]
    return np.sum(flattened(values.values()) * gradient) + log_jacobian
