"""The summary of many samplers that each have their own step sizes, without its empty places.

*Packed*, its dim `h` counts each sampler's own step sizes, which are in `own_h`, and the last place
stands for all that the sampler lacks. *Unpacked*, it has the usual axes, and looks each value up in
the packed arrays when it is asked for. Ordinary summaries pass through both functions unchanged.
"""

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing  # as xarray's guide to writing a backend has it

from chainsweep.store.vocabulary import OWN_H, POSITION


def is_packed(summary: xr.Dataset) -> bool:
    return OWN_H in summary.variables and "h" in summary.variables[OWN_H].dims


def unpacked(summary: xr.Dataset) -> xr.Dataset:
    """With every step size on the axis `h`. This takes no more memory than the packed summary."""
    if not is_packed(summary):
        return summary
    own = summary[OWN_H].values
    arrays = {name: values for name, values in summary.variables.items() if name != "h"}
    arrays[OWN_H] = xr.Variable(("sampler", POSITION), own)
    lookup = _Lookup(own)
    for name, values in arrays.items():
        if "h" in values.dims:
            lazy = indexing.LazilyIndexedArray(_Spread(values, lookup))
            arrays[name] = xr.Variable(values.dims, lazy, values.attrs)
    return _like(summary, arrays | {"h": xr.Variable("h", lookup.step_sizes)})


def packed(summary: xr.Dataset) -> xr.Dataset:
    """The inverse of `unpacked`, unless the axis `h` has been changed since."""
    own = summary.variables.get(OWN_H)
    if own is None or own.dims != ("sampler", POSITION):
        return summary
    if not np.array_equal(step_sizes := _Lookup(own.values).step_sizes, summary["h"].values):
        return summary
    places = np.arange(own.shape[1])
    rows = (step_sizes.searchsorted(row[~np.isnan(row)]) for row in own.values)
    padded = [np.r_[row, np.setdiff1d(places, row)][: len(places)] for row in rows]
    chosen = xr.Variable(("sampler", "h"), padded)
    arrays = {
        name: values.isel(h=chosen).load().transpose(*values.dims) if "h" in values.dims else values
        for name, values in summary.variables.items()
        if name != "h"
    }
    arrays[OWN_H] = xr.Variable(chosen.dims, own.values)
    return _like(summary, arrays | {"h": xr.Variable("h", places)})


def for_disk(summary: xr.Dataset) -> xr.Dataset:
    """Packed, with the dim renamed so that `sel(h=...)` cannot mistake a position for an h."""
    if not is_packed(summary := packed(summary)):
        return summary
    return summary.drop_vars("h").rename_dims(h=POSITION).rename_vars({OWN_H: "h"})


def from_disk(stored: xr.Dataset) -> xr.Dataset:
    """Unpacked, from what `for_disk` gave."""
    if "h" not in stored.coords or POSITION not in stored["h"].dims:
        return stored
    return unpacked(stored.rename_vars(h=OWN_H).rename_dims({POSITION: "h"}))


def _like(summary: xr.Dataset, arrays: dict) -> xr.Dataset:
    labels = {name: arrays.pop(name) for name in {*summary.coords, "h"}}
    return xr.Dataset(arrays, dict(sorted(labels.items())), summary.attrs)


class _Lookup:
    """From a sampler and a place on the whole axis `h`, to a place among the sampler's own."""

    def __init__(self, own: np.ndarray) -> None:
        is_own = ~np.isnan(own)
        self.step_sizes, places = np.unique(own[is_own], return_inverse=True)
        samplers, positions = np.nonzero(is_own)
        self.last, self.has_none = own.shape[1] - 1, ~is_own.any(axis=1)
        self.keys = np.append(samplers * len(self.step_sizes) + places, -1)
        self.positions = np.append(positions, self.last)

    def __call__(self, sampler: np.ndarray, place: np.ndarray) -> np.ndarray:
        key = sampler * len(self.step_sizes) + place
        at = self.keys[:-1].searchsorted(key)
        # A sampler that serves every h repeats its values, but is best only at the first.
        otherwise = np.where(self.has_none[sampler], np.minimum(place, self.last), self.last)
        return np.where(self.keys[at] == key, self.positions[at], otherwise)


class _Spread(BackendArray):
    """A packed array, seen along the whole axis `h`."""

    def __init__(self, values: xr.Variable, lookup: _Lookup) -> None:
        self.values, self.lookup, self.dtype = values.values, lookup, values.dtype
        self.sampler, self.h = values.get_axis_num(["sampler", "h"])
        self.shape = tuple({**values.sizes, "h": len(lookup.step_sizes)}.values())

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        places = [np.arange(size)[at] for size, at in zip(self.shape, key.tuple, strict=True)]
        if not isinstance(key, indexing.VectorizedIndexer):  # then each axis is chosen alone
            crossed = iter(np.ix_(*(at for at in places if at.ndim)))
            places = [next(crossed) if at.ndim else at for at in places]
        places[self.h] = self.lookup(places[self.sampler], places[self.h])
        return np.asarray(self.values[tuple(places)], self.dtype)
