"""A PyMC model, as PyTensor's graphs of one vector of free coordinates."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob import conditional_logp
from pymc.pytensorf import find_rng_nodes, rewrite_pregrad
from pytensor.compile import Mode, SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Constant, ancestors, graph_replace, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.type import RandomType

from chainsweep.errors import InputError
from chainsweep.models.graphs.graph import ModelGraph, refuse_discrete, refuse_subsample
from chainsweep.models.graphs.pytensor_rules import evaluate
from chainsweep.models.graphs.variables import DIMS, FREE_SHAPE, LABELS, SHAPE, stored_labels
from chainsweep.models.simulator import Values
from chainsweep.settings import Floats, digest
from chainsweep.usercode.hashing.values import state_of
from chainsweep.usercode.inspection.introspection import package_of

# For a few calls, which would not repay the seconds that PyTensor takes to compile.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")


class PyMCGraph(ModelGraph):
    """A snapshot, which a later `pm.set_data` leaves as it is."""

    library = "pytensor"

    def __init__(self, model: Any) -> None:
        refuse_discrete(model.values_to_rvs[value].name for value in model.discrete_value_vars)
        self.model, self.simulated = model, set()
        self.observed_names = [rv.name for rv in model.observed_RVs]
        self.factors = [each.name for each in model.potentials]
        point = model.initial_point(random_seed=0)
        firsts = {rv.name: point[model.rvs_to_values[rv].name] for rv in model.free_RVs}
        self.centre = np.concatenate([[], *firsts.values()], axis=None)
        self.x = pt.dvector("x", shape=self.centre.shape)
        self.places, in_x, end = {}, {}, 0
        for rv in model.free_RVs:
            first, value = firsts[rv.name], model.rvs_to_values[rv]
            self.places[rv.name] = place = slice(end, end := end + first.size)
            part = self.x[place].reshape(first.shape).astype(value.dtype)
            in_x[value] = value.type.filter_variable(part)

        self.in_x = in_x
        self.logp, self.outputs = _graphs(model, in_x)
        if any(isinstance(each.type, RandomType) for each in ancestors([self.logp])):
            refuse_subsample(_random_term(model))

        self.given, self.forward = {}, {}
        for rv in model.free_RVs:
            transform, given = model.rvs_to_transforms[rv], rv.type()
            free = transform.forward(given, *rv.owner.inputs) if transform else given
            self.given[rv.name] = plain = self.outputs[rv.name].type()
            swaps = in_x | {given: given.type.filter_variable(plain)}
            (self.forward[rv.name],) = _of_x(model.replace_rvs_by_values([free]), swaps)

        shapes = self._compiled([value.shape for value in self.outputs.values()], False)(
            self.centre
        )
        self.variables, labelled = {}, set[str]()
        for name, shape in zip(self.outputs, shapes, strict=True):
            keys = {SHAPE: shape.tolist()} | _dims(model, name, labelled)
            self.variables[name] = keys | (
                {FREE_SHAPE: firsts[name].shape} if name in firsts else {}
            )

    def fingerprint(self) -> str:
        parts = _described([self.x], [self.logp, *self.outputs.values()])
        return digest([pytensor.__version__, state_of(parts)])

    def _gradient(self) -> Any:
        return pytensor.grad(self.logp, self.x, disconnected_inputs="ignore")

    def why_no_gradient(self) -> str:
        try:
            self._gradient()
        except (NotImplementedError, NullTypeGradError) as error:
            return f"PyTensor cannot differentiate it: {str(error) or 'an Op has no gradient':.200}"
        return ""

    def on_tracer(self, names: Sequence[str] | None, data: Values) -> Callable[..., Any]:
        logp, outputs, inputs = self.logp, self.outputs, self._inputs(data)
        if data:
            logp, outputs = _graphs(_observing(self.model, inputs), self.in_x)
        wanted = [logp] if names is None else rewrite_pregrad([outputs[name] for name in names])
        return lambda *given: evaluate([self.x, *inputs.values()], wanted, *given)

    def _inputs(self, examples: Values) -> dict[str, Any]:
        """A new variable for each of some random ones."""
        if others := examples.keys() - {rv.name for rv in self.model.basic_RVs}:
            raise InputError(f"{min(others)} is no observed variable")
        return {
            name: pt.tensor(name, dtype=self.model[name].dtype, shape=np.shape(value))
            for name, value in examples.items()
        }

    def _compiled(self, outputs: list[Any], is_hot: bool, *others: Any) -> Callable[..., Any]:
        mode = None if is_hot else INTERPRETED
        return pm.compile([self.x, *others], outputs, mode=mode, on_unused_input="ignore")

    def density(self, has_gradient: bool, is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        return self._compiled(
            [self.logp, self._gradient()] if has_gradient else [self.logp], is_hot
        )

    def values(self, names: Sequence[str], is_hot: bool) -> Callable[[Floats], Sequence[Any]]:
        return self._compiled([self.outputs[name] for name in names], is_hot)

    def freed(self, given: Mapping[str, Floats], rest: Floats) -> Floats:
        x = np.array(rest, float)
        for name, place in self.places.items():  # in order, since a bound may be an earlier one
            if name in given:
                value = np.array(given[name], self.given[name].dtype)
                x[place] = np.ravel(self._forward(name)(x, value))
        return x

    @cached_property
    def _forward(self) -> Callable[[str], Callable[..., Any]]:
        return cache(lambda name: self._compiled([self.forward[name]], False, self.given[name]))

    @cached_property
    def observed(self) -> Values:  # type: ignore[override]
        data = (self.model.rvs_to_values[rv] for rv in self.model.observed_RVs)
        found = self._compiled(_of_x(list(data), {}), False)(self.centre)
        return dict(zip(self.observed_names, found, strict=True))

    def with_data(self, data: Values) -> Self:
        typed = {name: np.asarray(at, self.model[name].dtype) for name, at in data.items()}
        return type(self)(_observing(self.model, {k: pt.constant(at) for k, at in typed.items()}))

    @cached_property
    def _samplers(self) -> dict[Any, "_Forward"]:
        return {}

    def simulate(self, rng: np.random.Generator, given: Values, names: Sequence[str]) -> Values:
        if (key := (tuple(given), tuple(names))) not in self._samplers:
            inputs = self._inputs(given)
            swaps = {self.model[name]: at for name, at in inputs.items()}
            drawn = [inputs.get(name, self.model[name]) for name in names]
            self._samplers[key] = _Forward([*inputs.values()], _of_x(drawn, swaps))
        return dict(zip(names, self._samplers[key](rng, given.values()), strict=True))

    def _pointwise(self, values: Values, data: Values) -> tuple[list[Any], list[Any]]:
        """Inputs for all those, and the log likelihood of each observed variable."""
        inputs = self._inputs(values | data)
        own = {rv: self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        own |= {self.model[name]: at for name, at in inputs.items()}
        terms = conditional_logp(own)
        outputs = [terms[own[rv]] for rv in self.model.observed_RVs]
        return [*inputs.values()], rewrite_pregrad(_of_x(outputs, {}))

    def pointwise(self, values: Values) -> Values:
        if "pointwise" not in self._samplers:
            self._samplers["pointwise"] = _Forward(*self._pointwise(values, {}))
        found = self._samplers["pointwise"](None, values.values())
        return dict(zip(self.observed_names, found, strict=True))

    def pointwise_on_tracer(self, values: Values, data: Values) -> Callable[..., Any]:
        inputs, outputs = self._pointwise(values, data)
        return lambda *given: evaluate(inputs, outputs, *given)


class _Forward:
    """A function of some inputs, whose random numbers follow from a generator of NumPy's."""

    def __init__(self, inputs: list[Any], outputs: list[Any]) -> None:
        self.function = pm.compile(inputs, outputs, mode=INTERPRETED, on_unused_input="ignore")
        self.types, self.streams = [each.dtype for each in inputs], find_rng_nodes(outputs)
        self.seeded_by: np.random.Generator | None = None

    def __call__(self, rng: Any, values: Any) -> list[Any]:
        for stream in self.streams if rng is not self.seeded_by else ():
            stream.set_value(np.random.default_rng(rng.integers(2**63)), borrow=True)
        self.seeded_by = rng
        return self.function(*map(np.array, values, self.types))


