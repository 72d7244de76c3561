"""Tell which kind of model a user's Python is, and build it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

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
from chainsweep.models.python.simulator import SIMULATOR, PythonSimulator
from chainsweep.models.simulator import Values
from chainsweep.usercode.calling.crashes import naming_crashes
from chainsweep.usercode.calling.faults import describe
from chainsweep.usercode.inspection.libraries import is_library
from chainsweep.usercode.loading.code import CodeOnDisk, Origin, UserCode
from chainsweep.usercode.loading.members import Contract, pickled_by_value

EITHER = Contract(CONTRACT.functions, (*CONTRACT.constants, MODEL))


def load_code(origin: Origin, keys: Mapping[str, Any], reader: object = None) -> UserCode:
    """The code of any kind of model. The arguments are as for `UserCode.load`."""
    user = UserCode.load(origin, EITHER, keys, reader)
    if MODEL not in user.members:
        return user
    functions = {} if is_pymcs(user.members[MODEL]) else {MODEL: ()}
    return replace(user, contract=Contract(functions, EITHER.constants))  # type: ignore[arg-type]


def users_model(user: UserCode, dimension: int | None, simulated: Values | None = None) -> Model:
    """`dimension` is the experiment's, if it has one.

    In a simulation study, `simulated` has those of the keys that the user's simulator gave.
    """
    if MODEL in user.members:
        return _graph_model(user, dimension, simulated)
    if uses_jax(user.members.get(source_of(user, DENSITY))):
        from chainsweep.models.graphs.jax_numpy import jax_model

        return jax_model(user, dimension)
    return model_of_code(user, dimension)


def users_simulator(user: UserCode, dimension: int | None) -> PythonSimulator:
    """What it writes in JAX is run in 64 bits."""
    if any(uses_jax(user.members.get(name)) for name in SIMULATOR.functions):
        user = import_module(f"{__package__}.jax_numpy").jax_code(user)
    return PythonSimulator.of(user, dimension)


def _graph_model(user: UserCode, dimension: int | None, simulated: Values | None) -> GraphModel:
    library = _library(user)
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
    with _reading(user.title, user.code.folder, user.remark):
        if unset and simulated == {}:
            arguments |= _placeholders(library, model, arguments, unset)
        graph = library.read(model, arguments)
        graph.simulated = arguments.keys() & set(simulated or ())
        if unset and not (graph.observed_names or graph.factors):
            raise InputError(
                f"it observes nothing, and its argument {unset[0]} is None; give that as a key"
                f" or under that name in `data`, or for the prior give `{unset[0]}: null`"
            )
        found = _described(graph)
    texts = tuple(value for value in user.keys.values() if isinstance(value, str))
    return GraphModel(
        title=user.title,
        keys=user.keys,
        on_disk=CodeOnDisk(user.path, EITHER, texts, set(), ""),  # it reads nothing once built
        again=partial(_with_data, dimension),
        user=user if graph.simulated else None,
        **found,
    )


def _with_data(dimension: int | None, model: GraphModel, data: Values) -> GraphModel:
    """Some may be its arguments, and the others are its observed variables."""
    if arguments := {name: at for name, at in data.items() if name in model.graph.simulated}:
        assert model.user
        model = _graph_model(model.user.with_keys(arguments), dimension, arguments)
    if observed := {name: at for name, at in data.items() if name not in arguments}:
        path = model.on_disk.path
        with _reading(model.title, path.parent if path else Path()):
            model = replace(model, ruled_out=(), **_described(model.graph.with_data(observed)))
    return model


@contextmanager
def _reading(title: str, folder: Path, remark: str = "") -> Iterator[None]:
    with within(title), chdir(folder), naming_crashes(title):
        try:
            yield
        except ChainsweepError:
            raise
        except Exception as error:
            raise InputError(describe(error) + remark) from None


def _described(graph: ModelGraph) -> dict[str, Any]:
    """The fields of a `GraphModel` that its graph decides."""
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
    return {
        "route": graph.library,
        "pickled": pickled,
        "fingerprint": fingerprint,
        "parameters": parameters,
        "names": names,
        "centre": graph.centre,
        "no_gradient": graph.why_no_gradient(),
        "observed": tuple(graph.observed_names),
        "factors": tuple(graph.factors),
        "recording": recording,
    }


def _placeholders(library: Any, model: Any, arguments: Values, unset: list[str]) -> Values:
    """For `def model(x, y=None)`: a value of each such argument that a variable observes."""
    found: Values = {}
    values, observed = library.prior_sites(model, arguments)
    for key in unset:
        for name in reversed([name for name in values if name not in observed]):
            with suppress(Exception):  # as a value of the wrong shape may raise
                _, now = library.prior_sites(model, arguments | found | {key: values[name]})
                if name in now:
                    found[key], observed = values[name], now
                    break
    return found


def _library(user: UserCode) -> Any:
    """Our module for the model's library, which has `read` and `prior_sites`."""
    model = user.members[MODEL]
    packages = {"pymc"} if is_pymcs(model) else packages_of(model) if callable(model) else set()
    for name in filter(packages.__contains__, ("pymc", "numpyro")):
        return import_module(f"{__package__}.{name}")
    raise InputError(
        f"{user.title} must define log_density(x), or a `model` that is PyMC's or NumPyro's"
    )


def _recorded(graph: ModelGraph, names: list[str] | None, dimension: int) -> Recording | str:
    """As `ModelGraph.on_tracer`. Text says why it cannot be traced."""
    try:
        return record(graph.on_tracer(names, {}), dimension, is_library)
    except TraceError as error:
        return error.cause
