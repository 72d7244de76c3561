"""A summary as flat tables of its cells, from which sentences, tables and figures are made."""

import copy
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from chainsweep.errors import InputError, StoreError
from chainsweep.report.formatting import listed, written
from chainsweep.store.legacy import convert_summary
from chainsweep.store.manifests import describe_place
from chainsweep.store.packing import labels_along, packed, packed_dims
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun
from chainsweep.store.vocabulary import AXES, PER_PAIR, RESERVED_NAMES
from chainsweep.summary.measures import slowest_hit

Row = dict[Any, Any]
BY_CRITERION = ("sustained_hit", "violation_rate", "criterion_level", "violation_bound")
RUN_DIMS = ("sampler", "dimension", "h", "seed")


class Unit(NamedTuple):
    """What a cost is shown in. A summary, and so each CSV, always counts calls."""

    name: str
    size: int = 1  # in the summary's own unit

    @property
    def plural(self) -> str:
        return f"{self.name}s"

    @property
    def meaning(self) -> str:
        return "A gradient costs two calls." if self == CALL else "A density is half a gradient."

    def per(self, cost: str) -> "Unit":
        """The unit that stands for `call`, `step` or `second`."""
        return self if cost == "call" else Unit(cost)


CALL = Unit("call")
UNITS = {unit.name: unit for unit in (CALL, Unit("gradient", 2))}


