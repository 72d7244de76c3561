"""The sentences of the answer that say what is not trusted, and what no check could see."""

from collections.abc import Iterator

import pandas as pd

from chainsweep.prose import counted
from chainsweep.report.formatting import clipped, listed, number
from chainsweep.report.ranking import label
from chainsweep.report.view import View, records

MOST_REASONS = 2


def reasons(view: View, untrusted: pd.DataFrame) -> Iterator[str]:
    """Why a few of these cells are not trusted, each of another sampler."""
    finished = untrusted[untrusted["pending_seeds"] == 0]
    for row in records(finished.drop_duplicates("sampler").head(MOST_REASONS)):
        where = clipped(view.describe(row, *view.cell_keys[1:]))
        yield f"{label(row)} at {where} is not trusted: {clipped(row['trust_reason'], 600)}."
        if row["trust_remedy"]:
            yield f"Remedy: {clipped(row['trust_remedy'], 600)}."


def absences(view: View) -> Iterator[str]:
    """A few of the pairs that cannot work, each of another sampler."""
    rows = view.absent
    named = records(rows.drop_duplicates("sampler").head(MOST_REASONS))
    for row in named:
        where = clipped(view.describe(row, *view.problem_keys))
        reason = clipped(row["absent_reason"].rstrip("."), 300)
        yield f"{clipped(row['sampler'])} is absent at {where}: {reason}."
    if more := len(rows) - len(named):
        yield f"The report gives the reason for {counted(more, 'more absent pair')}."


def mishaps(view: View) -> Iterator[str]:
    for name, noun, verb in (
        ("divergences", "step", "diverged"),
        ("nan_count", "proposal", "gave NaN"),
    ):
        if len(cells := view.cells[view.cells[name] > 0]):
            samplers = listed((clipped(name) for name in cells["sampler"].unique()), 3)
            yield f"{counted(cells[name].sum(), noun)} of {samplers} {verb}."


def said_of_checks(cells: pd.DataFrame, name: str) -> Iterator[str]:
    """The first few distinct messages in the column `name`."""
    said = [text for text in cells[name].unique() if text]
    yield from (f"{clipped(text.rstrip('.'), 400)}." for text in said[:MOST_REASONS])
    if more := len(said[MOST_REASONS:]):
        yield f"The summary's `{name}` has {more:,} more like these."


def blind_spots(view: View, brief: bool = False) -> Iterator[str]:
    best = view.leading[view.leading["is_best"]]
    if best.empty:
        return
    if (bias := best["detectable_bias"].max()) > 0:
        yield f"The checks could have seen an error of {number(bias, 2)} sd in a mean or an sd; a"
        yield "smaller one may remain."
    if not brief:
        yield from said_of_checks(best, "passed_check")
    if len(alone := best[best["judged_by"] == ""]):
        names = listed(map(label, records(alone.drop_duplicates("sampler"))), 3)
        yield f"Nothing outside its own chains could judge {names}, so it was checked only against"
        yield "itself: add a second sampler, a gradient or exact draws."
    if view.summary.sizes["seed"] == 1:
        yield "There is only one seed, so R-hat compares just the two halves of one chain."
    elif best["shared_start"].any():
        yield f"{_sharing_a_start(view)} one start, so a mode away from it would go unseen."
    comparable = (best["biased"] == 0) & ~best["is uncompiled"]
    untimed = comparable & best["rank_by_seconds"].isna()
    if untimed.any():
        yield "The runs were not all timed on one kind of CPU, so they are not ranked by seconds."


def _sharing_a_start(view: View) -> str:
    shared = view.cells[view.cells["shared_start"] == 1]
    key, where = ("target", "On") if view.has_target_list else ("sampler", "For")
    if len(names := shared[key].unique()) == view.cells[key].nunique():
        return "All seeds shared"
    return f"{where} {listed(map(clipped, names), 4)}, all seeds shared"
