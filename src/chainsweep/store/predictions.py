"""What a cell's draws say of its observations. It is one file among the runs, in ArviZ's layout."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from chainsweep.store.files import FORMAT
from chainsweep.store.results import Results
from chainsweep.store.zipped import ZipReader, ZipWriter

PREDICTIVE, LIKELIHOOD, OBSERVED = GROUPS = (
    "posterior_predictive",
    "log_likelihood",
    "observed_data",
)
LOO_GROUP, CHECK = "loo", "check"  # pointwise estimates, and curves for the report


def dims_of(path: str, ndim: int) -> list[str]:
    group, name = path.split("/")
    if name == "draw":
        return ["draw"]
    lead = ["chain", "draw"] * (group in (PREDICTIVE, LIKELIHOOD))
    return [*lead, *(f"{name}_dim_{axis}" for axis in range(ndim - len(lead)))]


def write_predictions(
    results: Results, name: str, arrays: Iterable[tuple[str, np.ndarray]], facts: Mapping[str, Any]
) -> None:
    """`arrays` may be made one by one, and fill in `facts` as they go."""
    with results.new_run(name, replace=True) as file:
        writer = ZipWriter(file)
        for path, values in arrays:
            writer.write_array(path, dims_of(path, values.ndim), values)
        writer.finish({"id": name, "facts": facts, "format_version": FORMAT})


def verified_facts(results: Results, name: str) -> dict[str, Any]:
    with ZipReader(results.run_path(name)) as file:
        file.verify()
        return file.attributes["facts"]


def read_predictions(results: Results, name: str, *groups: str) -> dict[str, np.ndarray]:
    """The arrays of some groups, by path."""
    with ZipReader(results.run_path(name)) as file:
        paths = (path for path in file.nodes if path.rpartition("/")[0] in groups)
        return {path: file.read_array(path) for path in paths}
