"""The answer in plain sentences, and for the terminal with a table under them."""

import math
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
import pandas as pd
import xarray as xr
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from chainsweep.prose import counted
from chainsweep.report import ranking
from chainsweep.report.comparison import BY_ERROR, Comparison
from chainsweep.report.formatting import clipped, estimate, listed, number, slope, times, written
from chainsweep.report.ranking import label
from chainsweep.report.sentences import doubts
from chainsweep.report.sentences.verdict import rough_references, verdict
from chainsweep.report.view import Row, View, records

WIDTH, MOST_ROWS, MOST_PROBLEMS, MOST_METHODS = 100, 24, 12, 8
LONGEST_CELL, NARROWEST_KEY = 34, 14  # in the terminal; longer text goes on to further lines


def plain_answer(summary: xr.Dataset) -> str:
    return terminal_text(View(summary))


def terminal_text(view: View) -> str:
    """A screen or two. A comparison of methods leaves its details to the page."""
    comparison = Comparison(view)
    paragraphs = [line for each in sentences(view, brief=True) for line in wrapped(each)]
    table, notes = _method_lines(comparison) if comparison.leads else _sampler_lines(view)
    return "\n".join([*paragraphs, "", *table, *wrapped(" ".join(notes))]) + "\n"


def wrapped(text: str, width: int = WIDTH) -> list[str]:
    """By the terminal's columns, of which some characters take two."""
    if cell_len(text) <= width:
        return [text] if text else []
    return [line.plain.rstrip() for line in Text(text).wrap(Console(), width)]


def _method_lines(comparison: Comparison) -> tuple[list[str], list[str]]:
    """The leading table if it is small, or else one line for each problem; and notes on it."""
    by = comparison.yardsticks[0]
    table = comparison.table(by)
    if len(lines := _panels(table.printed(), table.keys)) <= MOST_ROWS:
        return lines, [table.caption]
    table = comparison.digest(by)
    digest = table.printed()
    shown = digest.iloc[: 1 + MOST_PROBLEMS, : 1 + MOST_METHODS]
    rest = zip(("more problem", "more method"), np.subtract(digest.shape, shown.shape), strict=True)
    more = [counted(count, noun) for noun, count in rest if count]
    details = ["intervals", "tuning's cost"] * (by == BY_ERROR) + ["the best settings"]
    return _panels(shown, 1), [table.caption, f"The report has {listed([*more, *details])}."]


def _panels(table: pd.DataFrame, keys: int) -> list[str]:
    """A table in as many parts as the terminal's width needs. Each repeats the first columns."""
    widths = _widths(table)
    panels = [list(range(keys))]
    for at in range(keys, len(widths)):
        if panels[-1][keys:] and sum(widths[each] + 2 for each in [*panels[-1], at]) > WIDTH + 2:
            panels.append(list(range(keys)))
        panels[-1].append(at)
    return [line for panel in panels for line in [*aligned(table.iloc[:, panel], keys), ""]]


def _sampler_lines(view: View) -> tuple[list[str], list[str]]:
    first = view.narrowed(*view.swept)
    chosen = first.fastest if view.is_coupled else first.leading
    rows = records(ranking.ranked(first, chosen).head(MOST_ROWS))
    table = ranking.without_empty_columns([_terminal_row(view, row) for row in rows])
    notes = ranking.marks_in(table)
    if view.swept:
        notes.append(f"The table is for {clipped(view.describe(rows[0], *view.swept))}.")
    if more := len(view.leading) - len(rows):
        notes.append(f"The report has {counted(more, 'more row')}.")
    return aligned(table), notes


def _terminal_row(view: View, row: Row) -> Row:
    if view.is_coupled:
        h, rates = {"h": written(row["h"])}, ranking.pair_result(row)
    else:
        h = {"best h": ranking.best_h(row)}
        units = {"ESS/call": "call", "ESS/s": "second"}
        rates = {title: ranking.efficiency(row, per, error=False) for title, per in units.items()}
    return {
        "sampler": label(row),
        "dimension": str(row["dimension"]),
        **h,
        "acceptance": number(row["acceptance"], 2),
        "ESS": ranking.total_ess(row),
        "R-hat": ranking.rhat(row),
        **rates,
        "hit time": ranking.hit_time(row),
        "trusted": "yes" if row["trusted"] else "pending" if row["pending_seeds"] else "no",
    }


def _widths(table: pd.DataFrame) -> list[int]:
    """Long text goes on to further lines, but an interval stays on one."""
    widths = ((name, max(map(cell_len, [name, *cells]))) for name, cells in table.items())
    return [width if name == "90% interval" else min(width, LONGEST_CELL) for name, width in widths]


