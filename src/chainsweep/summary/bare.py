"""A summary while its answers are worked out, as bare variables that broadcast by their dims.

A Dataset would align labels in every operation, which is most of the time on a small grid.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

METHOD = "method_name"  # the dim of methods


class BareSummary(dict[str, xr.Variable]):
    """Variables by name, without labels. Those along a dim such as `h` are in `h_value`.

    Each step adds its own for the later ones. Only those in `vocabulary.ANSWERS` are stored.
    """

    def __init__(self, variables: Mapping[Any, xr.Variable], sizes: Mapping[Any, int]) -> None:
        super().__init__(variables)
        self.sizes = sizes


def renamed(values: xr.Variable, names: Mapping[Any, Any]) -> xr.Variable:
    """The same values, with new names for some dims."""
    return xr.Variable([names.get(dim, dim) for dim in values.dims], values.data)


def repeated(values: xr.Variable, **sizes: int) -> xr.Variable:
    """The same values along further dims, which come first."""
    return values.set_dims({**sizes, **values.sizes})


def at_positions(values: xr.Variable, dim: str, positions: xr.Variable) -> xr.Variable:
    """As `isel`, which takes several times as long. Other dims of `positions` are matched."""
    sizes = {**positions.sizes, **values.sizes}
    axis, dims = list(sizes).index(dim), [each for each in sizes if each != dim]
    picked = np.take_along_axis(_spread(values, sizes), _spread(positions, sizes), axis)
    return xr.Variable(dims, picked.squeeze(axis))


def _spread(values: xr.Variable, dims: Iterable[Any]) -> np.ndarray:
    """With an axis for each dim, whose length is 1 if the values lack it."""
    own = [values.dims.index(dim) for dim in dims if dim in values.dims]
    return values.data.transpose(own).reshape([values.sizes.get(dim, 1) for dim in dims])


def largest_at(values: xr.Variable, dim: str) -> xr.Variable:
    """The first position along a dim of the largest value. None may be NaN."""
    return values.reduce(np.argmax, dim)


def numbered(texts: xr.Variable) -> xr.Variable:
    """A number for each distinct text."""
    return texts.copy(data=pd.factorize(texts.values.ravel())[0].reshape(texts.shape))
