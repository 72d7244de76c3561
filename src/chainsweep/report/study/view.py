"""A study's summary as a list of its cells."""

import copy
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from chainsweep.errors import InputError
from chainsweep.report.formatting import listed, tidied, written
from chainsweep.settings import Floats, unknown
from chainsweep.store.vocabulary import STUDY_AXES, STUDY_NAMES
from chainsweep.summary.study.calibration import LIKELIHOOD

HEADLINE = -1  # the position of the level 0.95


@dataclass(frozen=True, eq=False)
class CellView:
    summary: xr.Dataset
    index: dict[str, int]
    place: dict[str, Any]  # with no h if it serves every h

    def __getitem__(self, name: str) -> Any:
        """A variable's values here, on its own dims."""
        values = self.summary.variables[name]
        return values.values[tuple(self.index.get(str(dim), slice(None)) for dim in values.dims)]

    @property
    def columns(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self["coordinate_name"]) if name}

    @property
    def done(self) -> np.ndarray:
        return self["status"] == "ok"

    @property
    def is_judged(self) -> bool:
        return not np.isnan(self["calibrated"])

    def ranks(self) -> dict[str, Floats]:
        """Of each quantity that is tested."""
        found = {name: self["calibration_rank"][:, at] for name, at in self.columns.items()}
        found[LIKELIHOOD] = self["log_likelihood_rank"]
        done = self.done
        return {name: at[done] for name, at in found.items() if not np.isnan(at[done]).any()}


class StudyView:
    def __init__(self, summary: xr.Dataset) -> None:
        scalars = (str(name) for name, values in summary.coords.items() if values.ndim == 0)
        lost = [name for name in scalars if name in STUDY_AXES[:3] or name not in STUDY_NAMES]
        self.summary = summary = summary.expand_dims(lost)
        self.keys = [str(dim) for dim in summary["status"].dims if dim != "replicate"]
        self.fixed: list[str] = json.loads(summary.attrs["fixed"])
        axes = {key: summary[key].values.tolist() for key in self.keys}
        self.cells = []
        for at in np.argwhere(summary["status"].isel(replicate=0).values != "absent").tolist():
            index = dict(zip(self.keys, at, strict=True))
            cell = CellView(summary, index, {key: axes[key][index[key]] for key in self.keys})
            if cell["runs_once"]:
                del cell.place["h"]
            if "h" in cell.place or index["h"] == 0:
                self.cells.append(cell)

    def where(self, **choice: Any) -> "StudyView":
        """Keep one value, or a list of them, along each axis that is named."""
        if wrong := [key for key in choice if key not in self.keys]:
            raise InputError(unknown("keyword", wrong[0], self.keys))
        wanted = {key: np.atleast_1d(np.array(at, object)).tolist() for key, at in choice.items()}
        kept = [
            cell
            for cell in self.cells
            if all(key not in cell.place or cell.place[key] in at for key, at in wanted.items())
        ]
        if not kept:
            raise InputError(f"the study has no cell with {choice}")
        return self.keeping(kept)

    def keeping(self, cells: Iterable[CellView]) -> "StudyView":
        part = copy.copy(self)
        part.cells = list(cells)
        return part

    @property
    def varied(self) -> list[str]:
        """The keys that tell its cells apart. A dimension that follows from the others is none."""
        found = [key for key in self.keys if len({at.place.get(key) for at in self.cells}) > 1]
        for key in "dimension", "h":
            others = [other for other in found if other != key]
            if len({str([at.place.get(k) for k in others]) for at in self.cells}) == len(
                self.cells
            ):
                found = others
        return found

    @property
    def numeric_keys(self) -> list[str]:
        """Those of the design that an x axis can show."""
        keys = (key for key in self.varied if key != "h")
        return [key for key in keys if isinstance(self.cells[0].place[key], Real)]

    def groups(self, *ignored: str) -> list["StudyView"]:
        """The cells that differ only in these keys."""
        keys, found = [key for key in self.varied if key not in ignored], defaultdict(list)
        for cell in self.cells:
            found[str([cell.place.get(key) for key in keys])].append(cell)
        return [*map(self.keeping, found.values())]

    def describe(self, cell: CellView, *ignored: str) -> str:
        keys = (key for key in self.varied if key in cell.place and key not in ignored)
        return ", ".join(
            tidied(cell.place[key])
            if key in ("sampler", "target")
            else f"{key} = {written(cell.place[key])}"
            for key in keys
        )

    def quantities(self) -> list[str]:
        """Those with true values: first any that are fixed, then single numbers, then the rest."""
        names = dict.fromkeys(
            name
            for cell in self.cells
            for name, at in cell.columns.items()
            if not np.isnan(cell["bias"][at]) and np.nanmax(cell["posterior_sd"][:, at]) > 0
        )
        return sorted(names, key=lambda at: (at.partition("[")[0] not in self.fixed, "[" in at))

    def chosen(self, name: str | None, offered: list[str]) -> str:
        if not offered or (name and name not in offered):
            raise InputError(f"name: choose among {listed(offered, 12) or 'none'}, not {name}")
        return name or offered[0]
