"""Methods by problems, by ESS and by error: the tables that a paper would print."""

import math
from collections.abc import Iterator

import pandas as pd

from chainsweep.diagnostics.error import LOW_ERROR
from chainsweep.report.comparison import (
    BY_ERROR,
    BY_ESS,
    QUANTILES,
    MethodComparison,
    Yardstick,
    cost,
    spent,
)
from chainsweep.report.formatting import MISSING, clipped, estimate, number, times
from chainsweep.report.typesetting.table import Table
from chainsweep.report.view import Row, View, records, unit_of
from chainsweep.store import vocabulary as words
from chainsweep.summary.bare import METHOD

PER_CALLS = 1000
ESS_IS = f"Effective draws per {PER_CALLS:,} {{unit}}"
ERROR_IS = f"The {{unit}} after burn-in until the median squared error stays under {LOW_ERROR}"
CAPTIONS = {
    BY_ESS: f"{ESS_IS}, of trusted cells of exact samplers; ± is one standard error.",
    BY_ERROR: f"{ERROR_IS}, with a 95% interval over seeds (their range, if under six) and the"
    " cost of burn-in (tuning); > marks runs that ended first.",
}
HEADLINE_CAPTIONS = {
    BY_ESS: f"{ESS_IS}, ± one standard error.",
    BY_ERROR: f"{ERROR_IS}, above a 95% interval (the seeds' range, if under six). > marks runs"
    " that ended first; their last error is on a line of its own.",
}
CSV_COLUMNS = {
    BY_ESS: (*words.METHOD_ESS, *words.OVERALL_ESS),
    BY_ERROR: (*words.METHOD_ERROR, *words.OVERALL_ERROR, "truth_too_rough"),
}


def over_many_problems(view: View) -> Iterator[Table]:
    if (comparison := MethodComparison(view)).spread_leads:
        yield spread(comparison)


def in_answer(view: View) -> Iterator[Table]:
    """The tables of an experiment that compares methods."""
    if (comparison := MethodComparison(view)).leads:
        if comparison.rows["problem title"].nunique() > 1:
            yield headline(comparison, comparison.measures[0])
        yield from (full(comparison, by) for by in comparison.measures)


def beside_answer(view: View) -> Iterator[Table]:
    """The table by error, for an experiment whose answer is each sampler's best h."""
    comparison = MethodComparison(view)
    if comparison.exists and not comparison.leads and BY_ERROR in comparison.measures:
        yield full(comparison, BY_ERROR)


def full(comparison: MethodComparison, by: Yardstick) -> Table:
    """A group of lines for each method, and a column for each problem.

    With many problems, each has a group of lines instead, with a line for each method.

    Unless the comparison leads, there is no rank. With no shared budget, runs end at different
    costs, so a rank by error would favour whichever ran longest.
    """
    name, results = ("comparison", _ess_lines) if by == BY_ESS else ("error", _error_lines)
    unit = comparison.view.unit
    ordered = comparison.ordered(by) if comparison.leads else comparison.with_ratios(by)
    step_sizes, lines = comparison.view.cells.groupby("method")["h"].nunique(), []
    by_problem: dict[str, list[Row]] = {title: [] for title in comparison.rows["problem title"]}
    for method, part in ordered.groupby(METHOD, sort=False):
        rows, columns, has_choice = records(part), {}, step_sizes.get(method, 0) > 1
        for row in rows:
            setting = comparison.setting(row, by).items()
            best = {f"best {key}": value for key, value in setting if key != "h" or has_choice}
            columns[row["problem title"]] = results(row, f"vs {comparison.baseline}") | best
        head = {"method": rows[0]["method label"]}
        for title, texts in columns.items():
            by_problem[title].append({"problem": "" if by_problem[title] else title} | head | texts)
        head |= {"rank": _rank(rows, by)} if comparison.leads else {}
        for quantity in dict.fromkeys(key for texts in columns.values() for key in texts):
            line = {title: texts.get(quantity, "") for title, texts in columns.items()}
            if any(line.values()):
                lines.append(head | {"": quantity} | line)
                head = dict.fromkeys(head, "")
    caption = " ".join(
        [CAPTIONS[by].format(unit=unit.plural), unit.meaning, *_notes(comparison, by)]
    )
    display, keys = pd.DataFrame(lines).fillna(""), 3 if comparison.leads else 2
    if comparison.has_many_problems:
        display = pd.DataFrame([line for group in by_problem.values() for line in group]).fillna("")
        display, keys = display.loc[:, (display != "").any()], 2
    return Table(name, caption, _csv(comparison, by), display, keys, is_grouped=True)


def headline(comparison: MethodComparison, by: Yardstick) -> Table:
    """A group of lines for each problem and a column for each method. Each winner is bold."""
    rows, problems = comparison.ordered(by), comparison.rows["problem title"].unique()
    names = {method: clipped(own.iloc[0]) for method, own in rows.groupby(METHOD)["method label"]}
    ranks = {names[at]: _rank(records(own), by) for at, own in rows.groupby(METHOD, sort=False)}
    lines, bold = [{"problem": "rank"} | ranks], set()
    for title in problems:
        entrants = records(rows[rows["problem title"] == title])
        if len(entrants) > 1:
            bold |= {(len(lines), names[at[METHOD]]) for at in entrants if _has_won(at, by)}
        columns = {names[row[METHOD]]: _brief(row, by) for row in entrants}
        for at, line in enumerate(zip(*columns.values(), strict=True)):
            if any(line):
                entries = dict(zip(columns, line, strict=True))
                lines.append({"problem": "" if at else clipped(title)} | entries)
    caption = HEADLINE_CAPTIONS[by].format(unit=comparison.view.unit.plural)
    if comparison.summary.sizes[METHOD] > 1:
        caption += f" × is how many times better than {clipped(comparison.baseline)}."
    if len(problems) > 1:
        caption += " The rank is by mean place, in brackets."
    display = pd.DataFrame(lines).fillna("")
    return Table(
        "headline", caption, _csv(comparison, by), display, is_grouped=True, bold=frozenset(bold)
    )


