"""A summary without its empty places, where samplers have their own step sizes, or targets their
own dimensions.

*Packed*, its dim `h` counts each sampler's own step sizes, which are in `own_h`, and the last place
stands for all that the sampler lacks. Likewise for `dimension` and each target. *Unpacked*, it has
the usual axes, and looks each value up in the packed arrays when it is asked for. Ordinary
summaries pass through both functions unchanged.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing  # as xarray's guide to writing a backend has it

from chainsweep.store.vocabulary import DIMENSION_POSITION, OWN_DIMENSION, OWN_H, POSITION


class _Packing(NamedTuple):
    owner: str  # the dim whose members each have their own values
    own: str  # the variable that holds those
    position: str  # its dim, while the axis has the values of all
    type: type


PACKINGS = {
    "h": _Packing("sampler", OWN_H, POSITION, float),
    "dimension": _Packing("target", OWN_DIMENSION, DIMENSION_POSITION, int),
}


def packed_dims(summary: xr.Dataset) -> list[str]:
    return [dim for dim, at in PACKINGS.items() if _has(summary, at.own, at.owner, dim)]


def labels_along(summary: xr.Dataset, dim: Any) -> xr.Variable:
    """The values on an axis, packed or not. An empty place has an h of NaN, or a dimension of 1."""
    if dim not in packed_dims(summary):
        return summary.variables[dim]
    own = summary.variables[PACKINGS[dim].own]
    return own if dim == "h" else own.fillna(1).astype(int)


def unpacked(summary: xr.Dataset) -> xr.Dataset:
    """With every value on each axis. This takes no more memory than the packed summary."""
    if not (dims := packed_dims(summary)):
        return summary
    arrays = {name: values for name, values in summary.variables.items() if name not in dims}
    lookups, axes = {}, {}
    for dim in dims:
        owner, own, position, kind = PACKINGS[dim]
        arrays[own] = xr.Variable((owner, position), arrays[own].values)
        lookups[dim] = _Lookup(arrays[own].values)
        axes[dim] = xr.Variable(dim, lookups[dim].labels.astype(kind))
    for name, values in arrays.items():
        if used := {dim: lookups[dim] for dim in dims if dim in values.dims}:
            lazy = indexing.LazilyIndexedArray(_Spread(values, used))
            arrays[name] = xr.Variable(values.dims, lazy, values.attrs)
    return _like(summary, arrays, axes)


def packed(summary: xr.Dataset) -> xr.Dataset:
    """The inverse of `unpacked`, but for an axis that has been changed since."""
    chosen = {dim: at for dim in PACKINGS if (at := _own_places(summary, dim)) is not None}
    if not chosen:
        return summary
    arrays = {name: values for name, values in summary.variables.items() if name not in chosen}
    for name, values in arrays.items():
        if used := {dim: at for dim, at in chosen.items() if dim in values.dims}:
            arrays[name] = values.isel(used).load().transpose(*values.dims)
    for dim, places in chosen.items():
        own = PACKINGS[dim].own
        arrays[own] = xr.Variable(places.dims, summary[own].values)
    axes = {dim: xr.Variable(dim, np.arange(places.shape[1])) for dim, places in chosen.items()}
    return _like(summary, arrays, axes)


def _own_places(summary: xr.Dataset, dim: str) -> xr.Variable | None:
    """Where each owner's values lie on an unpacked axis, and then places that it lacks."""
    owner, name, position, _ = PACKINGS[dim]
    if not _has(summary, name, owner, position):
        return None
    own = summary[name].values
    if not np.array_equal(labels := _Lookup(own).labels, summary[dim].values):
        return None
    places = np.arange(own.shape[1])
    rows = (labels.searchsorted(row[~np.isnan(row)]) for row in own)
    padded = [np.r_[row, np.setdiff1d(places, row)][: len(places)] for row in rows]
    return xr.Variable((owner, dim), padded)


def for_disk(summary: xr.Dataset) -> xr.Dataset:
    """Packed, with dims renamed so that `sel(h=...)` cannot mistake a position for an h."""
    for dim in packed_dims(summary := packed(summary)):
        _, own, position, _ = PACKINGS[dim]
        summary = summary.drop_vars(dim).rename_dims({dim: position}).rename_vars({own: dim})
    return summary


def from_disk(stored: xr.Dataset) -> xr.Dataset:
    """Unpacked, from what `for_disk` gave."""
    for dim, (owner, own, position, _) in PACKINGS.items():
        if _has(stored, dim, owner, position):
            stored = stored.rename_vars({dim: own}).rename_dims({position: dim})
    return unpacked(stored)


def _has(summary: xr.Dataset, name: str, *dims: str) -> bool:
    return name in summary.variables and summary.variables[name].dims == dims


def _like(summary: xr.Dataset, arrays: dict, axes: dict) -> xr.Dataset:
    labels = {name: arrays.pop(name) for name in summary.coords if name not in axes} | axes
    return xr.Dataset(arrays, dict(sorted(labels.items())), summary.attrs)


class _Lookup:
    """From an owner and a place on the whole axis, to a place among the owner's own."""

    def __init__(self, own: np.ndarray) -> None:
        is_own = ~np.isnan(own)
        self.labels, places = np.unique(own[is_own], return_inverse=True)
        owners, positions = np.nonzero(is_own)
        self.last, self.has_none = own.shape[1] - 1, ~is_own.any(axis=1)
        self.keys = np.append(owners * len(self.labels) + places, -1)
        self.positions = np.append(positions, self.last)

    def __call__(self, owner: np.ndarray, place: np.ndarray) -> np.ndarray:
        key = owner * len(self.labels) + place
        at = self.keys[:-1].searchsorted(key)
        # A sampler that serves every h repeats its values, but is best only at the first.
        otherwise = np.where(self.has_none[owner], np.minimum(place, self.last), self.last)
        return np.where(self.keys[at] == key, self.positions[at], otherwise)


class _Spread(BackendArray):
    """A packed array, seen along whole axes."""

    def __init__(self, values: xr.Variable, lookups: dict[str, _Lookup]) -> None:
        self.values, self.dtype = values.values, values.dtype
        self.lookups = {
            values.get_axis_num([PACKINGS[dim].owner, dim]): each for dim, each in lookups.items()
        }
        lengths = {dim: len(each.labels) for dim, each in lookups.items()}
        self.shape = tuple(lengths.get(str(dim), size) for dim, size in values.sizes.items())

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        places = [np.arange(size)[at] for size, at in zip(self.shape, key.tuple, strict=True)]
        if not isinstance(key, indexing.VectorizedIndexer):  # then each axis is chosen alone
            crossed = iter(np.ix_(*(at for at in places if at.ndim)))
            places = [next(crossed) if at.ndim else at for at in places]
        for (owner, axis), lookup in self.lookups.items():
            places[axis] = lookup(places[owner], places[axis])
        return np.asarray(self.values[tuple(places)], self.dtype)