def read(model: Any, arguments: Values) -> PyMCGraph:
    return PyMCGraph(_built(model, arguments))


def _built(model: Any, arguments: Values) -> Any:
    """The PyMC model that a user's `model` is, or returns."""
    if not isinstance(model, pm.Model):  # it may fill in its arrays, which other targets share
        copies = {k: at.copy() if isinstance(at, np.ndarray) else at for k, at in arguments.items()}
        if not isinstance(model := model(**copies), pm.Model):
            raise InputError(f"`model` must return a PyMC model, but gave {model!r:.40}")
    return model


def prior_sites(model: Any, arguments: Values) -> tuple[Values, Collection[str]]:
    """A value of each random variable, and the names of those that are observed."""
    model = _built(model, arguments)
    values = pm.draw(model.basic_RVs, random_seed=0, mode=INTERPRETED)
    named = {rv.name: value for rv, value in zip(model.basic_RVs, values, strict=True)}
    return named, [rv.name for rv in model.observed_RVs]


def _observing(model: Any, data: Mapping[str, Any]) -> Any:
    """A copy of a model, in which some observed variables have other values."""
    other = object.__new__(type(model))  # PyMC's own copy refuses a model with initial values
    vars(other).update(vars(model))
    new = {model[name]: value for name, value in data.items()}
    other.rvs_to_values = {**model.rvs_to_values, **new}
    other.values_to_rvs = {**model.values_to_rvs, **{value: rv for rv, value in new.items()}}
    return other


