"""The answer as a command prints it: the result, one table, and then the diagnostics."""

import xarray as xr

from chainsweep.prose import counted
from chainsweep.report import ranking
from chainsweep.report.comparison import BY_ERROR, MethodComparison
from chainsweep.report.formatting import clipped, listed, number, written
from chainsweep.report.sentences.answer import diagnostics, findings
from chainsweep.report.study.answer import study_text
from chainsweep.report.study.view import StudyView
from chainsweep.report.tables.comparison import full, headline, spread
from chainsweep.report.typesetting.plain_text import aligned, in_parts, spare_width, wrapped
from chainsweep.report.view import Row, View, records
from chainsweep.store.vocabulary import is_study
from chainsweep.summary.bare import METHOD

MOST_ROWS, MOST_PROBLEMS, MOST_METHODS = 22, 12, 8


def plain_answer(summary: xr.Dataset) -> str:
    return study_text(StudyView(summary)) if is_study(summary) else terminal_text(View(summary))


def terminal_text(view: View) -> str:
    """A screen or two. A comparison of methods leaves its details to the page."""
    comparison = MethodComparison(view)
    before, after = (
        [line for each in part(view, brief=True) for line in wrapped(each)]
        for part in (findings, diagnostics)
    )
    table, notes = _method_lines(comparison) if comparison.leads else _sampler_lines(view)
    return "\n".join([*before, "", *table, *wrapped(" ".join(notes)), "", *after]) + "\n"


def _method_lines(comparison: MethodComparison) -> tuple[list[str], list[str]]:
    """The spread over many problems, the leading table, or a line for each problem; and notes."""
    by = comparison.measures[0]
    if comparison.spread_leads and comparison.summary.sizes[METHOD] <= MOST_METHODS:
        table = spread(comparison)
        return in_parts(table.printed(), 2), [table.caption, "The report has every problem."]
    table = full(comparison, by)
    if len(lines := in_parts(table.printed(), table.keys)) <= MOST_ROWS:
        return lines, [table.caption]
    table = headline(comparison, by)
    digest = table.starred()
    groups = table.groups(digest)
    shown = digest.iloc[: groups[: 1 + MOST_PROBLEMS][-1].stop, : table.keys + MOST_METHODS]
    rest = {"problem": len(groups[1 + MOST_PROBLEMS :]), "method": digest.shape[1] - shown.shape[1]}
    more = [counted(count, f"more {noun}") for noun, count in rest.items() if count]
    details = ["tuning's cost"] * (by == BY_ERROR) + ["the best settings"]
    notes = [table.caption, *["* marks the best."] * bool(table.bold)]
    return in_parts(shown, table.keys), [*notes, f"The report has {listed([*more, *details])}."]


def _sampler_lines(view: View) -> tuple[list[str], list[str]]:
    first = view.narrowed(*view.swept)
    chosen = first.fastest.sort_index() if view.is_coupled else first.leading
    rows = records(ranking.ranked(first, chosen).head(MOST_ROWS))
    table = ranking.without_empty_columns([_terminal_row(view, row) for row in rows])
    if spare_width(table) < 0:
        table = table.drop(columns="ESS/s", errors="ignore")
    notes = ranking.marks_in(table)
    if view.swept:
        notes.append(f"The table is for {clipped(view.describe(rows[0], *view.swept))}.")
    if more := len(view.leading) - len(rows):
        notes.append(f"The report has {counted(more, 'more row')}.")
    return aligned(table), notes


def _terminal_row(view: View, row: Row) -> Row:
    place = {"sampler": ranking.label(row), "dimension": str(row["dimension"])}
    acceptance = {"acceptance": number(row["acceptance"], 2)}
    if view.is_coupled:  # ESS and trust are those of other chains
        return place | {"h": written(row["h"])} | acceptance | ranking.pair_result(row)
    units = {f"ESS/{view.unit.name}": "call", "ESS/s": "second"}
    rates = {title: ranking.efficiency(row, per, error=False) for title, per in units.items()}
    return {
        **place,
        "best h": ranking.best_h(row),
        **acceptance,
        "ESS": ranking.total_ess(row),
        "R-hat": ranking.rhat(row),
        **rates,
        "hit time": ranking.hit_time(row),
        "trusted": "yes" if row["trusted"] else "pending" if row["pending_seeds"] else "no",
    }
