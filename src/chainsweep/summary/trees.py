"""Draws as an `xarray.DataTree` in ArviZ's layout."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from chainsweep.models.graphs.variables import with_dims
from chainsweep.models.stan.parameters import is_stan
from chainsweep.store.predictions import GROUPS, dims_of
from chainsweep.store.runs import WARMUP, WARMUP_DRAW, Layout, label_dim
from chainsweep.store.vocabulary import LABELS


def as_tree(
    arrays: Mapping[str, np.ndarray],
    layout: Layout,
    seeds: Sequence[int],
    indices: Any,
    names: Sequence[str],
    outline: str = "",
) -> xr.DataTree:
    """Arrange draws as ArviZ expects them, so that it shows `beta[2]`, `x[50]` or `x[age]`.

    `arrays` has them by their paths in a stored run, each as (chain, row, ...). `indices` and
    `names` label the recorded columns. The `outline` of any parameters says how their language
    labels the axes of arrays.
    """
    groups: dict[str, dict[str, Any]] = {"posterior": {}, "sample_stats": {}}
    warmup = {path: values for path, values in arrays.items() if path.startswith(WARMUP)}
    for path, values in arrays.items():
        if path not in warmup:
            group, name = path.split("/")
            dims = "chain", *layout.row_sizes, *layout.dims(path)
            shape = len(values), *layout.row_sizes.values(), *values.shape[2:]
            groups[group][name] = dims, values.reshape(shape)
    shared = {"chain": list(seeds)} | {dim: pd.RangeIndex(n) for dim, n in layout.row_sizes.items()}
    labels: dict[str, Any] = {
        dim: is_stan(outline) + layout.entries.get(name, np.arange(size))
        for name, shape in layout.shapes.items()
        for dim, size in zip(layout.dims(f"posterior/{name}"), shape, strict=True)
    }
    if count := layout.coordinates:
        indices, names = np.asarray(indices[:count], np.int64), names[:count]
        labels["coordinate"] = _coordinate_labels(indices, names)
        for label, values in zip(LABELS, (indices, np.array(names, object)), strict=True):
            labels[label] = (label_dim(label, bool(layout.functions)), values)
    return xr.DataTree.from_dict(
        {
            "posterior": with_dims(xr.Dataset(groups["posterior"], shared | labels), outline),
            "sample_stats": xr.Dataset(groups["sample_stats"], shared),
            **({WARMUP.strip("/"): _warmup(warmup, seeds)} if warmup else {}),
        }
    )


def _warmup(arrays: dict[str, np.ndarray], seeds: Sequence[int]) -> xr.Dataset:
    labels = {"chain": list(seeds), "draw": arrays.pop(WARMUP_DRAW)[0]}
    named = {path.removeprefix(WARMUP): (("chain", "draw"), arrays[path]) for path in arrays}
    return xr.Dataset(named, labels)


def _coordinate_labels(indices: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Return the names if they are the user's own and tell the coordinates apart, else indices."""
    numbered = all(name == f"x[{index}]" for index, name in zip(indices, names, strict=True))
    distinct = all(names) and len(set(names)) == len(names)
    return np.array(names, object) if distinct and not numbered else indices


def add_predictions(
    tree: xr.DataTree, arrays: Mapping[str, np.ndarray], seeds: Sequence[int], outline: str
) -> None:
    """`arrays` are by their paths in a file of predictions, with a chain for each of the seeds."""
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, values in arrays.items():
        group, name = path.split("/")
        groups[group][name] = dims_of(path, values.ndim), values
    for group in filter(groups.__contains__, GROUPS):
        found = xr.Dataset(groups[group])
        own = {dim: is_stan(outline) + np.arange(size) for dim, size in found.sizes.items()}
        found = found.assign_coords({dim: at for dim, at in own.items() if dim != "draw"})
        if "chain" in found.dims:
            found = found.assign_coords(chain=list(seeds)).sel(
                chain=tree["posterior"]["chain"].values
            )
        tree[group] = found
