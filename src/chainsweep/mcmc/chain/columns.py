"""Which numbers a run records of each draw, and what they are called."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from chainsweep.mcmc.chain.options import Record
from chainsweep.mcmc.targets.base import Target
from chainsweep.mcmc.transform import Transform
from chainsweep.models.parameters.declaration import entry_name
from chainsweep.settings import Floats, plain


class Variable(NamedTuple):
    """A function or a named parameter, and the part of it that is recorded."""

    name: str
    shape: tuple[int, ...]
    first: int  # where it begins among `norm2` and the values that the density's `monitor` gives
    entries: NDArray[np.int64]  # flat positions
    indices: Floats  # the free coordinate that each entry corresponds to, or NaN

    @property
    def is_whole(self) -> bool:
        return len(self.entries) == math.prod(self.shape)


class Columns:
    """First come the entries of x, then those of each variable.

    A target with named parameters records them as variables, and has no x.
    """

    def __init__(
        self,
        transform: Transform,
        indices: NDArray[np.int64],
        shapes: Mapping[str, tuple[int, ...]],
        functions: tuple[str, ...],
    ) -> None:
        self._transform, self.indices = transform, indices
        self.of_x = self.indices[:0] if self._transform.parameters else self.indices
        shapes = {"norm2": (), **shapes}
        ends = np.cumsum([0, *map(math.prod, shapes.values())]).tolist()
        self.offered: int = ends[-1]
        firsts = dict(zip(shapes, ends, strict=False))
        self.variables = list(self._parameters(firsts))
        for name in functions:
            entries = np.arange(math.prod(shapes[name]))
            partners = np.full(len(entries), math.nan)
            self.variables.append(Variable(name, shapes[name], firsts[name], entries, partners))
        self._count = len(self.of_x) + sum(len(each.entries) for each in self.variables)

    def _parameters(self, firsts: dict[str, int]) -> Iterator[Variable]:
        """All a parameter's entries if all its free coordinates are chosen; else only theirs."""
        if not (parameters := self._transform.parameters):
            return
        for each in parameters:
            place, indices = parameters.free[each.name], np.full(each.size, math.nan)
            indices[each.partners] = free = np.arange(place.start, place.stop)
            if (chosen := np.isin(free, self.indices)).any():
                entries = np.arange(each.size) if chosen.all() else each.partners[chosen]
                yield Variable(each.name, each.shape, firsts[each.name], entries, indices[entries])

    def __len__(self) -> int:
        return self._count

    @property
    def positions(self) -> NDArray[np.int64]:
        """Where each column of a variable lies in `Recorder.values`."""
        return np.concatenate([self.of_x[:0], *(v.first + v.entries for v in self.variables)])

    @cached_property
    def index(self) -> Floats:
        """The coordinate behind each column, or NaN if there is none."""
        return np.concatenate([[], self.of_x, *(each.indices for each in self.variables)])

    @cached_property
    def plain_indices(self) -> Any:
        """`indices` as they stand in a run's settings."""
        return plain(self.indices)

    @cached_property
    def listed_index(self) -> list[float]:
        """`index` in JSON's types."""
        return [at if math.isnan(at) else int(at) for at in self.index.tolist()]

    @cached_property
    def names(self) -> list[str]:
        origin, variables = self._transform.origin, self.variables
        named = (entry_name(v.name, v.shape, at, origin) for v in variables for at in v.entries)
        return [*map(self._transform.name, self.of_x), *named]


_in_use: WeakValueDictionary[Any, Columns] = WeakValueDictionary()


def columns_of(target: Target, record: Record) -> Columns:
    """Targets that record the same share one object, since a grid may have 100,000 of them."""
    transform, indices = target.transform(), record.indices(target)
    shapes, functions = target.function_shapes(), record.function_names(target)
    key = transform.names, id(transform.parameters), indices.tobytes(), functions, *shapes.items()
    if (columns := _in_use.get(key)) is None:
        naming = Transform(target.dimension, names=transform.names, parameters=transform.parameters)
        columns = _in_use[key] = Columns(naming, indices, shapes, functions)
    return columns