def _has_won(row: Row, by: Yardstick) -> bool:
    return bool(row[by.name("rank")] == 1 and row[by.name("outcome")] == "ok")


def spread(comparison: MethodComparison) -> Table:
    """For each measure, a line for each method, however many the problems are."""
    parts = [
        comparison.spreads(by).assign(measure=comparison.named(by)) for by in comparison.measures
    ]
    lines = [
        {"by": "" if at else row["measure"], "method": clipped(row["method"])}
        | {"results": f"{row['results']:,}"}
        | (_spread_of(row) if row["ratios"] else {})
        for part in parts
        for at, row in enumerate(records(part))
    ]
    caption = (
        "The number of problems on which each method has a result, and how many times better it is"
        f" than {clipped(comparison.baseline)} where both have one."
    )
    display = pd.DataFrame(lines).fillna("")
    return Table("spread", caption, pd.concat(parts), display, keys=2, is_grouped=True)


def _spread_of(row: Row) -> Row:
    least, low, median, high, most = (times(row[name]) for name in QUANTILES)
    ranges = {"quartiles": f"{low}–{high}", "range": f"{least}–{most}"}
    return {"median": median, **ranges, "better on": f"{row['better']:,}/{row['ratios']:,}"}


def _csv(comparison: MethodComparison, by: Yardstick) -> pd.DataFrame:
    keys = [METHOD, *comparison.view.problem_keys, "is_baseline"]
    return comparison.ordered(by)[[*keys, *CSV_COLUMNS[by]]]


def _notes(comparison: MethodComparison, by: Yardstick) -> Iterator[str]:
    rows, sizes = comparison.rows, comparison.summary.sizes
    if sizes[METHOD] > 1:
        yield f"“vs {comparison.baseline}” is how many times better a method is than the baseline,"
        yield "where both have a result."
    if sizes["seed"] > 1 and len(comparison.view.cells) > len(rows):
        yield "Each seed is measured at the setting that the other seeds find best."
    if not comparison.leads:
        return
    if rows["problem title"].nunique() > 1 and not comparison.has_many_problems:
        yield "The rank is by mean place, in brackets; no result counts as last place."
    if by == BY_ERROR and (rows["last error"] * rows["method_error_rank"]).count():
        yield "Methods marked > are placed after the others, by their last errors."


def _rank(rows: list[Row], by: Yardstick) -> str:
    """One method's overall rank, from its rows."""
    rank, mean = (rows[0][by.name(part, "overall")] for part in ("rank", "mean_place"))
    if math.isnan(rank):
        return MISSING
    return f"{rank:.0f} ({mean:.2f})" if len(rows) > 1 else f"{rank:.0f}"


def _ess(row: Row) -> str:
    if row["method_outcome"] != "ok":
        return str(row["method_outcome"])
    value, error = (
        PER_CALLS * unit_of(row).size * row[f"method_ess_per_call{end}"] for end in ("", "_se")
    )
    return estimate(value, error, row["method_is_lower_bound"])


def _ess_lines(row: Row, versus: str) -> dict[str, str]:
    ratio = ""
    if row["method_outcome"] == "ok" and not row["is_baseline"]:
        ratio = estimate(row["the ratio"], row["method_ratio_se"], row["at least"])
        ratio = "≤ " * (row["at most"] and ratio != MISSING) + ratio
    return {f"ESS/{PER_CALLS} {unit_of(row).plural}": _ess(row), versus: ratio}


def _error_lines(row: Row, versus: str) -> dict[str, str]:
    unit = unit_of(row).plural
    lines = dict.fromkeys([unit, "interval", "last error", "tuning", versus, "its interval"], "")
    if (outcome := row["method_error_outcome"]) not in ("ok", "censored"):
        return lines | {unit: outcome}
    lines[unit] = cost(row) + "?" * row["truth_too_rough"]
    lines["tuning"] = spent(row, "tuning_calls")
    if outcome == "censored":
        lines["last error"] = number(row["last error"], 2)
    if row["method_calls_to_low_error_low"] < math.inf:
        ends = (spent(row, f"calls_to_low_error_{end}") for end in ("low", "high"))
        lines["interval"] = "–".join(ends)
    if not (row["truth_too_rough"] or row["is_baseline"]):
        lines[versus] = "> " * row["at least"] + "< " * row["at most"] + times(row["the ratio"])
        if not math.isnan(low := row["method_error_ratio_low"]):
            lines["its interval"] = f"{times(low)}–{times(row['method_error_ratio_high'])}"
    return lines


def _brief(row: Row, by: Yardstick) -> list[str]:
    """A method's lines in the headline. A ratio that is only a bound is left to the full table."""
    lines = _ess_lines(row, "ratio") if by == BY_ESS else _error_lines(row, "ratio")
    gain = f" (×{times(row['the ratio'])})" if row["is measured"] else ""
    interval, error = lines.get("interval", ""), lines.get("last error", "")
    return [next(iter(lines.values())) + gain, interval, error and f"error {error}"]
