"""A Stan program with its data, as stanli runs it.

Its *outputs* are its parameters, transformed parameters and generated quantities, end to end.
stanli works out all of them whichever are asked for, so shorter programs give the first ones.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.compiler.function import CompiledFunction
from chainsweep.errors import InputError
from chainsweep.models.parameters.constraints import by_name, shaped_values
from chainsweep.models.parameters.declaration import TAKEN_IN_A_TRACE
from chainsweep.models.stan.library import as_json, instance, message
from chainsweep.models.stan.parameters import STAN_TYPE, StanParameters
from chainsweep.models.stan.pointers import outputs_pointer
from chainsweep.models.stan.source import GENERATED, PARAMETERS, TRANSFORMED, StanSource
from chainsweep.settings import Floats

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class StanProgram:
    source: StanSource
    data: dict[str, Any]
    shapes: Shapes  # of the outputs that have any entries
    ends: tuple[int, int]  # of the parameters among the outputs, and of the transformed ones

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "json"}

    @cached_property
    def json(self) -> str:
        return as_json(self.data)

    @property
    def whole(self) -> Any:
        return instance(self.source.code, self.json)

    @cached_property
    def parameters(self) -> StanParameters:
        types = {_in_trace(at.name): at.type for at in self.source.declarations(PARAMETERS)}
        named = ((name, shape) for name, shape in self.shapes.items() if name in types)
        return StanParameters({at: {"shape": shape, STAN_TYPE: types[at]} for at, shape in named})

    @cached_property
    def order(self) -> NDArray[np.int64]:
        """Where each entry lies among the outputs, since Stan lists an array by its first index."""
        parts, first = [], 0
        for shape in self.shapes.values():
            parts.append(first + np.arange(math.prod(shape)).reshape(shape, order="F").ravel())
            first += len(parts[-1])
        return np.concatenate(parts)

    @property
    def generated(self) -> list[str]:
        """The names of the generated quantities."""
        firsts = np.cumsum([0, *map(math.prod, self.shapes.values())])
        return [name for name, at in zip(self.shapes, firsts, strict=False) if at >= self.ends[1]]

    @property
    def random(self) -> set[str]:
        """The generated quantities whose statements take random numbers, or another of these."""
        found, names = set[str](), set(self.generated)
        for statement in self.source.block(GENERATED).split(";"):
            words = re.findall(r"\w+", statement)
            if any(word in found or word.endswith("_rng") for word in words):
                found.update([word for word in words if word in names][:1])  # the one assigned
        return found

    def code_giving(self, count: int) -> str:
        """The shortest program that gives so many outputs."""
        if count > self.ends[1] or len(self.order) == self.ends[count > self.ends[0]]:
            return self.source.code
        return self.source.through(TRANSFORMED if count > self.ends[0] else PARAMETERS)

    def _giving(self, count: int) -> Any:
        return instance(self.code_giving(count), self.json)

    def is_random(self, count: int) -> bool:
        """Whether so many outputs take random numbers."""
        return count > self.ends[1] and bool(re.search(r"_rng\b", self.source.block(GENERATED)))

    def outputs(self, count: int) -> CompiledFunction:
        """It writes at least so many, in Stan's order."""
        return outputs_pointer(self._giving(count), self.is_random(count), self._despite_failure)

    def _despite_failure(self, x: Floats) -> Floats:
        """The outputs where Stan refuses some. Those of the block at fault are NaN."""
        out = np.full(len(self.order), math.nan)
        for count in self.ends[::-1]:
            try:
                out[:count] = self._giving(count).param_constrain(x, include_tp=True)
            except RuntimeError:
                continue
            break
        return out

    def entries(self, x: Floats) -> Floats:
        """Those of the parameters alone."""
        try:
            values = self._giving(self.ends[0]).param_constrain(np.ascontiguousarray(x, float))
        except RuntimeError:  # as at an infinite x
            return np.full(self.ends[0], math.nan)
        return values[self.order[: self.ends[0]]]

    def unconstrain(self, values: Mapping[Any, Any], rest: Floats) -> Floats:
        """As `constraints.unconstrain`. The rest go to 0 if their bounds exclude a given value."""
        given = shaped_values(self.parameters, values)
        try:
            return self._unconstrain(given, np.array(rest, float))
        except InputError:
            return self._unconstrain(given, np.zeros(len(rest)))

    def _unconstrain(self, given: dict[str, Floats], x: Floats) -> Floats:
        """A bound may depend on earlier parameters, so later ones are left out of each step."""
        parameters = self.parameters
        for is_given, group in groupby(parameters.by_name, given.__contains__):
            if not is_given:
                continue
            names, values = list(group), by_name(parameters, self.entries(x)) | given
            earlier = [*values][: [*values].index(names[-1]) + 1]
            flat = np.concatenate([values[name].ravel("F") for name in earlier])
            try:
                free = self._declaring_through(names[-1]).param_unconstrain(flat)
            except RuntimeError as error:
                raise InputError(message(error)) from None
            for name in names:
                place = parameters.free[name]
                x[place] = free[place]
                if not np.isfinite(x[place]).all():
                    raise InputError(f"{name} must lie strictly inside its bounds")
        return x

    def _declaring_through(self, name: str) -> Any:
        declarations = self.source.declarations(PARAMETERS)
        count = [_in_trace(each.name) for each in declarations].index(name) + 1
        block = "".join(f"{each.text} {each.name};" for each in declarations[:count])
        return instance(f"{self.source.up_to(PARAMETERS)} parameters {{{block}}}", self.json)


def stan_program(source: StanSource, data: dict[str, Any]) -> StanProgram:
    """Stan's refusals are RuntimeErrors."""
    whole = instance(source.code, as_json(data))
    names = map(partial(str.split, sep="."), whole.param_names(include_tp=True, include_gq=True))
    last = {name: index for name, *index in filter(any, names)}  # a last index is a shape
    shapes = {_in_trace(name): tuple(map(int, index)) for name, index in last.items()}
    return StanProgram(source, data, shapes, (whole.param_num(), whole.param_num(include_tp=True)))


def _in_trace(name: str) -> str:
    return f"{name}_" if name in TAKEN_IN_A_TRACE else name
