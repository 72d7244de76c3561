"""Build a model from a user's file or functions, and refuse one that breaks the contract."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.primitive import Primitive
from chainsweep.compiler.recording import Recording
from chainsweep.compiler.signs import check_signs
from chainsweep.errors import ChainError, InputError, within
from chainsweep.models.parameters.declaration import MOST_ENTRIES, Parameters
from chainsweep.models.python.functions import (
    DENSITY,
    GRADIENT,
    IN_THE_LOOP,
    JOINT,
    recorded,
    source_of,
    takes_any_keyword,
)
from chainsweep.models.python.model import PythonModel
from chainsweep.models.python.simulator import SIMULATOR
from chainsweep.models.python.trials import Trials
from chainsweep.settings import unknown
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.compiling.fallback import briefly
from chainsweep.usercode.diagnosis.doubts import remarks
from chainsweep.usercode.inspection.bytecode import mentions
from chainsweep.usercode.inspection.introspection import reached, users_functions
from chainsweep.usercode.inspection.syntax import declares
from chainsweep.usercode.loading.code import REQUIRED, UserCode
from chainsweep.usercode.loading.members import Contract

CONTRACT = Contract(
    dict.fromkeys(IN_THE_LOOP, ("x",))
    | dict.fromkeys(("precision", "mean"), ("dimension",))
    | dict.fromkeys(("start", "draw"), ("dimension", "rng"))
    | {"dimension": ()},
    constants=("log_concave", "parameters", *SIMULATOR.functions),
)
# Tracing would make these calls even on a branch that no chain takes, and then never again.
ACTIONS = (os.kill, os._exit, os.abort, os.system, subprocess.run, subprocess.call, time.sleep)


def model_of_code(user: UserCode, dimension: int | None) -> PythonModel:
    """`dimension` is the experiment's, if it has one."""
    again = partial(model_of_code, dimension=dimension)
    defined = set(user.functions())
    if not defined & {DENSITY, JOINT}:
        raise InputError(f"{user.title} must define log_density(x)")
    if JOINT in defined and (others := defined & {DENSITY, GRADIENT}):
        raise InputError(f"{user.title}: {JOINT} stands in place of {min(others)}; give only one")
    user, parameters = _parameters(user, dimension)
    discrete = _is_discrete(user)
    user = user.with_checked_keys(["discrete"])
    _refuse_what_needs_x(user, parameters, discrete)
    dimension = _dimension(user, parameters, dimension)
    trials = Trials(user, parameters, dimension, discrete, {})
    with naming_crashes(user.title):
        trials, is_dense, answers = trials.rehearse()
        traced = {name: _recorded(trials, name) for name in trials.functions}
    flags = {"log_concave": user.flag("log_concave"), "dense_precision": is_dense}
    flags |= dict.fromkeys(defined & {"start", "draw", "criterion", "precision"}, True)
    stated, monitored = frozenset(filter(flags.get, flags)), trials.monitored
    fields = user, parameters, dimension, discrete, monitored, stated, traced, answers
    return PythonModel(*fields, again)


def _parameters(user: UserCode, dimension: int | None) -> tuple[UserCode, Parameters | None]:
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


def _is_discrete(user: UserCode) -> bool:
    """Its entry or its file may say so, unless the code has its own use for the word."""
    key = "discrete"
    if key not in user.keys or any(key in user.arguments(name) for name in user.functions()):
        return bool(user.path and declares(user.path, key))
    if not isinstance(value := user.keys[key], bool | np.bool_):
        raise InputError(f"{key}: expected true or false, got {value!r:.40}")
    return bool(value)


def _refuse_what_needs_x(user: UserCode, parameters: Parameters | None, discrete: bool) -> None:
    """`precision` and `log_concave` describe a continuous density of unconstrained parameters."""
    claims = ["precision"] * ("precision" in user.functions())
    for claim in claims + ["log_concave"] * user.flag("log_concave"):
        if discrete:
            raise InputError(f"{user.title}: {claim} applies only if the states are not discrete")
        for each in parameters or ():
            if each.constraint or np.isfinite(each.lower).any() or np.isfinite(each.upper).any():
                raise InputError(
                    f"{user.title}: {claim} applies only if no parameter is constrained,"
                    f" and {each.name} is"
                )


def _dimension(user: UserCode, parameters: Parameters | None, given: int | None) -> int:
    """The code's own if it has one, and else the experiment's."""
    own = parameters.dimension if parameters else user.members.get("dimension")
    if callable(own):
        try:
            with user.rehearsal():
                own = user.function("dimension", 0)()
        except ChainError as error:
            raise InputError(str(error)) from None
    if own is not None and not (isinstance(own, Integral) and int(own) >= 1):
        raise InputError(f"dimension of {user.title}: expected a whole number, got {own!r:.40}")
    if not (dimension := int(own or given or 0)):
        raise InputError(
            f"dimension: this key is required, unless {user.title} defines it or `parameters`"
        )
    if dimension > MOST_ENTRIES:  # before any trial call takes that much memory
        raise InputError(f"dimension {dimension:,} is past the limit of {MOST_ENTRIES:,}")
    return dimension


def _recorded(trials: Trials, name: str) -> Recording | str:
    """A function as the tracer records it, or why it cannot be traced."""
    plain = trials.functions[name]
    try:
        _refuse_actions(plain.function)
        check_signs(found := recorded(plain, trials.dimension), trials.points)
    except TraceError as error:
        # A library that is handed stand-ins complains of values, such as NaN, that never occur.
        return re.sub(r"(?s)(?<=follow this code) \((Value|Runtime)Error.*", "", briefly(error))
    if found.outputs != trials.size(name):
        return f"it gives {found.outputs} numbers, not {trials.size(name)}"
    return found


def _refuse_actions(function: Callable[..., Any]) -> None:
    for each in users_functions(reached([function], lambda at: isinstance(at, Primitive))):
        for name, value in mentions(each):
            if any(value is action for action in ACTIONS):
                place = f"{each.__code__.co_filename}, line {each.__code__.co_firstlineno}"
                raise TraceError(f"{each.__name__} calls {name}", place)
