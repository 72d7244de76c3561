"""Tell which kind of model a user's Python is, and build it."""

import math
from collections.abc import Callable, Mapping
from contextlib import chdir
from dataclasses import replace
from typing import Any

import numpy as np

from chainsweep.compiler.errors import TraceError
from chainsweep.compiler.recording import Recording, record
from chainsweep.errors import ChainsweepError, InputError, within
from chainsweep.models.graphs.graph import ModelGraph
from chainsweep.models.graphs.model import GraphModel
from chainsweep.models.graphs.recognising import MODEL, is_pymcs, packages_of, uses_jax
from chainsweep.models.graphs.variables import SHAPE, GraphParameters, names_in_trace
from chainsweep.models.model import Model
from chainsweep.models.python.functions import DENSITY, source_of
from chainsweep.models.python.loading import CONTRACT, model_of_code
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.faults import describe
from chainsweep.usercode.inspection.libraries import is_library
from chainsweep.usercode.loading.code import CodeOnDisk, Origin, UserCode
from chainsweep.usercode.loading.members import Contract, pickled_by_value

EITHER = Contract(CONTRACT.functions, (*CONTRACT.constants, MODEL))


def users_model(
    origin: Origin, keys: Mapping[str, Any], dimension: int | None, reader: object = None
) -> Model:
    """The arguments are as for `python_model`."""
    user = UserCode.load(origin, EITHER, keys, reader)
    if MODEL in user.members:
        return _graph_model(
            replace(user, contract=Contract({MODEL: ()}, EITHER.constants)), dimension
        )
    if uses_jax(user.members.get(source_of(user, DENSITY))):
        from chainsweep.models.graphs.jax_numpy import jax_model

        return jax_model(user, dimension)
    return model_of_code(user, dimension)


def _graph_model(user: UserCode, dimension: int | None) -> GraphModel:
    read = _reader(user)
    if is_pymcs(model := user.members[MODEL]):
        if given := [*user.typed_keys, *["data"] * bool(user.data)]:
            raise InputError(
                f"{given[0]}: {user.title} is a finished PyMC model, which takes no keys; make"
                " `model` a function that takes them and returns it"
            )
        arguments, unset = {}, []
    else:
        user = user.with_checked_keys()
        if "dimension" in user.arguments(MODEL) and dimension:
            user = user.with_keys({"dimension": dimension})
        arguments = {key: user.keys[key] for key in user.arguments(MODEL) if key in user.keys}
        unset = [k for k, at in user.arguments(MODEL).items() if at is None and k not in arguments]
    with within(user.title), chdir(user.code.folder), naming_crashes(user.title):
        try:
            graph = read(model, arguments)
            if unset and not graph.has_observations:
                raise InputError(
                    f"it observes nothing, and its argument {unset[0]} is None; give that as a key"
                    f" or under that name in `data`, or for the prior give `{unset[0]}: null`"
                )
            variables = {k: at for k, at in graph.variables.items() if math.prod(at[SHAPE])}
            names = names_in_trace(variables)
            parameters = GraphParameters({new: variables[old] for new, old in names.items()})
            pickled = pickled_by_value(graph)
            recording, values = (
                _recorded(graph, wanted, parameters.dimension) for wanted in (None, [*variables])
            )
            # A recording is preferred, since the order of NumPyro's graph varies between processes.
            if isinstance(recording, str) or isinstance(values, str):
                fingerprint = graph.fingerprint()
            else:
                fingerprint = recording.hash + values.hash
            no_gradient = graph.why_no_gradient()
        except ChainsweepError:
            raise
        except Exception as error:
            raise InputError(describe(error) + user.remark) from None
    texts = tuple(value for value in user.keys.values() if isinstance(value, str))
    return GraphModel(
        title=user.title,
        keys=user.keys,
        on_disk=CodeOnDisk(user.path, EITHER, texts, set(), ""),  # it reads nothing once built
        route=graph.library,
        pickled=pickled,
        fingerprint=fingerprint,
        parameters=parameters,
        names=names,
        centre=graph.centre,
        no_gradient=no_gradient,
        recording=recording,
    )


def _reader(user: UserCode) -> Callable[[Any, dict[str, Any]], ModelGraph]:
    model = user.members[MODEL]
    packages = {"pymc"} if is_pymcs(model) else packages_of(model) if callable(model) else set()
    if "pymc" in packages:
        return _from_pymc
    if "numpyro" in packages:
        from chainsweep.models.graphs.numpyro import NumPyroGraph

        return NumPyroGraph
    raise InputError(
        f"{user.title} must define log_density(x), or a `model` that is PyMC's or NumPyro's"
    )


def _from_pymc(model: Any, arguments: dict[str, Any]) -> ModelGraph:
    from chainsweep.models.graphs.pymc import PyMCGraph

    if not is_pymcs(model):  # it may fill in its arrays, which other targets share
        copies = {k: at.copy() if isinstance(at, np.ndarray) else at for k, at in arguments.items()}
        if not is_pymcs(model := model(**copies)):
            raise InputError(f"`model` must return a PyMC model, but gave {model!r:.40}")
    return PyMCGraph(model)


def _recorded(graph: ModelGraph, names: list[str] | None, dimension: int) -> Recording | str:
    """As `ModelGraph.on_tracer`. Text says why it cannot be traced."""
    try:
        return record(graph.on_tracer(names), dimension, is_library)
    except TraceError as error:
        return error.cause
