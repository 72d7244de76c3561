"""Compare the results of rerunning an exported study with the summary in its archive."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from chainsweep.errors import StoreError
from chainsweep.store.files import read_json
from chainsweep.store.manifests import describe_place
from chainsweep.store.summaries import read_summary

if TYPE_CHECKING:
    import xarray as xr

CARRIED = "exported"  # the folder of an archive that holds its summary and report
CONTENTS = f"{CARRIED}/study.json"
# These say how and where the runs were made, so they are not compared.
NOT_NUMBERS = ("cpu", "run_id", "compiled", "compiled_by", "nan_place")
ROUNDING: dict[str, Any] = {"rtol": 1e-9, "atol": 1e-12}
MOST_EXAMPLES = 8


def against_export(file: Path, folder: Path) -> str:
    """Compare the summary in a folder with the one exported with this file. "" if there is none."""
    file = Path(os.path.abspath(file))  # noqa: PTH100, since `resolve` would follow links
    for root in file.parents:
        own = {"experiment": file.relative_to(root).as_posix()}
        if os.access(root / CONTENTS, os.R_OK) and read_json(root / CONTENTS) == own:
            try:
                carried = read_summary(root / CARRIED)
            except StoreError:
                return f"Not compared: the summary in {root / CARRIED} is missing or damaged."
            return verdict(read_summary(folder), carried)
    return ""


def verdict(here: "xr.Dataset", carried: "xr.Dataset") -> str:
    """Say that two summaries match, timings aside, or else what differs."""
    if not (found := _differences(here, carried)):
        return "These numbers match the exported ones, timings aside."
    now, then = (json.loads(summary.attrs["versions"]) for summary in (here, carried))
    found += [
        f"{name} is {now[name]} here, and was {version}"
        for name, version in then.items()
        if now.get(name, version) != version  # none is known if every run failed
    ]
    return "\n  ".join(["These numbers DIFFER from the exported ones:", *found])


def _differences(here: "xr.Dataset", carried: "xr.Dataset") -> list[str]:
    """The axes of the grid that differ or, if none does, the variables."""
    axes = {f"the grid's {dim}": carried[dim] for dim in carried["status"].dims}
    names = (str(name) for name in carried.data_vars if name not in NOT_NUMBERS)
    for arrays in axes, {name: carried[name] for name in names if "second" not in name}:
        if found := {at: how for at, then in arrays.items() if (how := _difference(here, then))}:
            lines, others = [f"{at}: {how}" for at, how in found.items()], [*found][MOST_EXAMPLES:]
            return lines[:MOST_EXAMPLES] + [f"and {', '.join(others)}"] * bool(others)
    return []


def _difference(here: "xr.Dataset", then: "xr.DataArray") -> str:
    if (then == "" if then.dtype.kind in "OTU" else then.isnull()).all():
        return ""  # the release that exported it may not have measured this
    if (now := here.get(then.name)) is None:
        return "it is missing here"
    if now.sizes != then.sizes:
        return f"its shape is {now.shape} here, and was {then.shape}"
    new, old = now.transpose(*then.dims).values, then.values
    if new.dtype.kind == old.dtype.kind == "f":
        differs = ~np.isclose(new, old, equal_nan=True, **ROUNDING)
    else:
        differs = new != old
    if not np.any(differs):
        return ""
    first = tuple(np.argwhere(differs)[0])
    place = {str(dim): then[dim].values[at] for dim, at in zip(then.dims, first, strict=True)}
    return (
        f"{np.sum(differs)} of {old.size} values, such as {new[first]!s:.80} for"
        f" {old[first]!s:.80} at {describe_place(place)}"
    )
