"""Methods by problems, by ESS and by error: the tables that a paper would print."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import pandas as pd
import xarray as xr

from chainsweep.diagnostics.error import LOW_ERROR
from chainsweep.report.formatting import MISSING, clipped, estimate, number, times, written
from chainsweep.report.typesetting.table import Table
from chainsweep.report.view import Row, View, records
from chainsweep.store import vocabulary as words
from chainsweep.summary.overall import METHOD

PER_CALLS = 1000


class Yardstick(NamedTuple):
    """What methods are compared by, and where the summary keeps the results."""

    title: str
    infix: str  # of the summary's names
    saved: tuple[str, ...]  # in the CSV

    def name(self, part: str, prefix: str = "method") -> str:
        return f"{prefix}_{self.infix}{part}"


BY_ESS = Yardstick("effective draws per call", "", (*words.METHOD_ESS, *words.OVERALL_ESS))
BY_ERROR = Yardstick(
    "calls to a low error", "error_", (*words.METHOD_ERROR, *words.OVERALL_ERROR, "truth_too_rough")
)


class Comparison:
    """A summary's methods, with a row for each on each problem. Format 1 has none."""

    def __init__(self, view: View) -> None:
        self.view, self.summary = view, view.summary
        self.exists = METHOD in self.summary.dims and self._is_whole()

    def _is_whole(self) -> bool:
        """A summary that was cut down with `sel` may lack the samplers that were compared."""
        chosen = {*self.summary["method_sampler"].values.flat}
        chosen |= {*self.summary["method_error_sampler"].values.flat}
        return self.summary["overall_rank"].ndim == 1 and chosen <= {"", *self.view.samplers}

    @cached_property
    def leads(self) -> bool:
        """Whether the experiment asks for this, more than for each sampler's best h."""
        summary = self.summary
        if not self.exists or self.view.is_coupled:
            return False
        has_budget = summary["budget"].notnull().any() and summary.sizes[METHOD] > 1
        return bool(
            "target" in summary.dims
            or self.has_knobs
            or summary.attrs.get("baseline")
            or has_budget
        )

    @property
    def has_knobs(self) -> bool:
        return self.summary.sizes[METHOD] < self.summary.sizes["sampler"]

    @property
    def yardsticks(self) -> list[Yardstick]:
        """Those that apply, the leading one first."""
        if self.rows["method_calls_to_low_error"].isna().all():
            return [BY_ESS]
        return [BY_ERROR, BY_ESS] if self.rows["ranked_by_error"].any() else [BY_ESS, BY_ERROR]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """In the file's order. Added columns have a space, so that no swept key can clash."""
        summary, keys = self.summary, [METHOD, *self.view.problem_keys]
        present = (summary["status"] != "absent").any(["h", "seed"])
        columns = {name: summary[name] for name in words.METHODS if name != METHOD} | {
            "is posed": (present | (summary["absent_reason"] != "")).any("sampler"),
            "truth_too_rough": summary["truth_too_rough"].any("sampler"),
        }
        variables = {name: array.variable for name, array in columns.items()}
        table = xr.Dataset(variables, {key: summary[key].variable for key in keys})
        rows = table.to_dataframe(keys).reset_index()
        rows = rows[rows["is posed"]]
        biased = set(summary["method"].values[(summary["biased"] == 1).any(keys[1:]).values])
        names = (" ".join(name.split()) + " (biased)" * (name in biased) for name in rows[METHOD])
        listing = records(rows)
        added = {"method label": list(names), "problem title": list(map(self.title, listing))}
        return rows.assign(**added, **{"last error": list(map(self._last_error, listing))})

    def _last_error(self, row: Row) -> float:
        """What places a censored method; NaN for any other."""
        return row["method_last_error"] if row["method_error_outcome"] == "censored" else math.nan

    @cached_property
    def baseline(self) -> str:
        return " ".join(self.rows[self.rows["is_baseline"]][METHOD].iloc[0].split())

    def title(self, row: Row) -> str:
        """A problem's name."""
        swept = (self.view.describe(row, key) for key in self.view.swept if key != "target")
        target = [row["target"]] if "target" in self.view.swept else []
        return ", ".join([*target, *swept, f"d={row['dimension']}"])

    def ordered(self, by: Yardstick) -> pd.DataFrame:
        return self.rows.sort_values(by.name("rank", "overall"), kind="stable")

    def setting(self, row: Row, by: Yardstick) -> dict[str, str]:
        """The knobs and the h of a method's best cell."""
        if not (label := row[by.name("sampler")]):
            return {}
        sampler = self._samplers[label]
        knobs = {key: written(value) for key, value in json.loads(sampler["knobs"]).items()}
        if math.isnan(h := row[by.name("h")]):
            return knobs
        return knobs | {"h": f"auto {number(h, 2)}" if sampler["runs_once"] else written(h)}

    @cached_property
    def _samplers(self) -> dict[str, Row]:
        return {row["sampler"]: row for row in records(self.view.cells.drop_duplicates("sampler"))}

    def table(self, by: Yardstick) -> Table:
        """A group of lines for each method, and a column for each problem.

        Unless the comparison leads, there is no rank. With no shared budget, runs end at different
        costs, so a rank by error would favour whichever ran longest.
        """
        cell, name, caption = _FORMS[by]
        ordered, lines = self.ordered(by) if self.leads else self.rows, []
        baselines = {row["problem title"]: row for row in records(ordered) if row["is_baseline"]}
        step_sizes = self.view.cells.groupby("method")["h"].nunique()
        for rows in _by_method(ordered):
            cells, has_choice = {}, step_sizes.get(rows[0][METHOD], 0) > 1
            for row in rows:
                title, setting = row["problem title"], self.setting(row, by).items()
                best = {f"best {key}": value for key, value in setting if key != "h" or has_choice}
                cells[title] = cell(row, baselines[title], f"vs {self.baseline}") | best
            head = {"method": rows[0]["method label"]}
            head |= {"rank": _rank(rows[0], by, len(rows))} if self.leads else {}
            for quantity in dict.fromkeys(key for texts in cells.values() for key in texts):
                line = {title: texts.get(quantity, "") for title, texts in cells.items()}
                if any(line.values()):
                    lines.append(head | {"": quantity} | line)
                    head = dict.fromkeys(head, "")
        caption = " ".join([caption, *self._notes(by)])
        display, keys = pd.DataFrame(lines).fillna(""), 3 if self.leads else 2
        return Table(name, caption, self._data(by), display, keys, is_grouped=True)

    def _data(self, by: Yardstick) -> pd.DataFrame:
        return self.ordered(by)[[METHOD, *self.view.problem_keys, "is_baseline", *by.saved]]

    def digest(self, by: Yardstick) -> Table:
        """A line for each problem and a column for each method, with one result in each place."""
        brief, caption = _DIGESTS[by]
        ordered, baselines = self.ordered(by), self.rows[self.rows["is_baseline"]]
        if by == BY_ESS:  # a ratio that involves a bound is left to the full table
            vague = baselines[baselines["method_is_lower_bound"]]["problem title"]
            is_vague = ordered["method_is_lower_bound"] | ordered["problem title"].isin(vague)
            ordered = ordered.assign(method_ratio=ordered["method_ratio"].mask(is_vague))
        problems = self.rows["problem title"].unique()
        columns = {"problem": {"": "rank"} | {title: clipped(title) for title in problems}}
        for rows in _by_method(ordered):
            cells = {row["problem title"]: brief(row) for row in rows}
            cells[""] = _rank(rows[0], by, len(rows))
            columns[clipped(rows[0]["method label"])] = cells
        table = pd.DataFrame(columns, ["", *problems])
        if self.summary.sizes[METHOD] > 1:
            caption += f" × is how many times better than {clipped(self.baseline)}."
        if len(problems) > 1:
            caption += " The rank is by mean place, in brackets."
        return Table("headline", caption, self._data(by), table, is_grouped=True)

    def _notes(self, by: Yardstick) -> Iterator[str]:
        if self.summary.sizes[METHOD] > 1:
            yield f"“vs {self.baseline}” is how many times better a method is than the baseline,"
            yield "where both have a result."
        if self.summary.sizes["seed"] > 1 and len(self.view.cells) > len(self.rows):
            yield "Each seed is measured at the setting that the other seeds find best."
        if not self.leads:
            return
        if self.rows["problem title"].nunique() > 1:
            yield "The rank is by mean place, in brackets; no result counts as last place."
        if by == BY_ERROR and (self.rows["last error"] * self.rows["method_error_rank"]).count():
            yield "Methods marked > are placed after the others, by their last errors."