def aligned(table: pd.DataFrame, keys: int = 1) -> list[str]:
    """A table as text, whose first `keys` columns are flush left.

    If it is too wide, its gaps shrink, then it loses its seconds, and then its labels wrap.
    """
    widths = _widths(table)
    if (spare := WIDTH - sum(widths) - (len(widths) - 1)) < 0:
        if "ESS/s" in table:
            return aligned(table.drop(columns="ESS/s"))
        widths[0] = min(widths[0], max(widths[0] + spare, NARROWEST_KEY))
    gap = " " * (2 if spare >= len(widths) - 1 else 1)

    def padded(at: int, cell: str) -> str:
        blank = " " * (widths[at] - cell_len(cell))
        return cell + blank if at < keys else blank + cell

    return [
        gap.join(map(padded, range(len(row)), line)).rstrip()
        for row in [list(table.columns), *table.to_numpy().tolist()]
        for line in zip_longest(*map(wrapped, row, widths), fillvalue="")
    ]


def sentences(view: View, brief: bool = False) -> list[str]:
    """A few short paragraphs, however large the sweep.

    If `brief`, a comparison that is ranked by error says nothing of ESS, which is then an aside.
    """
    comparison = Comparison(view)
    if comparison.leads and view.cells["acceptance"].notna().any():
        best = view.leading[view.leading["is_best_setting"]]
        hopeless = best[~best["is_best"] & (best["biased"] == 0)]
        if brief and comparison.yardsticks[0] == BY_ERROR:
            parts = verdict(comparison, [BY_ERROR])
        else:
            parts = verdict(comparison, comparison.yardsticks)
            parts += [doubts.reasons(view, hopeless), _scaling(view)]
    elif view.is_coupled:
        parts = [_convergence(view), _winner(view) if view.cells["trusted"].any() else iter(())]
    else:
        parts = [_winner(view), _scaling(view)]
    parts += [rough_references(comparison), doubts.absences(view)]
    parts += [_reliability(view), doubts.blind_spots(view, brief)]
    return list(filter(None, map(" ".join, parts)))


def _problem(view: View, row: Row) -> str:
    swept = clipped(view.describe(row, *view.swept))
    return f"dimension {row['dimension']}" + (f" ({swept})" if swept else "")


def _winner(view: View) -> Iterator[str]:
    table = ranking.ranked(view)
    sound = table[table["is_best"] & (table["biased"] == 0)]
    if sound.empty:
        yield from _no_winner(view)
        return
    problem = sound.head(1)[view.problem_keys]
    first, *others = records(sound.merge(problem))
    per, order = ("call", "rank") if first["rank"] == 1 else ("second", "rank_by_seconds")
    rivals = [row for row in others if row[order] >= first[order]]  # NaN compares with nothing
    verb = "is the most efficient, with" if rivals else "gives"
    yield f"At {_problem(view, first)}, {label(first)} {verb} {_rates(first, per)}{_tuning(first)}."
    if rivals:
        yield from _margin(first, rivals, per)
    for row in others:
        if row["rank_by_seconds"] == 1 and not first["is uncompiled"]:
            yield f"By seconds {label(row)} leads, with {_rates(row, 'second')}."
    if names := [label(row) for row in (first, *others) if math.isnan(row["rank"])]:
        yield f"Making no calls, {listed(names, 4)} can be compared by seconds alone."
    untrusted = table[~table["is_best"]]
    if names := list(map(label, records(untrusted.merge(problem)))):
        yield f"No cell of {listed(names, 4)} is trusted there, so the comparison is incomplete."
    yield from _elsewhere(view, first, sound, order)
    yield from doubts.reasons(view, untrusted)


def _rates(row: Row, per: str) -> str:
    text = f"{ranking.efficiency(row, per).rstrip('†')} effective draws per {per}"
    if per == "call" and not row["is uncompiled"]:
        text += f" ({ranking.efficiency(row, 'second', error=False)} per second)"
    if row["is uncompiled"]:
        text += " (uncompiled)"
    return text.replace("≥", "at least")


def _tuning(row: Row) -> str:
    if math.isnan(row["step"]):
        return ""
    h = f"a tuned h of {number(row['step'])}" if row["runs_once"] else f"h = {written(row['h'])}"
    return f", at {h} and acceptance {number(row['acceptance'], 2)}"


def _margin(first: Row, rivals: list[Row], per: str) -> Iterator[str]:
    name, second = f"best_ess_per_{per}", rivals[0]
    if first[name] - second[name] < 2 * math.hypot(first[f"{name}_se"], second[f"{name}_se"]):
        yield f"{label(second)} is within two standard errors of it, so their order is not settled."
    elif not second["best_is_lower_bound"]:
        ratio = times(first[name] / second[name])
        if first["best_is_lower_bound"]:
            ratio = f"at least {ratio}"
        doubt = (
            ", though one seed gives no standard error" if math.isnan(first[f"{name}_se"]) else ""
        )
        yield f"That is {ratio} times as many as the next, {label(second)}{doubt}."
    if hidden := [label(row) for row in rivals if row["best_is_lower_bound"]]:
        yield f"Thinning hides some of the ESS of {listed(hidden, 4)}, which may be better."


