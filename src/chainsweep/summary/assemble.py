"""Lay a manifest's runs out on the axes of its grid. No draws are read."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from chainsweep.diagnostics.error import COSTS
from chainsweep.diagnostics.meeting import CONTRACTING
from chainsweep.errors import DamagedRunError
from chainsweep.store import vocabulary as words
from chainsweep.store.manifests import CellRecord, Manifest, place_of, places_along_h
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun
from chainsweep.summary.loo import has_loo

MOST_UNPACKED_PROBLEMS = 400  # targets times dimensions
CONTRACTION = {name for name in words.ACROSS_PAIRS if name.startswith(("contraction", "mean_"))}


class Arrays:
    """Arrays over some of the grid's axes, each with a last axis of its own if it needs one."""

    def __init__(
        self, axes: Mapping[str, Sequence[Any]], dims: list[str], names: Iterable[str]
    ) -> None:
        self.dims = {name: [*dims, *words.own_dims(name)] for name in names}
        self.arrays = {
            name: words.blank(name, [len(axes[dim]) for dim in all_dims])
            for name, all_dims in self.dims.items()
        }

    def put(self, at: tuple[Any, ...], values: Mapping[str, Any], criteria: list[int]) -> None:
        """`criteria` gives the position on the axis `criterion` of each of the setup's own."""
        for name, array in self.arrays.items():
            if (value := values.get(name)) is None:
                continue
            last = self.dims[name][-1]
            if last in ("coordinate", "cost"):
                array[at][..., : len(value)] = value
            elif last == "criterion":
                array[at][..., criteria] = value
            elif last == "time":  # a bound keeps its last value; a distance is unknown beyond it
                array[at] = np.nan if name == "mean_distance" else value[-1]
                array[at][..., : len(value)] = value
            else:
                array[at] = value

    def variables(self) -> dict[str, Any]:
        return {name: (self.dims[name], array) for name, array in self.arrays.items()}


def assemble(manifest: Manifest, results: Results) -> xr.Dataset:
    """The result is packed if it would be mostly empty (see `store.packing`)."""
    axes, own = _all_axes(manifest), _own_step_sizes(manifest)
    if is_sparse := (length := places_along_h([*own.values()])) < len(axes["h"]):
        axes["h"] = range(length)
    if dimensions := _sole_dimensions(manifest):
        axes["dimension"] = range(2)
    cell_dims = [dim for dim in manifest["axes"] if dim != "seed"]
    setup_dims = [dim for dim in cell_dims if dim != "h"]
    per_pair, across_pairs = _coupling_names(manifest)
    declared = dict(pair for setup in manifest["setups"] for pair in setup["statistics"])
    per_run = [*words.PER_RUN | declared, *words.PER_COORDINATE, *words.PER_CRITERION, *per_pair]
    loo = words.LOO if has_loo(manifest) else {}
    runs = Arrays(axes, [*cell_dims, "seed"], per_run)
    cells = Arrays(axes, cell_dims, [*words.POOLED, *words.ACROSS_SEEDS, *across_pairs, *loo])
    setups = Arrays(axes, setup_dims, [*words.PER_SETUP, *words.LABELS])

    position = {
        dim: {value: at for at, value in enumerate(axes[dim])} for dim in [*cell_dims, "criterion"]
    }
    if dimensions:
        position["dimension"] = dict.fromkeys(dimensions, 0)
    versions, curves = defaultdict(set), []
    for number, cell in enumerate(manifest["cells"]):
        facts, across = manifest["setups"][cell["setup"]], cell["across"] or {}
        place = place_of(manifest, cell)
        if is_sparse and "h" in place:
            place["h"] = own[place["sampler"]][place["h"]]
        at = {dim: position[dim][value] for dim, value in place.items()}
        where = tuple(at.get(dim, slice(None)) for dim in cell_dims)
        criteria = [position["criterion"][label] for label in facts["criterion"]]
        derived = {"runs_once": "h" not in at}
        setups.put(tuple(map(at.get, setup_dims)), derived | facts | across, criteria)
        own_facts = {"doublings": cell.get("doublings", 0), "loo_data": number}
        cells.put(where, across | own_facts | (cell.get("predictions") or {}), criteria)
        for seed in range(len(cell["runs"])):
            run = _read_run(manifest, results, cell, seed)
            run["ess_unrecorded"] = across.get("ess_unrecorded", {}).get(run["run_id"])
            runs.put((*where, seed), run, criteria)
            # A chain's own curve gives way to one from its stored draws, as for a `reference`.
            curve = across.get("squared_error", {}).get(run["run_id"], run.get("squared_error"))
            curves += [((*where, seed), _from_first_step(curve, run))] if curve is not None else []
            for library, version in run.get("versions", {}).items():
                versions[library].add(version)
    for place, reason in manifest["absent"]:
        at = {dim: position[dim][value] for dim, value in place.items()}
        setups.put(tuple(map(at.get, setup_dims)), {"absent_reason": reason}, [])
    axes["cost"] = COSTS[: max((len(curve) for _, curve in curves), default=0)]
    errors = Arrays(axes, [*cell_dims, "seed"], words.PER_COST)
    for where, curve in curves:
        errors.put(where, {"squared_error": curve}, [])

    coords: dict[str, Any] = {}
    for dim, values in axes.items():
        is_text = dim == "criterion" or any(isinstance(value, str) for value in values[:1])
        coords[dim] = np.array(values, object if is_text else None)
    if is_sparse:
        rows = [[*steps, *[np.nan] * (length - len(steps))] for steps in own.values()]
        coords[words.OWN_H] = ("sampler", "h"), rows
    if dimensions:
        coords[words.OWN_DIMENSION] = ("target", "dimension"), [[d, np.nan] for d in dimensions]
    measured = runs.variables() | errors.variables() | cells.variables() | setups.variables()
    summary = xr.Dataset(measured | _methods(manifest), coords)
    longest = summary["draws_made"].max(["h", "seed"])
    summary["draws"] = summary["draws"].where(summary["budget"].isnull(), longest)
    if "doublings" in manifest["cells"][0]:
        summary["draws"] = 2 ** summary["doublings"] * summary["draws"]
    for name, meaning in declared.items():
        summary[name].attrs["description"] = meaning
    made_by = {library: sorted(found) for library, found in versions.items()}
    summary.attrs = {"experiment": manifest["name"], "versions": json.dumps(made_by)}
    summary.attrs |= {"baseline": manifest["baseline"], **manifest.get("shown_as", {})}
    return _with_labels(summary, [] if dimensions else setup_dims[2:])