class View:
    """A summary, or a part of it, with a row of `cells` for each cell of the sweep.

    Columns are named as in the summary. Added ones have a space, so no swept key can clash.
    """

    def __init__(self, summary: xr.Dataset) -> None:
        # `plots` may be given a summary that xarray opened, or cut down with `sel`.
        scalars = [name for name, values in summary.coords.items() if values.ndim == 0]
        axes = [name for name in scalars if name in (*AXES, "target") or name not in RESERVED_NAMES]
        self.summary = convert_summary(packed(summary).expand_dims(axes))
        self.packed_dims = packed_dims(self.summary)
        self.swept = [str(dim) for dim in self.summary["status"].dims if dim not in RUN_DIMS]
        self.has_target_list = "target" in self.swept
        self.swept_within = [key for key in self.swept if key != "target"]  # within each target
        self.problem_keys = [*self.swept, "dimension"]
        self.setup_keys = ["sampler", *self.problem_keys]
        self.cell_keys = [*self.setup_keys, "h"]
        self.samplers = self.values("sampler")  # all of them, whatever `where` keeps
        methods = self.summary["method"].transpose(..., "sampler")
        # Each sampler's method. Colours follow this order, so `where` leaves it whole too.
        self.methods = dict(zip(self.samplers, methods.values.flat, strict=False))
        self.unit = UNITS[summary.attrs.get("cost_unit", CALL.name)]
        self.cells = self._tabulate()
        self.cells["cost unit"] = self.unit.name

    def values(self, dim: str) -> list[Any]:
        if dim in self.packed_dims:
            return sorted(self.cells[dim].dropna().unique().tolist())
        return list(self.summary.variables[dim].values.tolist())

    def where(self, **choice: Any) -> "View":
        """Keep one value, or a list of them, along each axis that is named."""
        part = self.keeping(self.cells)
        for dim, wanted in choice.items():
            wanted, offered = np.atleast_1d(np.array(wanted, object)).tolist(), self.values(dim)
            if not wanted or any(value not in offered for value in wanted):
                raise InputError(f"{dim}: choose among {listed(offered, 12)}, not {wanted}")
            if wanted != offered:
                if dim not in self.packed_dims:
                    part.summary = part.summary.isel({dim: list(map(offered.index, wanted))})
                part.cells = part.cells[part.cells[dim].isin(wanted) | part.cells[dim].isna()]
        if part.cells.empty:
            raise InputError(f"the grid has no cell with {describe_place(choice)}")
        return part

    def keeping(self, cells: pd.DataFrame) -> "View":
        """The same summary, with only these rows of its cells."""
        part = copy.copy(self)
        part.cells = cells
        for cached in "leading", "targets":
            part.__dict__.pop(cached, None)
        return part

    def narrowed(self, *dims: str) -> "View":
        """Keep the largest dimension, and the first value of any other axis that is named."""
        part = self
        for dim in sorted(dims, key="dimension".__eq__):  # a swept key may decide the dimension
            values = part.cells[dim]
            if dim == "dimension":
                part = part.where(dimension=values.max())
            else:
                present = set(values)
                part = part.where(**{dim: next(filter(present.__contains__, part.values(dim)))})
        return part

    @property
    def one_problem(self) -> "View":
        return self.narrowed(*self.problem_keys)

    def across(self, key: str) -> "View":
        """Keep one problem for each value of a key.

        Its dimension is the largest that all values have. If they share none, or are targets, it
        is each one's own largest.
        """
        part = self.narrowed(*(other for other in self.swept if other != key))
        if key == "dimension":
            return part
        dimensions = part.cells.groupby(key)["dimension"]
        if key != "target" and (shared := set.intersection(*(set(d) for _, d in dimensions))):
            return part.where(dimension=max(shared))
        return part.keeping(part.cells[part.cells["dimension"] == dimensions.transform("max")])

    @cached_property
    def targets(self) -> dict[str | None, "View"]:
        """The part for each target on which a sampler can run. A single target has the key None."""
        if not self.has_target_list:
            return {None: self}
        present = set(self.cells["target"])
        return {name: self.where(target=name) for name in self.values("target") if name in present}

    @property
    def problem_axis(self) -> str:
        """The x axis of a figure that compares the problems."""
        return "target" if self.has_target_list else "dimension"

    @property
    def absent(self) -> pd.DataFrame:
        """The samplers that cannot run on a problem, with `absent_reason`."""
        reasons = {"absent_reason": self.summary.variables["absent_reason"]}
        rows = self.flattened(reasons, self.setup_keys)
        return rows[rows["absent_reason"] != ""]

    def flattened(self, variables: dict[str, xr.Variable], dims: list[str]) -> pd.DataFrame:
        """A row for each combination of some axes."""
        sizes = {dim: self.summary.sizes[dim] for dim in dims}
        columns = {dim: labels_along(self.summary, dim).to_base_variable() for dim in dims}
        return pd.DataFrame(
            {name: at.set_dims(sizes).values.ravel() for name, at in (columns | variables).items()}
        )

    @cached_property
    def leading(self) -> pd.DataFrame:
        """Each setup's best cell; where none is trusted, the one with the most ESS."""
        ordered = self.cells.sort_values(["is_best", "total_ess"], ascending=False, kind="stable")
        return ordered.drop_duplicates(self.setup_keys).sort_index()

    @property
    def fastest(self) -> pd.DataFrame:
        """Each setup's cell whose coupled pairs converge soonest, with the soonest of all first."""
        name = self.pair_measure
        ordered = self.cells.sort_values(name, ascending=name == "mixing_time", kind="stable")
        return ordered.drop_duplicates(self.setup_keys)

    @property
    def pair_measure(self) -> str:
        if not self.is_coupled:
            raise InputError("this needs an experiment with `coupling`")
        return "contraction_rate" if "contraction_rate" in self.cells else "mixing_time"

    @property
    def cost(self) -> str:
        """What efficiency is shown per: calls, unless a sampler makes none."""
        timed = self.cells[self.cells["mean_ess_per_second"].notna()]
        return "second" if timed["mean_ess_per_call"].isna().any() else "call"

    @property
    def error_measure(self) -> str:
        """Such as "largest squared error of a running mean or variance"."""
        of, over = (self.summary.attrs.get(f"error_{key}", "") for key in ("of", "over"))
        moment = {"means": "mean", "squares": "variance"}.get(of, "mean or variance")
        return f"{'average' if over == 'mean' else 'largest'} squared error of a running {moment}"

    @property
    def is_coupled(self) -> bool:
        return "time" in self.summary.dims

    @property
    def has_hits(self) -> bool:
        return bool(self.cells["sustained_hit"].notna().any())

    @property
    def has_choice_of_h(self) -> bool:
        return len(self.cells) > len(self.leading)

    def finished_seeds(self, cells: pd.DataFrame) -> pd.Series:
        return self.summary.sizes["seed"] - cells["failed_seeds"] - cells["pending_seeds"]

    def by_criterion(self) -> pd.DataFrame:
        """The leading cells, with a row for each criterion."""
        parts = []
        for at, label in enumerate(self.values("criterion")):
            own = {name: self.summary.variables[name].isel(criterion=at) for name in BY_CRITERION}
            columns = own | _hits(own["sustained_hit"])
            columns["violation_rate"] = own["violation_rate"].mean("seed")
            table = self._frame(columns).loc[self.leading.index, list(columns)]
            part = self.leading.assign(criterion=label, **table)
            parts.append(part.assign(**{"hit is bound": _hit_is_bound(part)}))
        return pd.concat(parts).sort_index(kind="stable")

    def runs(self, cell: Row, name: str) -> np.ndarray:
        """A variable's values in one cell, with the seed first if it has one."""
        variable = self.summary.variables[name]
        at: dict[str, int] = {}
        for dim in *self.setup_keys, *["h"] * ("h" in variable.dims):
            own = labels_along(self.summary, dim).isel(at, missing_dims="ignore").values.tolist()
            at[dim] = 0 if dim == "h" and math.isnan(cell["h"]) else own.index(cell[dim])
        variable = variable.isel(at, missing_dims="ignore")
        return variable.transpose("seed", ..., missing_dims="ignore").values

    def describe(self, row: Row, *keys: str) -> str:
        return ", ".join(f"{key} = {written(row[key])}" for key in keys if pd.notna(row[key]))

    def has(self, name: str) -> bool:
        """Whether the summary has any value of a variable."""
        return name in self.summary and bool(self.summary[name].notnull().any())

    def _frame(self, columns: dict[Any, xr.Variable]) -> pd.DataFrame:
        """A row for each cell of the sweep, which may be few of the combinations of the axes."""
        variables = self.summary.variables
        in_grid = (variables["status"] != "absent").any("seed").transpose(*self.cell_keys).values
        places = dict(zip(self.cell_keys, np.nonzero(in_grid), strict=True))
        table = {key: variables[key].values[at] for key, at in places.items()}
        columns = columns | {dim: labels_along(self.summary, dim) for dim in self.packed_dims}
        for name, column in columns.items():
            table[name] = column.values[tuple(places[str(dim)] for dim in column.dims)]
        problems = [places[key] for key in self.problem_keys]
        table["problem order"] = np.ravel_multi_index(problems, in_grid.shape[1:-1])
        return pd.DataFrame(table)

    def _tabulate(self) -> pd.DataFrame:
        summary, keys = self.summary, set(self.cell_keys)
        columns = {name: summary.variables[name] for name in summary.data_vars}
        columns = {name: column for name, column in columns.items() if {*column.dims} <= keys}
        cells = self._frame(columns | _over_seeds(summary))
        cells.loc[cells["runs_once"] == 1, "h"] = math.nan
        cells["hit is bound"] = _hit_is_bound(cells)
        cells = cells.sort_values("is_best", ascending=False, kind="stable")
        return cells.drop_duplicates(self.cell_keys).sort_index()


