"""The variables of a PyMC or NumPyro model, as a trace names and labels them."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from chainsweep.errors import InputError
from chainsweep.models.parameters.declaration import TAKEN_IN_A_TRACE, Parameter, Parameters

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# The keys of a variable in an outline. One that has no free shape is a deterministic value.
SHAPE, FREE_SHAPE, DIAGONAL_LAST = "shape", "free_shape", "diagonal_last"
DIMS, LABELS = "dims", "labels"  # only the first variable that has a dim holds its labels
MOST_LABELS = 10_000  # of one dim, since each problem's outline is stored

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
        if not (free := {name: keys for name, keys in variables.items() if FREE_SHAPE in keys}):
            raise InputError("it has no latent variables, so there is nothing to sample")
        super().__init__(free)
        self.variables = variables

    @staticmethod
    def _read(name: str, keys: Mapping[str, Any]) -> Parameter:
        endless, shape, free = np.array(np.inf), tuple(keys[SHAPE]), tuple(keys[FREE_SHAPE])
        return GraphParameter(name, shape, -endless, endless, None, free, DIAGONAL_LAST in keys)

    def outline(self) -> str:
        return json.dumps(self.variables)


def names_in_trace(names: Iterable[str]) -> dict[str, str]:
    """Each name, by one that can also name a folder of a stored run."""
    found: dict[str, str] = {}
    for name in names:
        safe = name.replace("/", "_").replace("\\", "_").lstrip(".")
        while safe in ("", *TAKEN_IN_A_TRACE, *found):
            safe += "_"
        found[safe] = name
    return found


def is_graphs(outline: str) -> bool:
    """Whether the `parameters` of a manifest or a summary are those of such a model."""
    return f'"{FREE_SHAPE}": [' in outline


def stored_labels(labels: "pd.Index") -> tuple[str, list[Any]] | None:
    """A dim's labels in JSON's types, after their own type. Any but numbers and times are text."""
    if len(labels) > MOST_LABELS:
        return None
    if (values := labels.to_numpy()).dtype.kind in "biuf":
        return values.dtype.str, values.tolist()
    if values.dtype.kind in "mM":
        return values.dtype.str, values.view(np.int64).tolist()
    return "object", [*map(str, values)]


def with_dims(posterior: "xr.Dataset", outline: str) -> "xr.Dataset":
    """Give PyMC's dims and labels to the axes of a trace, which are labelled by position."""
    variables: Outline = json.loads(outline) if is_graphs(outline) else {}
    labels = {dim: at for keys in variables.values() for dim, at in keys.get(LABELS, {}).items()}
    for name, keys in variables.items():
        axes = [f"{name}_dim_{axis}" for axis in range(len(keys[SHAPE]))]
        if name not in posterior or [posterior.sizes.get(axis) for axis in axes] != keys[SHAPE]:
            continue  # it is recorded in part, if at all
        for axis, dim, size in zip(axes, keys.get(DIMS, ()), keys[SHAPE], strict=False):
            is_taken = dim in (*posterior[name].dims, *posterior.data_vars)
            if dim is None or is_taken or posterior.sizes.get(dim, size) != size:
                continue
            kind, values = labels.get(dim) or (int, [])
            along = np.array(values, kind) if len(values) == size else np.arange(size)
            renamed = posterior[name].rename({axis: dim}).assign_coords({dim: along})
            posterior = posterior.assign({name: renamed}).drop_vars(axis)
    return posterior
