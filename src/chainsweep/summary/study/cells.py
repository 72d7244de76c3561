"""A study's stored fits, laid out on the axes of its grid."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from chainsweep.errors import DamagedRunError
from chainsweep.store import vocabulary as words
from chainsweep.store.fits import FAILED, TRUSTED, read_block
from chainsweep.store.manifests import CellRecord, Manifest, place_of, replicates_of
from chainsweep.store.results import Results

LEVELS = (0.5, 0.8, 0.9, 0.95)


class StudyCell(NamedTuple):
    place: dict[str, Any]
    facts: dict[str, Any]  # of its setup
    fits: dict[str, np.ndarray]  # by replicate, and then by coordinate
    done: np.ndarray  # which fits finished

    @property
    def names(self) -> list[str]:
        return self.facts["coordinate_name"]


class StudyArrays:
    """The variables of the summary, each made when it is first given a value."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, width = (
            manifest,
            max(len(at["coordinate_name"]) for at in manifest["setups"]),
        )
        self.cell_dims = [dim for dim in manifest["axes"] if dim != "seed"]
        self.axes: dict[str, Any] = {dim: manifest["axes"][dim] for dim in self.cell_dims}
        self.axes |= {
            "replicate": replicates_of(manifest),
            "coordinate": range(width),
            "level": LEVELS,
        }
        self.position = {
            dim: {v: at for at, v in enumerate(self.axes[dim])} for dim in self.cell_dims
        }
        self.variables: dict[str, xr.Variable] = {}
        self.versions: defaultdict[str, set[str]] = defaultdict(set)

    def put(
        self, place: dict[str, Any], name: str, own: Iterable[str], value: Any, without: str = ""
    ) -> np.ndarray:
        """Return the part of the array that now holds it. A place with no h serves every h."""
        dims, value = [dim for dim in self.cell_dims if dim != without], np.asarray(value)
        if name not in self.variables:
            kind, shape = value.dtype.kind, [len(self.axes[dim]) for dim in (*dims, *own)]
            blank: Any = False if kind == "b" else math.nan
            if kind in "OU":
                blank = np.array("absent" if name == "status" else "", object)
            self.variables[name] = xr.Variable([*dims, *own], np.full(shape, blank))
        at: list[Any] = [
            self.position[dim][place[dim]] if dim in place else slice(None) for dim in dims
        ]
        array, ends = self.variables[name].values, tuple(map(slice, value.shape))
        array[(*at, *ends)] = value if value.ndim else value.item()
        first: Any = *(0 if isinstance(each, slice) else each for each in at), *ends, ...
        return array[first]

    def read(self, cell: CellRecord, results: Results) -> StudyCell:
        """Put a cell's fits in their places."""
        place, facts = place_of(self.manifest, cell), self.manifest["setups"][cell["setup"]]
        wanted, width = np.array(self.axes["replicate"]), len(facts["coordinate_name"])
        fits = {"outcome": np.full(len(wanted), math.nan)}
        for name in *words.PER_FIT, *words.PER_ESTIMATE:
            shape = len(wanted), *[width] * (name in words.PER_ESTIMATE)
            blank = np.broadcast_to(math.nan, shape)
            fits[name] = self.put(place, name, ["replicate", "coordinate"][: len(shape)], blank)
        reasons = np.full(len(wanted), "", object)
        for name in cell["runs"]:
            try:
                block = read_block(results, name)
            except (FileNotFoundError, DamagedRunError):
                continue
            _, at, rows = np.intersect1d(wanted, block.replicates, True, return_indices=True)
            for key, values in fits.items():
                values[at] = block.arrays[key][rows]
            reasons[at] = [block.reasons.get(number, "") for number in wanted[at].tolist()]
            for library, found in block.versions.items():
                self.versions[library].update(found)
        outcome = fits.pop("outcome")
        if self.manifest["finished"] and np.isnan(outcome).any():
            raise DamagedRunError(
                f"fits in {results.runs} were deleted or damaged after the sweep; give the same"
                " command again to make them anew"
            )
        done, trusted = outcome < FAILED, outcome == TRUSTED
        if check := facts.get("failed_check"):
            reasons[done], trusted[:] = f"the sampler: {check}", False
        status = np.array(["ok", "failed", "pending"], object)[~done + 1 * np.isnan(outcome)]
        for name, values in {"status": status, "trusted": trusted, "trust_reason": reasons}.items():
            fits[name] = self.put(place, name, ["replicate"], values)
        if "h" not in place and len(self.axes["h"]) > 1:
            for name, values in fits.items():
                self.put(place, name, (), values.copy())
        return StudyCell(place, facts, fits, done)

    def dataset(self) -> xr.Dataset:
        manifest, coords = self.manifest, {}
        for dim, values in self.axes.items():
            coords[dim] = np.array(values, object if isinstance(values[0], str) else None)
        summary = xr.Dataset(self.variables, coords).set_coords(words.LABELS)
        made_by = {library: sorted(found) for library, found in self.versions.items()}
        fixed = {name for facts in manifest["setups"] for name in facts["study"]["fixed"]}
        return summary.assign_attrs(
            experiment=manifest["name"],
            versions=json.dumps(made_by),
            fixed=json.dumps(sorted(fixed)),
        )