def _over_seeds(summary: xr.Dataset) -> dict[Any, xr.Variable]:
    runs = summary.variables  # bare variables need no aligning, which is most of xarray's time
    paired = [name for name in PER_PAIR if name in runs]
    calls = runs["density_calls"] + runs["gradient_calls"]
    return {
        "acceptance": runs["acceptance"].mean("seed"),
        "usual draws": _quantile(runs["draws_made"], 0.5),
        "usual calls": _quantile(calls, 0.5),
        "nan_count": runs["nan_count"].sum("seed"),
        "divergences": runs["divergences"].sum("seed"),
        "is uncompiled": (runs["compiled"] == 0).any("seed"),
        **{name: _quantile(runs[name], 0.5) for name in ("step", "walkers", *paired)},
        **_hits(slowest_hit(runs)),
    }


def _hits(times: xr.Variable) -> dict[Any, xr.Variable]:
    levels = {"hit low": 0.25, "sustained_hit": 0.5, "hit high": 0.75}
    censored = (times == math.inf).where(times.notnull()).mean("seed")
    quartiles = {name: _quantile(times, at) for name, at in levels.items()}
    return quartiles | {"censored share": censored}


def _hit_is_bound(cells: pd.DataFrame) -> pd.Series:
    """Another library's sampler hides its burn-in, so a hit at its end is an upper bound."""
    at_first_sight = (cells["sustained_hit"] == cells["burn_in"]) & (cells["burn_in"] > 0)
    return cells["is uncompiled"] & at_first_sight


def _quantile(values: xr.Variable, level: float) -> xr.Variable:
    """As NumPy's `nanquantile` by `inverted_cdf`, without its Python loop over the cells."""

    def pick(array: np.ndarray, axis: int) -> np.ndarray:
        place = np.ceil(level * (~np.isnan(array)).sum(axis, keepdims=True)).astype(int) - 1
        return np.take_along_axis(np.sort(array, axis), place, axis).squeeze(axis)

    return values.reduce(pick, "seed")


def unit_of(row: Row) -> Unit:
    return UNITS[row["cost unit"]]


def open_run(results: Results, run_id: str) -> StoredRun:
    try:
        return StoredRun(path := results.run_path(run_id))
    except FileNotFoundError:
        raise StoreError(f"{path} is not stored; check `results`, or run the experiment") from None


def records(table: pd.DataFrame) -> list[Row]:
    names = list(table.columns)
    return [dict(zip(names, row, strict=True)) for row in table.to_numpy(object).tolist()]