def _graphs(model: Any, in_x: Mapping[Any, Any]) -> tuple[Any, dict[str, Any]]:
    """Its log density, and its parameters and deterministic values."""
    named = [*model.free_RVs, *model.deterministics]
    values = _of_x(model.replace_rvs_by_values(named), in_x)
    (logp,) = rewrite_pregrad(_of_x([model.logp()], in_x))
    return logp, {each.name: value for each, value in zip(named, values, strict=True)}


def _of_x(graphs: Sequence[Any], swaps: Mapping[Any, Any]) -> list[Any]:
    """Copies as plain tensors, in which data are constants and some variables are replaced."""
    tensors = [pt.as_tensor(each, allow_xtensor_conversion=True) for each in graphs]
    data = {
        each: each.type.filter_variable(each.get_value())
        for each in ancestors(tensors)
        if isinstance(each, SharedVariable) and not isinstance(each.type, RandomType)
    }
    swapped = graph_replace(tensors, {**swaps, **data}, strict=False)
    return rewrite_graph(swapped, include=["lower_xtensor"], clone=True)


def _random_term(model: Any) -> str:
    for term in (*model.basic_RVs, *model.potentials):
        if any(isinstance(each.type, RandomType) for each in ancestors([model.logp([term])])):
            return term.name
    return "the model"


def _dims(model: Any, name: str, labelled: set[str]) -> dict[str, Any]:
    """A variable's dims, with the labels of those that are not yet among the `labelled`."""
    if not (dims := list(model.named_vars_to_dims.get(name, ()))):
        return {}
    new = [dim for dim in dims if dim not in labelled and model.coords.get(dim) is not None]
    labelled.update(new)
    return {DIMS: dims, LABELS: {dim: stored_labels(pd.Index(model.coords[dim])) for dim in new}}


def _described(inputs: Sequence[Any], outputs: Sequence[Any]) -> Iterator[Any]:
    """A graph as plain values. PyTensor's own names and pickles differ from process to process."""
    numbers = {variable: number for number, variable in enumerate(inputs)}

    def read(variable: Any) -> Any:
        if variable in numbers:
            return numbers[variable]
        return variable.data if isinstance(variable, Constant) else str(variable.type)

    for node in toposort(outputs, blockers=inputs):
        op = getattr(node.op, "core_op", node.op)
        if hasattr(op, "inner_outputs"):
            yield [*_described(op.inner_inputs, op.inner_outputs)], repr(getattr(op, "info", ""))
        is_own = package_of(type(op)) in ("pytensor", "pymc") and "FromFunction" not in str(op)
        settings = [repr(getattr(op, key)) for key in getattr(op, "__props__", ())]
        yield type(op).__name__, settings if is_own else op, [*map(read, node.inputs)]
        numbers |= {each: number for number, each in enumerate(node.outputs, len(numbers))}
    yield [*map(read, outputs)]
