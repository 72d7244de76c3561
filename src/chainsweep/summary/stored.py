"""`chainsweep.open_summary`: the numbers of a finished sweep, without its code or its runs."""

from pathlib import Path

import xarray as xr

from chainsweep.store.files import expanded, given_path
from chainsweep.store.results import SUMMARY
from chainsweep.store.summaries import read_summary


def open_summary(experiment: str | Path) -> xr.Dataset:
    """Load a stored summary, as `chainsweep.run` returns it. Nothing is sampled.

    Unlike `xarray.open_zarr`, it refuses a summary that lacks a chunk, and puts a packed one on the
    usual axes.

    Parameters
    ----------
    experiment
        The experiment's folder in the results, such as `results/quickstart`; the `exported` folder
        of an archive; or the `summary.zarr` in either.

    Raises
    ------
    chainsweep.errors.StoreError
        If there is no summary, or it is damaged.
    """
    path = expanded(given_path("experiment", experiment, "a folder such as results/NAME"))
    return read_summary(path.parent if path.name == SUMMARY else path)