def _elsewhere(view: View, first: Row, sound: pd.DataFrame, order: str) -> Iterator[str]:
    leaders = sound[sound[order] == 1]
    problems = len(view.leading.drop_duplicates(view.problem_keys))
    everywhere = "every dimension and swept value" if view.swept else "every dimension"
    if upsets := records(leaders[leaders["sampler"] != first["sampler"]]):
        places = (f"{label(row)} at {_problem(view, row)}" for row in upsets)
        yield f"Elsewhere the lead goes to {listed(places, 3)}."
    elif 1 < problems == len(leaders) and (sound[order] > 1).any():
        yield f"Among trusted cells {label(first)} leads at {everywhere}."
    if count := problems - len(sound.drop_duplicates(view.problem_keys)):
        yield f"For {count:,} of the {problems:,} problems no sampler can be ranked."


def _no_winner(view: View) -> Iterator[str]:
    cells = view.cells
    if cells["trusted"].any():
        yield "Only biased samplers have a trusted cell, so none is ranked by ESS."
    elif not cells["acceptance"].notna().any():
        yield "No run has finished, so there is no answer."
    else:
        yield "No cell is trusted, so no sampler is ranked."
        yield from doubts.reasons(view, cells.sort_values("total_ess", ascending=False))


def _scaling(view: View) -> Iterator[str]:
    """At the first swept values that have a slope."""
    fitted = view.leading.dropna(subset="scaling_exponent")
    if view.swept:
        fitted = fitted.merge(fitted.head(1)[view.swept])
    if "is_best_setting" in fitted:  # a method speaks once, at its best for the largest dimension
        fitted = fitted.sort_values(
            ["is_best_setting", "dimension"], ascending=False, kind="stable"
        )
    fitted = fitted.drop_duplicates("method" if "is_best_setting" in fitted else "sampler")
    rows = records(fitted.sort_values("scaling_exponent", ascending=False))
    if rows:
        slopes = listed((f"{slope(row, 'scaling')} for {label(row)}" for row in rows), 5)
        interval = "; brackets hold 95% intervals" if fitted["scaling_exponent_low"].count() else ""
        where = f"At {clipped(view.describe(rows[0], *view.swept))}, " if view.swept else ""
        yield f"{where}ESS per step scales as dimension to the power {slopes}{interval}."


def _convergence(view: View) -> Iterator[str]:
    cells, name = view.narrowed(*view.problem_keys).fastest, view.pair_measure
    contracts = name == "contraction_rate"
    if rows := records(cells[cells[name] < math.inf].sort_values(name, ascending=not contracts)):
        claim = "the distance between coupled chains shrinks at a rate per step of"
        claim = claim if contracts else "the mixing time (total variation 0.25) is at most"
        values = (
            f"{estimate(row[name], row[f'{name}_se'])} for {label(row)}"
            + ("" if row["runs_once"] else f" (h = {written(row['h'])})")
            for row in rows
        )
        yield f"At {_problem(view, rows[0])}, {claim} {listed(values, 5)}."
    elif not contracts:
        yield "At the largest dimension there is no bound on the mixing time, which needs"
        yield "100 seeds or more, a lag above 0, and every pair to meet."
    if not contracts and (unmet := view.cells["unmet_pairs"].sum()):
        yield f"In all, {counted(unmet, 'pair')} did not meet, so their cells have no finite bound."


def _reliability(view: View) -> Iterator[str]:
    cells, seeds = view.cells, view.summary.sizes["seed"]
    failed, stuck, pending = (
        cells[f"{state}_seeds"].sum() for state in ("failed", "stuck", "pending")
    )
    subject = "Trusted as single chains" if view.is_coupled else "Trusted"
    yield f"{subject}: {cells['trusted'].sum():,} of {counted(len(cells), 'cell')}."
    yield from doubts.said_of_checks(view.cells, "skipped_check")
    waiting = f", {number(pending)} pending" if pending else ""
    runs = counted(len(cells) * seeds, "run")
    yield f"Of {runs}: {number(failed)} failed, {number(stuck)} stuck{waiting}."
    yield from doubts.mishaps(view)
    if edges := int(view.leading["best_h_at_edge"].sum()):
        yield f"The best h lies at its grid's edge in {counted(edges, 'case')}."
    if biased := [clipped(name) for name in cells[cells["biased"] == 1]["sampler"].unique()]:
        yield f"Biased, and so never ranked by ESS: {listed(biased, 4)}."
