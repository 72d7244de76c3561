"""The variables of a PyMC or NumPyro model, as a trace names and labels them."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.models.parameters.declaration import Parameter, Parameters

# The keys of a variable in an outline. One that has no free shape is a deterministic value.
SHAPE, FREE_SHAPE, DIAGONAL_LAST, LABELS = "shape", "free_shape", "diagonal_last", "labels"
TAKEN_NAMES = ("chain", "draw", "walker", "norm2")  # in a trace; they get a final underscore

Outline = dict[str, dict[str, Any]]


@dataclass(frozen=True, eq=False)
class GraphParameter(Parameter):
    """Its library has its constraints. Their kind shows in the shape of its free coordinates."""

    free_shape: tuple[int, ...]
    diagonal_last: bool  # among the free coordinates of a triangle

    @cached_property
    def partners(self) -> NDArray[np.int64]:
        entries, count = np.arange(self.size).reshape(self.shape), math.prod(self.free_shape)
        if len(self.free_shape) == len(self.shape):  # as in a simplex, the last are left out
            entries = entries[tuple(map(slice, self.free_shape))]
        elif len(self.shape) > 1 and self.shape[-1] == self.shape[-2]:
            below = entries[..., *np.tril_indices(self.shape[-1], -1)]
            if below.size == count:
                entries = below
            elif self.diagonal_last:
                entries = np.concatenate([below, entries.diagonal(0, -2, -1)], -1)
            else:
                entries = entries[..., *np.tril_indices(self.shape[-1])]
        return np.resize(entries, count)


class GraphParameters(Parameters):
    """From the outline of all of a model's variables."""

    def __init__(self, variables: Outline) -> None:
        super().__init__({name: keys for name, keys in variables.items() if FREE_SHAPE in keys})
        self.variables = variables

    @staticmethod
    def _read(name: str, keys: Mapping[str, Any]) -> Parameter:
        endless, shape, free = np.array(np.inf), tuple(keys[SHAPE]), tuple(keys[FREE_SHAPE])
        return GraphParameter(name, shape, -endless, endless, None, free, DIAGONAL_LAST in keys)

    def outline(self) -> str:
        return json.dumps(self.variables)


def name_in_trace(name: str) -> str:
    """It will name a folder of a stored run."""
    safe = name.replace("/", "_").replace("\\", "_").lstrip(".")
    return f"{safe}_" if safe in ("", *TAKEN_NAMES) else safe


def is_graphs(outline: str) -> bool:
    """Whether the `parameters` of a manifest or a summary are those of such a model."""
    return f'"{FREE_SHAPE}": [' in outline