def _by_method(table: pd.DataFrame) -> Iterable[list[Row]]:
    groups = defaultdict(list)
    for row in records(table):
        groups[row[METHOD]].append(row)
    return groups.values()


def _rank(row: Row, by: Yardstick, problems: int) -> str:
    rank, mean = (row[by.name(part, "overall")] for part in ("rank", "mean_place"))
    if math.isnan(rank):
        return MISSING
    return f"{rank:.0f} ({mean:.2f})" if problems > 1 else f"{rank:.0f}"


def _ess_cell(row: Row, baseline: Row, versus: str) -> dict[str, str]:
    heading = f"ESS/{PER_CALLS} calls"
    if row["method_outcome"] != "ok":
        return {heading: row["method_outcome"], versus: ""}
    value, error = (PER_CALLS * row[f"method_ess_per_call{end}"] for end in ("", "_se"))
    bounds = row["method_is_lower_bound"], baseline["method_is_lower_bound"]
    ratio = estimate(row["method_ratio"], row["method_ratio_se"], bounds[0])
    if row["is_baseline"]:
        ratio = ""
    elif all(bounds) or ratio == MISSING:
        ratio = MISSING
    elif bounds[1]:
        ratio = f"≤ {ratio}"
    return {heading: estimate(value, error, bounds[0]), versus: ratio}


