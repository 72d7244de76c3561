"""A PyMC model, as PyTensor's graphs of one vector of free coordinates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import Mode, SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Constant, ancestors, graph_replace, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.type import RandomType

from chainsweep.models.graphs.graph import ModelGraph, refuse_discrete, refuse_subsample
from chainsweep.models.graphs.pytensor_rules import evaluate
from chainsweep.models.graphs.variables import DIMS, FREE_SHAPE, LABELS, SHAPE, stored_labels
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
        self.has_observations = bool(model.observed_RVs or model.potentials)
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

        named = [*model.free_RVs, *model.deterministics]
        values = _of_x(model.replace_rvs_by_values(named), in_x)
        self.outputs = {each.name: value for each, value in zip(named, values, strict=True)}
        (self.logp,) = rewrite_pregrad(_of_x([model.logp()], in_x))
        if any(isinstance(each.type, RandomType) for each in ancestors([self.logp])):
            refuse_subsample(_random_term(model))

        self.given, self.forward = {}, {}
        for rv in model.free_RVs:
            transform, given = model.rvs_to_transforms[rv], rv.type()
            free = transform.forward(given, *rv.owner.inputs) if transform else given
            self.given[rv.name] = plain = self.outputs[rv.name].type()
            swaps = in_x | {given: given.type.filter_variable(plain)}
            (self.forward[rv.name],) = _of_x(model.replace_rvs_by_values([free]), swaps)

        shapes = self._compiled([value.shape for value in values], False)(self.centre)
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

    def on_tracer(self, names: Sequence[str] | None) -> Callable[[Any], Any]:
        if names is None:
            return lambda x: evaluate([self.x], [self.logp], x)
        outputs = rewrite_pregrad([self.outputs[name] for name in names])
        return lambda x: evaluate([self.x], outputs, x)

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
                forward = self._compiled([self.forward[name]], False, self.given[name])
                x[place] = np.ravel(forward(x, np.array(given[name], self.given[name].dtype)))
        return x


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
