"""A study's tables. Each CSV has a column for every estimate and for its Monte Carlo error."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from chainsweep.report.formatting import estimate, number, written
from chainsweep.report.study.view import HEADLINE, CellView, StudyView
from chainsweep.report.typesetting.table import Table
from chainsweep.summary.study.cells import LEVELS

TITLES = {"bias": "bias", "rmse": "RMSE", "coverage": "95% coverage", "power": "power"}
ERRORS = "± is the Monte Carlo standard error."

Row = dict[str, Any]  # a value may be a pair of an estimate and its error


class Slope(NamedTuple):
    place: str
    quantity: str  # "" for the efficiency
    value: float
    error: float


def headline(values: np.ndarray) -> np.ndarray:
    """By coordinate, at the level 0.95 if it has levels."""
    return values[:, HEADLINE] if values.ndim > 1 else values


def _table(name: str, caption: str, rows: Iterable[tuple[Row, Row]]) -> Table:
    """Each row has its keys, and then its entries. A key is printed only where it changes."""
    data, display, keys, last = [], [], 1, list[Any]()
    for place, entries in rows:
        keys, numbers, texts = max(len(place), 1), dict(place), {}
        for at, (key, value) in enumerate(place.items()):
            is_same = [*place.values()][: at + 1] == last[: at + 1] and at + 1 < len(place)
            texts[key] = "" if is_same or value is None else written(value)
        for title, value in entries.items():
            is_pair = isinstance(value, tuple)
            numbers |= {title: value[0], f"{title} se": value[1]} if is_pair else {title: value}
            texts[title] = estimate(*value) if is_pair else value
        data.append(numbers)
        display.append(texts)
        last = [*place.values()]
    return Table(name, caption, pd.DataFrame(data), pd.DataFrame(display), keys)


def _keys(keys: list[str], cell: CellView, **more: str) -> Row:
    return {key: cell.place.get(key) for key in keys} | more


def _by_quantity(view: StudyView, names: Sequence[str]) -> Iterator[tuple[Row, CellView, int]]:
    """The quantity comes first, so that a column reads along the design."""
    keys, columns = view.varied, [cell.columns for cell in view.cells]
    for name in names:
        for cell, own in zip(view.cells, columns, strict=True):
            if name in own:
                yield {"quantity": name} | _keys(keys, cell), cell, own[name]


def _measures(cell: CellView, at: int, end: str = "") -> Row:
    return {
        title: (headline(cell[name + end])[at], headline(cell[f"{name}{end}_se"])[at])
        for name, title in TITLES.items()
    }


def performance(view: StudyView, names: Sequence[str]) -> Table:
    caption = (
        "Bias and RMSE are of the posterior mean. Power is the share of central 95% intervals that"
        f" exclude 0. {ERRORS}"
    )
    rows = ((keys, _measures(cell, at)) for keys, cell, at in _by_quantity(view, names))
    return _table("performance", caption, rows)


def by_level(view: StudyView, name: str) -> Table:
    what = "hold the true value" if name == "coverage" else "exclude 0"
    rows = (
        (
            keys,
            {
                f"{level:.0%}": (cell[name][at, k], cell[f"{name}_se"][at, k])
                for k, level in enumerate(LEVELS)
            },
        )
        for keys, cell, at in _by_quantity(view, view.quantities())
    )
    return _table(name, f"The share of central intervals of each level that {what}. {ERRORS}", rows)


def fits(view: StudyView) -> Table:
    def entries(cell: CellView) -> Row:
        done, verdict = cell.done, {1: "yes", 0: "no"}.get(float(cell["calibrated"]), "not judged")  # type: ignore[call-overload]
        return {
            "fits": len(done),
            "failed": int(cell["failed_replicates"]),
            "untrusted": int(cell["untrusted_replicates"] - cell["failed_replicates"]),
            "median ESS": np.median(cell["ess"][done]) if done.any() else math.nan,
            "most draws": cell["draws_made"][done].max(initial=0),
            "calibrated": verdict,
            "p": float(cell["calibration_p"]),
            "what is off": cell["calibration_reason"] * (verdict == "no"),
        }

    keys = view.varied or ["sampler"]
    caption = (
        "Each cell's fits, and their calibration. The p-values are adjusted for the whole study."
    )
    return _table("calibration", caption, ((_keys(keys, at), entries(at)) for at in view.cells))


def without_untrusted(view: StudyView) -> Iterator[Table]:
    cells = [cell for cell in view.cells if (cell.done & ~cell["trusted"]).any()]
    rows = [
        (keys, {title: headline(cell[f"{name}_if_trusted"])[at] for name, title in TITLES.items()})
        for keys, cell, at in _by_quantity(view, view.quantities())
        if cell in cells
    ]
    if rows:
        caption = (
            "The measures from the trusted fits alone. Hard data sets are then left out, so these"
            " show how much the others matter, and are no better estimates."
        )
        yield _table("trusted_only", caption, rows)


def samplers(view: StudyView) -> Iterator[Table]:
    def efficiency(cell: CellView) -> Row:
        names = {"ESS/call": "mean_ess_per_call", "ESS/s": "mean_ess_per_second"}
        names |= {"ratio by call": "ess_per_call_ratio", "ratio by second": "ess_per_second_ratio"}
        return {title: (cell[name], cell[f"{name}_se"]) for title, name in names.items()}

    if "is_baseline" in view.summary:
        caption = f"Geometric means over the fits, and their ratios to the baseline. {ERRORS}"
        keys = view.varied
        yield _table(
            "efficiency", caption, ((_keys(keys, at), efficiency(at)) for at in view.cells)
        )
        rows = _by_quantity(view, view.quantities())
        yield _table(
            "differences",
            f"Each measure less the baseline's, on the same data sets. {ERRORS}",
            (
                (keys, _measures(cell, at, "_difference"))
                for keys, cell, at in rows
                if not cell["is_baseline"]
            ),
        )


def slopes(view: StudyView, key: str) -> Iterator[Slope]:
    if f"rmse_exponent_{key}" not in view.summary:
        return
    for group in view.groups(key):
        cell = min(group.cells, key=lambda cell: len(cell.columns))
        place, columns = view.describe(cell, key), cell.columns
        values, errors = cell[f"rmse_exponent_{key}"], cell[f"rmse_exponent_se_{key}"]
        for name in group.quantities():
            if name in columns and np.isfinite(values[columns[name]]):
                yield Slope(place, name, values[columns[name]], errors[columns[name]])
        yield Slope(place, "", cell[f"scaling_exponent_{key}"], cell[f"scaling_exponent_se_{key}"])


def exponents(view: StudyView) -> Iterator[Table]:
    rows = [
        (
            {
                "against": key,
                "at": row.place,
                "of": f"RMSE of {row.quantity}" if row.quantity else "ESS/call",
            },
            {"exponent": (row.value, row.error)},
        )
        for key in view.numeric_keys
        for row in slopes(view, key)
    ]
    if not any(keys["at"] for keys, _ in rows):
        rows = [({k: at for k, at in keys.items() if k != "at"}, own) for keys, own in rows]
    if rows:
        yield _table("exponents", f"Log-log slopes, by least squares. {ERRORS}", rows)


def troubles(view: StudyView, most: int = 5) -> Iterator[Table]:
    """A few fits of each cell and kind. `runs.csv` has them all."""
    keys, rows = view.varied, []
    for cell in view.cells:
        seen: dict[str, int] = {}
        for at in np.flatnonzero(cell["trust_reason"] != ""):
            reason, status = cell["trust_reason"][at], cell["status"][at]
            kind = reason.partition(":")[0] if status == "ok" else status
            seen[kind] = seen.get(kind, 0) + 1
            if seen[kind] <= most:
                place = _keys(keys, cell, replicate=str(view.summary["replicate"].values[at]))
                rows.append(
                    (place, {"fit": "failed" if status == "failed" else "untrusted", "why": reason})
                )
    if rows:
        caption = f"The first {number(most)} fits with each kind of trouble. `runs.csv` has all."
        yield _table("troubles", caption, rows)
