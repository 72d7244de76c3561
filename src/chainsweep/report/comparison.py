"""Each method's result on each problem, by ESS and by error."""

import json
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from chainsweep.report.formatting import number, written
from chainsweep.report.view import Row, View, records, unit_of
from chainsweep.store import vocabulary as words
from chainsweep.summary.bare import METHOD
from chainsweep.summary.methods import FEW_PROBLEMS


class Yardstick(NamedTuple):
    """What methods are compared by."""

    key: str  # as `plots.comparison` takes it
    title: str  # with a place for the unit of cost
    infix: str  # of the summary's variables
    result: str  # the variable that holds it

    def name(self, part: str, prefix: str = "method") -> str:
        return f"{prefix}_{self.infix}{part}"


QUANTILES = {"least": 0, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "most": 1}
BY_ESS = Yardstick("ess", "effective draws per {}", "", "method_ess_per_call")
BY_ERROR = Yardstick("error", "{}s to a low error", "error_", "method_calls_to_low_error")


class MethodComparison:
    """A summary's methods, with a row for each on each problem."""

    def __init__(self, view: View) -> None:
        self.view, self.summary = view, view.summary
        self.exists = METHOD in self.summary.dims and self._is_whole()
        self.has_knobs = self.exists and self.summary.sizes[METHOD] < self.summary.sizes["sampler"]

    def _is_whole(self) -> bool:
        """A summary that was cut down with `sel` may lack the samplers that were compared."""
        chosen = {*self.summary["method_sampler"].values.flat}
        chosen |= {*self.summary["method_error_sampler"].values.flat}
        return self.summary["overall_rank"].ndim == 1 and chosen <= {"", *self.view.samplers}

    @cached_property
    def leads(self) -> bool:
        """Whether the answer is this comparison, in place of each sampler's best h."""
        summary = self.summary
        if not self.exists or self.view.is_coupled:
            return False
        has_budget = self.view.has("budget") and summary.sizes[METHOD] > 1
        has_baseline = summary.attrs["baseline"]
        return bool(self.view.has_target_list or self.has_knobs or has_baseline or has_budget)

    @cached_property
    def has_many_problems(self) -> bool:
        """Whether they are too many to take in one by one."""
        return self.leads and self.rows["problem title"].nunique() > FEW_PROBLEMS

    @property
    def spread_leads(self) -> bool:
        """Whether the answer is the spread of the methods' ratios over the problems."""
        return self.has_many_problems and self.summary.sizes[METHOD] > 1

    @property
    def measures(self) -> list[Yardstick]:
        """Those that apply. The first one ranks the methods."""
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
        rows = self.view.flattened(variables, keys)
        rows = rows[rows["is posed"] & (rows["dimension"] != words.UNKNOWN_DIMENSION)]
        biased = set(summary["method"].values[(summary["biased"] == 1).any(keys[1:]).values])
        names = (" ".join(name.split()) + " (biased)" * (name in biased) for name in rows[METHOD])
        added = {"method label": list(names), "problem title": list(map(self.title, records(rows)))}
        is_censored = rows["method_error_outcome"] == "censored"  # ranked by their last error
        rows["cost unit"] = self.view.unit.name
        return rows.assign(**added, **{"last error": rows["method_last_error"].where(is_censored)})

    @cached_property
    def baseline(self) -> str:
        return " ".join(self.rows[self.rows["is_baseline"]][METHOD].iloc[0].split())

    def named(self, by: Yardstick) -> str:
        return by.title.format(self.view.unit.name)

    def title(self, row: Row) -> str:
        """A problem's name."""
        swept = (self.view.describe(row, key) for key in self.view.swept_within)
        return ", ".join(filter(None, [row.get("target"), *swept, f"d={row['dimension']}"]))

    def with_ratios(self, by: Yardstick) -> pd.DataFrame:
        """The rows, with how many times better each method is than the baseline.

        The column `the ratio` is only a bound where `at least` or `at most` is true: one of the two
        ESSs is a lower bound, or one of the two costs is censored. If both are, it is NaN. A
        rival's ratio `is measured` if it is neither, and its truth is not too rough.
        """
        rows, titles = self.rows, self.rows["problem title"]
        baseline = rows[rows["is_baseline"]].set_index("problem title").reindex(titles)
        baseline.index = rows.index
        if by == BY_ESS:
            is_rival = ~rows["is_baseline"]
            up, down = (each["method_is_lower_bound"] & is_rival for each in (rows, baseline))
            ratio = rows["method_ratio"].mask(up & down)
        else:
            own, base = rows["method_calls_to_low_error"], baseline["method_calls_to_low_error"]
            up, down = (base == math.inf) & (own < math.inf), (own == math.inf) & (base < math.inf)
            ratio = rows["method_error_ratio"].mask(up, baseline["method_run_calls"] / own)
            ratio = ratio.mask(down, base / rows["method_run_calls"])
        is_doubtful = up | down | rows["is_baseline"] | (rows["truth_too_rough"] & (by == BY_ERROR))
        marks = {"at least": up, "at most": down, "is measured": ratio.notna() & ~is_doubtful}
        return rows.assign(**{"the ratio": ratio}, **marks)

    def ordered(self, by: Yardstick) -> pd.DataFrame:
        return self.with_ratios(by).sort_values(by.name("rank", "overall"), kind="stable")

    def spreads(self, by: Yardstick) -> pd.DataFrame:
        """A row for each method, best first: the `QUANTILES` of its measured ratios, and counts."""
        rows, found = self.ordered(by), []
        is_rough = rows["truth_too_rough"] & (by == BY_ERROR)
        solved = rows["problem title"][(rows[by.name("outcome")] == "ok") & ~is_rough]
        by_baseline = {*solved[rows["is_baseline"]]}
        for method, own in rows.groupby(METHOD, sort=False):
            ratios, titles = own["the ratio"][own["is measured"]], {*solved[rows[METHOD] == method]}
            quantiles = np.exp(np.log(ratios).quantile([*QUANTILES.values()]))
            found.append(
                {"method": own["method label"].iloc[0], "results": len(titles)}
                | {"ratios": len(ratios), "better": (ratios > 1).sum()}
                | dict(zip(QUANTILES, quantiles, strict=True))
                | {"only_it": len(titles - by_baseline), "only_baseline": len(by_baseline - titles)}
            )
        return pd.DataFrame(found)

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


def spent(row: Row, name: str) -> str:
    """A method's number of calls, in the unit that is shown."""
    return number(row[f"method_{name}"] / unit_of(row).size)


def cost(row: Row) -> str:
    """A method's cost to a low error, or that at which it was censored."""
    is_reached = row["method_calls_to_low_error"] < math.inf
    return spent(row, "calls_to_low_error") if is_reached else f"> {spent(row, 'run_calls')}"
