"""Draws as an `xarray.DataTree` in ArviZ's layout."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from chainsweep.errors import InputError, StoreError
from chainsweep.models.graphs.variables import with_dims
from chainsweep.models.stan.parameters import is_stan
from chainsweep.settings import canonical_name, to_number, unknown
from chainsweep.store.files import expanded, given_path
from chainsweep.store.manifests import (
    CellRecord,
    Manifest,
    describe_place,
    place_of,
    read_manifest,
    results_around,
)
from chainsweep.store.runs import LP, WARMUP, WARMUP_DRAW, Layout, StoredRun, label_dim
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


def open_trace(experiment: str | Path, **place: Any) -> xr.DataTree:
    """Load a cell's draws in ArviZ's layout, with its seeds as chains.

    Parameters
    ----------
    experiment
        The experiment's folder in the results, such as `results/quickstart`.
    **place
        The cell's `sampler`, `target`, `dimension`, `h` and swept keys; a key with a single
        value may be left out. `seed` picks one seed or a list of them.

    Returns
    -------
    xarray.DataTree
        `chain` is labelled by seed. Named parameters are variables with their own shapes. Other
        targets have `x`, whose `coordinate` is labelled by its index in the target, or by its
        column's name if the data have a header. Under a budget, runs may differ in length, and are
        cut to the shortest; a single `seed` gives a whole one. An ensemble has the dim `walker`
        after `draw`. What a sampler monitors in burn-in is in `warmup_sample_stats`.
    """
    if isinstance(experiment, xr.Dataset):
        name = experiment.attrs.get("experiment", "NAME")
        raise InputError(f"a summary has no draws; give its folder, such as 'results/{name}'")
    folder = expanded(given_path("experiment", experiment, "a folder such as results/NAME"))
    manifest, seeds = read_manifest(folder), place.pop("seed", None)
    cell = find_cell(manifest, place)
    run_ids = dict(zip(manifest["axes"]["seed"], cell["runs"], strict=True))
    seeds = list(run_ids) if seeds is None else np.atleast_1d(seeds).tolist()
    if not seeds:
        raise InputError("seed: the list is empty")
    results, runs, warmups = results_around(folder, manifest), [], []
    for seed in seeds:
        if seed not in run_ids:
            raise InputError(f"seed {seed!r} is not one of the {len(run_ids)} in this experiment")
        try:
            with StoredRun(results.run_path(run_ids[seed])) as run:
                runs.append(_read_draws(run))
                warmups.append(run.warmup)
        except FileNotFoundError:
            failure = manifest["failures"].get(run_ids[seed])
            why = f"failed: {failure['cause']}" if failure else "is not stored; run the experiment"
            raise StoreError(
                f"{describe_place(place_of(manifest, cell))}, seed={seed} {why}"
            ) from None
    draws = min(len(each[LP]) for each in runs)
    arrays = {path: np.stack([each.pop(path)[:draws] for each in runs]) for path in list(runs[0])}
    arrays |= {path: np.stack([each[path] for each in warmups]) for path in warmups[0]}
    facts = manifest["setups"][cell["setup"]]
    layout = run.layout._replace(draws=draws)
    labels = facts["coordinate_index"], facts["coordinate_name"]
    return as_tree(arrays, layout, seeds, *labels, facts.get("parameters", ""))


def find_cell(manifest: Manifest, place: Mapping[str, Any]) -> CellRecord:
    """Return the one cell of a manifest at a place, which gives a value for some of its axes."""
    axes = manifest["axes"]
    for key, value in place.items():
        if key not in axes:
            raise InputError(unknown("key", key, axes))
        if np.size(value) != 1:
            raise InputError(f"{key}: a trace is of one cell, so give a single value")
    wanted = {key: _label(value, axes[key]) for key, value in place.items() if value is not None}
    found = [
        cell
        for cell in manifest["cells"]
        if all(wanted.get(key, value) == value for key, value in place_of(manifest, cell).items())
    ]
    if len(found) == 1:
        return found[0]
    choices = "; ".join(f"{key}: {values!r:.200}" for key, values in axes.items() if key != "seed")
    problem = "several cells match" if found else "no cell matches"
    raise InputError(
        f"{problem} {describe_place(dict(place)) or 'an empty choice'}. The grid has {choices}"
    )


def _label(value: Any, axis: list[Any]) -> Any:
    value = np.asarray(value).item()
    if value in axis or not isinstance(value, str):
        return value
    try:
        return to_number(value)
    except ValueError:
        return canonical_name(value)


def _read_draws(run: StoredRun) -> dict[str, np.ndarray]:
    """Each array by its path. Its strips lie side by side along the first axis of a draw."""
    strips = defaultdict(list)
    for strip in run.layout.strips():
        strips[strip.array].append(np.concatenate(list(run.pieces(strip))))
    return {path: np.hstack(parts) for path, parts in strips.items()}
