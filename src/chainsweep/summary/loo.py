"""Compare the cells that fit the same data, by leave-one-out cross-validation."""

import functools
from typing import Any

import numpy as np
import xarray as xr

from chainsweep.diagnostics.loo import total_and_error
from chainsweep.errors import DamagedRunError
from chainsweep.store.manifests import Manifest
from chainsweep.store.predictions import LOO_GROUP, read_predictions
from chainsweep.store.results import Results


def has_loo(manifest: Manifest) -> bool:
    return any("elpd_loo" in (cell.get("predictions") or {}) for cell in manifest["cells"])


def compared_by_loo(summary: xr.Dataset, manifest: Manifest, results: Results) -> xr.Dataset:
    """Until now, `loo_data` holds each cell's number in the manifest."""
    numbers = summary["loo_data"].variable
    trusted = summary["trusted"].variable.transpose(*numbers.dims).values
    places = list(zip(*np.nonzero(np.isfinite(summary["elpd_loo"].values)), strict=True))
    cells: Any = {at: manifest["cells"][int(numbers.values[at])] for at in places}

    @functools.lru_cache(2)
    def pointwise(name: str) -> np.ndarray:
        try:
            return read_predictions(results, name, LOO_GROUP)[f"{LOO_GROUP}/elpd"]
        except FileNotFoundError:
            raise DamagedRunError(
                f"{results.run_path(name)} was deleted after the sweep; give the same command again"
            ) from None

    found = np.full((3, *numbers.shape), np.nan)
    left = sorted(places, key=lambda at: (not trusted[at], -cells[at]["predictions"]["elpd_loo"]))
    for group in range(len(left)):
        if not left:
            break
        best = cells[left[0]]
        alike = [at for at in left if _share_data(cells[at]["predictions"], best["predictions"])]
        for at in alike:
            gaps = pointwise(cells[at]["predictions_id"]) - pointwise(best["predictions_id"])
            found[:, *at] = group, *total_and_error(gaps)
        left = [at for at in left if np.isnan(found[0][at])]
    names = "loo_data", "elpd_difference", "elpd_difference_se"
    return summary.assign({name: (numbers.dims, at) for name, at in zip(names, found, strict=True)})


def _share_data(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """By their responses. Where those are unknown, by any of their columns."""
    if one["loo_observations"] != other["loo_observations"]:
        return False
    if one["responses"] and other["responses"]:
        return sorted(one["responses"]) == sorted(other["responses"])
    first, second = ({*(each["responses"] or each["columns"])} for each in (one, other))
    return not (first and second and first.isdisjoint(second))
