"""`chainsweep.open_trace`: one cell's draws."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from chainsweep.errors import InputError, StoreError
from chainsweep.settings import canonical_name, to_number, unknown
from chainsweep.store.files import expanded, given_path
from chainsweep.store.manifests import (
    CellRecord,
    Manifest,
    describe_place,
    place_of,
    read_manifest,
    replicates_of,
    results_around,
)
from chainsweep.store.predictions import GROUPS, read_predictions
from chainsweep.store.runs import LP, StoredRun
from chainsweep.summary.trees import add_predictions, as_tree


def open_trace(experiment: str | Path, **place: Any) -> xr.DataTree:
    """Load a cell's draws in ArviZ's layout, with its seeds as chains.

    Parameters
    ----------
    experiment
        The experiment's folder in the results, such as `results/quickstart`.
    **place
        The cell's `sampler`, `target`, `dimension`, `h` and swept keys; a key with a single
        value may be left out. `seed` picks one seed or a list of them. In a simulation study,
        `replicate` picks a fit, which is made again from the experiment's file.

    Returns
    -------
    xarray.DataTree
        `chain` is labelled by seed. Named parameters are variables with their own shapes. Other
        targets have `x`, whose `coordinate` is labelled by its index in the target, or by its
        column's name if the data have a header. Under a budget, runs may differ in length, and are
        cut to the shortest; a single `seed` gives a whole one. An ensemble has the dim `walker`
        after `draw`. What a sampler monitors in burn-in is in `warmup_sample_stats`. A model that
        can simulate adds `posterior_predictive`, `observed_data` and `log_likelihood`, and a
        replicate has `observed_data` and `true_values`.
    """
    if isinstance(experiment, xr.Dataset):
        name = experiment.attrs.get("experiment", "NAME")
        raise InputError(f"a summary has no draws; give its folder, such as 'results/{name}'")
    folder = expanded(given_path("experiment", experiment, "a folder such as results/NAME"))
    manifest, seeds = read_manifest(folder), place.pop("seed", None)
    if "study" in manifest:
        return _replicate(folder, manifest, place, seeds)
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
    tree = as_tree(arrays, layout, seeds, *labels, outline := facts.get("parameters", ""))
    if (cell.get("predictions") or {}).get("stamp"):
        try:
            predicted = read_predictions(results, cell["predictions_id"], *GROUPS)
        except FileNotFoundError:
            raise StoreError(
                f"its predictions are not stored in {results.runs}; run the experiment"
            ) from None
        add_predictions(tree, predicted, manifest["axes"]["seed"], outline)
    return tree


def _replicate(folder: Path, manifest: Manifest, place: dict[str, Any], seeds: Any) -> xr.DataTree:
    from chainsweep.summary.remaking import stored_replicate  # it needs all that a worker does

    number = np.asarray(place.pop("replicate", None)).tolist()
    if number not in replicates_of(manifest):
        raise InputError(
            f"replicate: give the number of one of this study's fits, not {number!r:.40}"
        )
    tree = stored_replicate(folder, manifest, find_cell(manifest, place), int(number))
    return tree if seeds is None else tree.sel(chain=np.atleast_1d(seeds))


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
