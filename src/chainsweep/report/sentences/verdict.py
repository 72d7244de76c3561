"""The comparison of methods, in sentences."""

import math
from collections.abc import Iterator
from itertools import pairwise

import pandas as pd

from chainsweep.diagnostics.error import LOW_ERROR
from chainsweep.prose import counted
from chainsweep.report.comparison import BY_ERROR, BY_ESS, MethodComparison, Yardstick, cost
from chainsweep.report.formatting import clipped, estimate, listed, number, times
from chainsweep.report.view import Row, records
from chainsweep.summary.bare import METHOD

MOST_NAMED = 8  # methods or problems in one sentence; the tables have all
EXAMPLES = 3  # of problems that are too many to name


def _name(row: Row) -> str:
    return clipped(row["method label"])


def verdict(comparison: MethodComparison, by: Yardstick) -> Iterator[str]:
    rows = comparison.ordered(by)
    placed = rows.dropna(subset=by.name("rank")).sort_values(by.name("rank"), kind="stable")
    if placed.empty:
        if by == BY_ESS:
            yield "No exact sampler that makes calls has a trusted cell, so none is ranked by ESS."
        elif not rows["truth_too_rough"].all():
            yield "No method reached a low error on a problem that can be judged, so none is ranked"
            yield "by it: make the runs longer."
        return
    if rows["problem title"].nunique() == 1:
        yield from _one_problem(comparison, by, records(placed))
        if others := records(rows[rows[by.name("rank")].isna()]):
            names = (f"{clipped(row[METHOD])} ({row[by.name('outcome')]})" for row in others)
            yield f"There is no such result for {listed(names, MOST_NAMED)}."
    else:
        yield from _overall(comparison, by, rows, placed)
    if by == comparison.measures[0] and comparison.has_knobs:
        seeds = "on other seeds" if comparison.summary.sizes["seed"] > 1 else "on the only seed"
        yield f"Each method is at its best setting, its knobs and h chosen together {seeds}."


def spreads(comparison: MethodComparison, by: Yardstick) -> Iterator[str]:
    """Each method's ratios to the baseline, over many problems."""
    if not comparison.spread_leads:
        return
    baseline, opening = clipped(comparison.baseline), f"By {comparison.named(by)}, "
    for row in records(comparison.spreads(by).head(MOST_NAMED)):
        name = clipped(row["method"])
        if row["ratios"]:
            yield f"{opening}{name} is {times(row['median'])} times as good as {baseline} in the"
            yield f"median of {counted(row['ratios'], 'problem')}, and better on {row['better']:,}."
            opening = ""
        alone = {baseline: row["only_baseline"], name: row["only_it"]}
        if counts := [f"{n:,} where only {who} has a result" for who, n in alone.items() if n]:
            yield f"The ratios of {name} leave out {listed(counts)}."


def _one_problem(comparison: MethodComparison, by: Yardstick, placed: list[Row]) -> Iterator[str]:
    (first, *others), unit = placed, comparison.view.unit
    setting = ", ".join(f"{key} = {value}" for key, value in comparison.setting(first, by).items())
    if by == BY_ESS:
        value, error = (unit.size * first[by.result + end] for end in ("", "_se"))
        rate = estimate(value, error, first["method_is_lower_bound"])
        result = f"{rate} {comparison.named(by)}"
    elif _is_censored(first):
        result = f"a squared error of {number(first['last error'], 2)} at the end"
        yield "No method reached a low error: make the runs longer."
    else:
        result = f"a low error after {cost(first)} {unit.plural}"
    verb = "leads, with" if others else "gives"
    at = f", at {setting}" if setting else ""
    yield f"At {first['problem title']}, {_name(first)} {verb} {result}{at}."
    if by == BY_ERROR and (late := [row for row in others if _is_censored(row)]):
        errors = (f"{number(row['last error'], 2)} for {_name(row)}" for row in late)
        yield f"The error was still {listed(errors, MOST_NAMED)} when the runs ended."
        others = [row for row in others if not _is_censored(row)]
    if others and not _is_clear(first, others[0], by):
        yield f"Its lead over {_name(others[0])} is within the noise, so the order is not settled."
    elif others:
        low, high = sorted(row[by.result] for row in (first, others[0]))
        bound = "at least " * (by == BY_ESS and first["method_is_lower_bound"])
        yield f"That is {bound}{times(high / low)} times as good as the next, {_name(others[0])}."


def _is_censored(row: Row) -> bool:
    return bool(row["method_error_outcome"] == "censored")


