"""A study's summary, and its table of fits."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from chainsweep.store import vocabulary as words
from chainsweep.store.manifests import Manifest
from chainsweep.store.results import Results
from chainsweep.summary.study.calibration import verdicts
from chainsweep.summary.study.cells import StudyArrays, StudyCell
from chainsweep.summary.study.performance import MEASURES, combined, measure


def summarise_study(manifest: Manifest, results: Results) -> xr.Dataset:
    arrays = StudyArrays(manifest)
    cells = [arrays.read(cell, results) for cell in manifest["cells"]]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # NaN is meant
        for cell in cells:
            _describe(arrays, cell)
        _calibrate(arrays, cells)
        _compare_samplers(arrays, cells, _baseline(manifest))
        for key in arrays.cell_dims:
            values = arrays.axes[key]
            if key != "h" and all(isinstance(at, Real) and float(at) > 0 for at in values):
                _fit_exponents(arrays, cells, key)
    for place, reason in manifest["absent"]:
        arrays.put(place, "absent_reason", (), reason)
    summary = _with_few_labels(arrays.dataset())
    for name in "calibrated", "calibrated_if_trusted":
        if summary[name].notnull().all():
            summary[name] = summary[name].astype(bool)
    for each in summary.data_vars.values():
        each.attrs["description"] = _meaning(str(each.name))
    return summary


def _meaning(name: str) -> str:
    if name in words.STUDY_MEANINGS:
        return words.STUDY_MEANINGS[name]
    own = next(at for at in words.EXPONENTS if name.startswith(at))
    return words.EXPONENTS[own] + ": its Monte Carlo standard error" * name.startswith(f"{own}_se_")


def _describe(arrays: StudyArrays, cell: StudyCell) -> None:
    fits, facts, trusted = cell.fits, cell.facts, cell.fits["trusted"]
    failed = np.sum(fits["status"] == "failed")
    own = {
        "untrusted_replicates": failed + np.sum(cell.done & ~trusted),
        "failed_replicates": failed,
        "runs_once": "h" not in cell.place,
        "absent_reason": "",
    }
    for name, value in own.items():
        arrays.put(cell.place, name, (), value)
    indices = np.array(facts["coordinate_index"], float)
    for name, values in zip(words.LABELS, (indices, np.array(cell.names, object)), strict=True):
        arrays.put(cell.place, name, ["coordinate"], values)
    for name, (_, dims) in MEASURES.items():
        found = measure(name, cell, cell.done)
        arrays.put(cell.place, name, dims, found.value)
        arrays.put(cell.place, f"{name}_se", dims, found.error)
        if name in words.PERFORMANCE:
            arrays.put(cell.place, f"{name}_if_trusted", dims, measure(name, cell, trusted).value)


def _calibrate(arrays: StudyArrays, cells: list[StudyCell]) -> None:
    whole = verdicts(cells, [cell.done for cell in cells])
    trusted = verdicts(cells, [cell.fits["trusted"] for cell in cells])
    for cell, verdict, other in zip(cells, whole, trusted, strict=True):
        for name, value in (
            verdict._asdict() | {"calibrated_if_trusted": other.calibrated}
        ).items():
            arrays.put(cell.place, name, (), value)


def _baseline(manifest: Manifest) -> list[str]:
    """The samplers of the method that others are measured by."""
    methods = dict(
        zip(manifest["axes"]["sampler"], (at for at, _ in manifest["methods"]), strict=True)
    )
    method = manifest["baseline"] or (
        "nuts" if "nuts" in methods.values() else manifest["methods"][0][0]
    )
    return [sampler for sampler, own in methods.items() if own == method]


def _grouped(cells: Iterable[StudyCell], *ignored: str) -> list[list[StudyCell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[str({key: at for key, at in cell.place.items() if key not in ignored})].append(cell)
    return list(groups.values())


def _compare_samplers(arrays: StudyArrays, cells: list[StudyCell], baseline: list[str]) -> None:
    def merit(cell: StudyCell) -> tuple[bool, float]:
        efficiency = measure("mean_ess_per_call", cell, cell.done).value
        return cell.place["sampler"] in baseline, float(np.nan_to_num(efficiency))

    for group in (group for group in _grouped(cells, "sampler", "h") if len(group) > 1):
        base = max(group, key=merit)
        for cell in group:
            arrays.put(cell.place, "is_baseline", (), cell is base)
            for name in words.PERFORMANCE:
                gap, dims = (
                    combined(name, _on_shared(cell, base), (1, -1), False),
                    MEASURES[name][1],
                )
                arrays.put(cell.place, f"{name}_difference", dims, gap.value)
                arrays.put(cell.place, f"{name}_difference_se", dims, gap.error)
            for per in "call", "second":
                gap = combined(f"mean_ess_per_{per}", (cell, base), (1, -1), True)
                arrays.put(cell.place, f"ess_per_{per}_ratio", (), ratio := np.exp(gap.value))
                arrays.put(cell.place, f"ess_per_{per}_ratio_se", (), ratio * gap.error)


def _on_shared(*cells: StudyCell) -> Sequence[StudyCell]:
    """The cells with the first one's columns, by name. One that another lacks is NaN there."""
    names = cells[0].names

    def like_first(cell: StudyCell) -> StudyCell:
        if cell.names == names:
            return cell
        position = {name: at for at, name in enumerate(cell.names)}
        columns = np.array([position.get(name, -1) for name in names])
        own = {
            k: np.where(columns < 0, math.nan, cell.fits[k][:, columns]) for k in words.PER_ESTIMATE
        }
        return cell._replace(fits=cell.fits | own)

    return [*map(like_first, cells)]