def _error_cell(row: Row, baseline: Row, versus: str) -> dict[str, str]:
    lines = dict.fromkeys(["calls", "interval", "last error", "tuning", versus, "its interval"], "")
    outcome, limit = row["method_error_outcome"], row["method_run_calls"]
    if outcome not in ("ok", "censored"):
        return lines | {"calls": outcome}
    calls, low, high = (row[f"method_calls_to_low_error{end}"] for end in ("", "_low", "_high"))
    lines |= {"calls": cost(row), "tuning": number(row["method_tuning_calls"])}
    if outcome == "censored":
        lines["last error"] = number(row["last error"], 2)
    if low < math.inf:
        lines["interval"] = f"{number(low)}–{number(high)}"
    if row["truth_too_rough"]:
        return lines | {"calls": f"{lines['calls']}?"}
    if row["is_baseline"]:
        return lines
    ratio, low, high = (row[f"method_error_ratio{end}"] for end in ("", "_low", "_high"))
    lines[versus] = times(ratio)
    if not math.isnan(low):
        lines["its interval"] = f"{times(low)}–{times(high)}"
    outcomes = outcome, baseline["method_error_outcome"]
    if outcomes == ("ok", "censored"):
        lines[versus] = f"> {times(baseline['method_run_calls'] / calls)}"
    elif outcomes == ("censored", "ok"):
        lines[versus] = f"< {times(baseline['method_calls_to_low_error'] / limit)}"
    return lines


def cost(row: Row) -> str:
    """A method's calls to a low error, or the cost at which they were censored."""
    calls = row["method_calls_to_low_error"]
    return number(calls) if calls < math.inf else f"> {number(row['method_run_calls'])}"


def _brief_ess(row: Row) -> str:
    if row["method_outcome"] != "ok":
        return str(row["method_outcome"])
    value, error = (PER_CALLS * row[f"method_ess_per_call{end}"] for end in ("", "_se"))
    return estimate(value, error, row["method_is_lower_bound"]) + _gain(row, row["method_ratio"])


def _brief_error(row: Row) -> str:
    outcome, doubt = row["method_error_outcome"], "?" * row["truth_too_rough"]
    if outcome == "censored":
        return f"error {number(row['last error'], 2)}{doubt}"
    return (
        cost(row) + (doubt or _gain(row, row["method_error_ratio"])) if outcome == "ok" else outcome
    )


def _gain(row: Row, ratio: float) -> str:
    return "" if row["is_baseline"] or math.isnan(ratio) else f" (×{times(ratio)})"


_DIGESTS: dict[Yardstick, tuple[Callable[[Row], str], str]] = {
    BY_ESS: (_brief_ess, f"Effective draws per {PER_CALLS:,} calls, ± one standard error."),
    BY_ERROR: (
        _brief_error,
        f"Calls after burn-in until the median squared error stays under {LOW_ERROR} or, if the"
        " runs ended first, that error at their end.",
    ),
}
_FORMS: dict[Yardstick, tuple[Callable[[Row, Row, str], dict[str, str]], str, str]] = {
    BY_ESS: (
        _ess_cell,
        "comparison",
        f"Effective draws per {PER_CALLS:,} calls, of trusted cells of exact samplers; ± is one"
        " standard error. A gradient costs two calls.",
    ),
    BY_ERROR: (
        _error_cell,
        "error",
        f"Calls after burn-in until the median squared error stays under {LOW_ERROR}, with a 95%"
        " interval over seeds (their range, if under six) and the calls of burn-in (tuning);"
        " > marks runs that ended first. A gradient costs two calls.",
    ),
}


def absent(view: View) -> pd.DataFrame:
    """The samplers that cannot run on a problem, with `absent_reason`."""
    if "absent_reason" not in view.summary:
        return pd.DataFrame(columns=[*view.setup_keys, "absent_reason"])
    reasons = view.summary["absent_reason"].reset_coords(drop=True)
    rows = reasons.to_dataframe(dim_order=view.setup_keys).reset_index()
    return rows[rows["absent_reason"] != ""]