def _own_step_sizes(manifest: Manifest) -> dict[str, dict[float, int]]:
    """Each sampler's in increasing order, with their positions."""
    own: dict[str, set[float]] = {label: set() for label in manifest["axes"]["sampler"]}
    for cell in manifest["cells"]:
        if cell["h"] is not None:
            own[manifest["setups"][cell["setup"]]["place"]["sampler"]].add(cell["h"])
    return {label: {h: at for at, h in enumerate(sorted(steps))} for label, steps in own.items()}


def _sole_dimensions(manifest: Manifest) -> list[int]:
    """Each target's, if each has only one and they are too many for a common axis."""
    targets = manifest["axes"].get("target", [])
    if len(targets) * len(manifest["axes"]["dimension"]) <= MOST_UNPACKED_PROBLEMS:
        return []
    places = [*(at["place"] for at in manifest["setups"]), *(at for at, _ in manifest["absent"])]
    pairs = {(place["target"], place["dimension"]) for place in places}
    return list(map(dict(pairs).__getitem__, targets)) if len(pairs) == len(targets) else []


def _from_first_step(curve: list[Any], run: Mapping[str, Any]) -> np.ndarray:
    """A run's `squared_error`, with NaN at costs that do not pay for one step of an ensemble."""
    errors = np.array(curve, float)
    if run["walkers"] > 1:
        step_calls = (run["density_calls"] + run["gradient_calls"]) / run["draws_made"]
        errors[COSTS[: len(errors)] < step_calls] = np.nan
    return errors


def _methods(manifest: Manifest) -> dict[str, Any]:
    methods = manifest["methods"]
    return {
        "method": ("sampler", np.array([method for method, _ in methods], object)),
        "knobs": ("sampler", np.array([json.dumps(knobs) for _, knobs in methods], object)),
    }


def _all_axes(manifest: Manifest) -> dict[str, Any]:
    setups = manifest["setups"]
    axes: dict[str, Any] = {
        **manifest["axes"],
        "coordinate": range(max(len(setup["coordinate_name"]) for setup in setups)),
        "criterion": list(dict.fromkeys(label for setup in setups for label in setup["criterion"])),
    }
    if setups[0]["coupling"]:
        grids = ((cell["across"] or {}).get("time", [0]) for cell in manifest["cells"])
        axes["time"] = max(grids, key=len)  # each is a prefix of the longest
    return axes


def _coupling_names(manifest: Manifest) -> tuple[list[str], list[str]]:
    kind = manifest["setups"][0]["coupling"]
    if kind is None:
        return [], []
    contracts = kind in CONTRACTING
    across = [name for name in words.ACROSS_PAIRS if (name in CONTRACTION) == contracts]
    return (["lag"] if contracts else list(words.PER_PAIR)), across


def _read_run(manifest: Manifest, results: Results, cell: CellRecord, seed: int) -> dict[str, Any]:
    run_id = cell["runs"][seed]
    if failure := manifest["failures"].get(run_id):
        return {"run_id": run_id, "status": "failed", "error": failure["cause"]}
    try:
        with StoredRun(results.run_path(run_id)) as run:
            attributes = run.attributes
    except (FileNotFoundError, DamagedRunError):
        if manifest["finished"]:
            raise DamagedRunError(
                f"{results.run_path(run_id)} was deleted or damaged after the sweep;"
                " give the same command again to make it anew"
            ) from None
        return {"run_id": run_id, "status": "pending"}
    measures = attributes["measures"]
    return {
        "run_id": run_id,
        "versions": attributes["versions"],
        "cpu": attributes["cpu"],
        "status": "stuck" if measures["stuck"] else "ok",
        **measures,
        **attributes["statistics"],
    }


def _with_labels(summary: xr.Dataset, swept: list[str]) -> xr.Dataset:
    """Drop each swept key's dim from the coordinates' labels, unless they vary along it."""
    for name in words.LABELS:
        for dim in swept:
            first = summary[name].isel({dim: 0}, drop=True)
            if summary[name].broadcast_equals(first.broadcast_like(summary[name])):
                summary[name] = first
    return summary.set_coords(words.LABELS)