def _fit_exponents(arrays: StudyArrays, cells: list[StudyCell], key: str) -> None:
    """The dimension may follow from the key, as when each observation has a parameter."""
    groups = _grouped(cells, key)
    if all(len(group) == 1 for group in groups):
        groups = _grouped(cells, key, "dimension")
    for group, (name, source) in product(
        groups, (("rmse", "rmse"), ("scaling", "mean_ess_per_call"))
    ):
        logs = np.log([cell.place[key] for cell in group])
        if np.ptp(logs) == 0:
            continue
        group = sorted(group, key=lambda cell: len(cell.names))
        centred = np.log([cell.place[key] for cell in group]) - logs.mean()
        slope = combined(source, _on_shared(*group), centred / (centred @ centred), True)
        for cell in (
            cell
            for cell in group
            if cell.names[: len(group[0].names)] == group[0].names or name != "rmse"
        ):
            dims = MEASURES[source][1]
            arrays.put(cell.place, f"{name}_exponent_{key}", dims, slope.value, without=key)
            arrays.put(cell.place, f"{name}_exponent_se_{key}", dims, slope.error, without=key)


def _with_few_labels(summary: xr.Dataset) -> xr.Dataset:
    """The coordinates' labels lose each dim along which the cells of the grid agree."""
    for name in words.LABELS:
        labels = summary[name].variable
        is_cell = summary["status"].variable.isel(replicate=0) != "absent"
        for dim in [str(dim) for dim in labels.dims if dim != "coordinate"]:
            first = labels.isel({dim: is_cell.argmax(dim)})
            if labels.where(is_cell, first).equals(first.set_dims(labels.sizes)):
                labels, is_cell = first, is_cell.any(dim)
        summary = summary.assign_coords({name: labels})
    return summary


def fits_table(summary: xr.Dataset) -> pd.DataFrame:
    """One row a fit. A sampler that runs once for every h has an empty h."""
    dims, arrays = summary["status"].dims, summary.variables
    names: Any = [
        *dims,
        *(name for name in summary.data_vars if arrays[name].dims == dims),
        "runs_once",
    ]
    sizes = arrays["status"].sizes
    table = pd.DataFrame(
        {at: arrays[at].to_base_variable().set_dims(sizes).values.ravel() for at in names}
    )
    table = table[table["status"] != "absent"]
    table.loc[table["runs_once"], "h"] = np.nan
    return table.drop_duplicates(list(dims)).drop(columns="runs_once")