def _is_clear(first: Row, second: Row, by: Yardstick) -> bool:
    """Whether a lead is beyond two standard errors, or 95% intervals. With one seed it is not."""
    name = by.result
    if by == BY_ESS:
        noise = 2 * math.hypot(first[f"{name}_se"], second[f"{name}_se"])
        return bool(first[name] - second[name] > noise and not second["method_is_lower_bound"])
    if _is_censored(second):
        return bool(first[f"{name}_high"] < second[f"{name}_low"])
    sides = first[f"{name}_high"] / first[name], second[name] / second[f"{name}_low"]
    return math.log(second[name] / first[name]) > math.hypot(*map(math.log, sides))


def _overall(
    comparison: MethodComparison, by: Yardstick, rows: pd.DataFrame, placed: pd.DataFrame
) -> Iterator[str]:
    rank, mean, failures = (by.name(part, "overall") for part in ("rank", "mean_place", "failures"))
    methods = records(rows.drop_duplicates(METHOD).dropna(subset=rank))
    solved = placed[placed[by.name("outcome")] == "ok"]
    count = methods[0][failures] + (solved[METHOD] == methods[0][METHOD]).sum()
    problems = counted(count, "problem")
    if len(methods) == 1:
        share = f"{len(solved):,} of {problems}"
        yield f"By {comparison.named(by)} only {_name(methods[0])} is ranked,"
        yield f"with a result on {share}."
        return
    leaders = [_name(row) for row in methods if row[rank] == 1]
    verb = "ranks first" if len(leaders) == 1 else "tie for first"
    means = listed((f"{row[mean]:.2f} for {_name(row)}" for row in methods), MOST_NAMED)
    yield f"By {comparison.named(by)}, {listed(leaders, MOST_NAMED)} {verb} over {problems}."
    yield f"The mean places are {means}."
    if any(a[mean] == b[mean] and a[rank] != b[rank] for a, b in pairwise(methods)):
        result = "a low error" if by == BY_ERROR else "a result"
        yield f"A tie goes to the method with {result} on more problems."
    contested = placed["problem title"].nunique()
    if late := placed.drop(solved.index)["method label"].value_counts(sort=False).to_dict():
        counts = listed(
            (f"{clipped(name)} on {count:,}" for name, count in late.items()), MOST_NAMED
        )
        yield f"A method whose error is still high at the end is placed by that error: {counts}."
    entered = placed[METHOD].value_counts()
    misses = {_name(row): contested - entered.get(row[METHOD], 0) for row in methods}
    if lacking := [f"{name} on {count:,}" for name, count in misses.items() if count]:
        yield f"A method takes last place where it has no result: {listed(lacking, MOST_NAMED)}."
    judged = rows[~rows["truth_too_rough"]] if by == BY_ERROR else rows
    unknown = rows[rows[by.name("outcome")] == "no truth"]
    titles = pd.concat([solved, unknown])["problem title"]
    if len(unsolved := judged[~judged["problem title"].isin(titles)]):
        result = "has a result" if by == BY_ESS else "reaches a low error"
        yield f"No method {result} on {_titles(unsolved)}."
    contests = (records(part) for _, part in placed.groupby("problem title", sort=False))
    pairs = (each[:2] for each in contests if len(each) > 1 and each[0][by.name("outcome")] == "ok")
    if close := sum(not _is_clear(first, second, by) for first, second in pairs):
        yield f"On {counted(close, 'problem')} the lead is within the noise."


def gaps(comparison: MethodComparison) -> Iterator[str]:
    """What could not be compared."""
    rows = comparison.rows
    unplaced = rows[comparison.measures[0].name("rank")].isna()
    is_contested = rows["problem title"].isin(rows[~unplaced]["problem title"])
    if len(lacking := rows[rows["is_baseline"] & unplaced & is_contested]):
        yield f"The baseline, {comparison.baseline}, has no result on {_titles(lacking)}."
    unknown = rows[rows["method_error_outcome"] == "no truth"]
    if len(unknown) and BY_ERROR in comparison.measures:
        yield f"No truth is known for {_titles(unknown)}, so there is no rank by error there:"
        yield "give a `reference`."


def rough_references(comparison: MethodComparison) -> Iterator[str]:
    if comparison.exists and len(rough := comparison.rows[comparison.rows["truth_too_rough"]]):
        yield f"The reference for {_titles(rough)} is too rough to judge a squared error of"
        yield f"{LOW_ERROR} by, so no method is ranked by error there, and those costs are marked"
        yield "with “?”. Remedy: make the reference from more draws."


def _titles(rows: pd.DataFrame) -> str:
    titles = [f"“{clipped(title)}”" for title in rows["problem title"].unique()]
    return listed(titles, MOST_NAMED if len(titles) <= MOST_NAMED else EXAMPLES)
