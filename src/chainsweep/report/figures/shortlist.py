"""Which samplers a figure shows, when there are too many to tell apart."""

import numpy as np
import pandas as pd

from chainsweep.report.figures.sheets import held
from chainsweep.report.panels.accuracy import by_accuracy
from chainsweep.report.ranking import ranked
from chainsweep.report.typesetting.style import COLOURS
from chainsweep.report.view import View

MOST_DRAWN = 24  # with more samplers than this, a figure shows only as many as there are colours


def shortlist(
    view: View, leaders: pd.Series, table: str = "cells", free: str = ""
) -> tuple[View, str]:
    """The part of a view that a figure draws, and the caption's note on what it leaves out.

    `leaders` are the labels, best first, in a Series named `sampler` or `method`. `table` has them
    all. The note also gives the value shown of each swept key, except `free`.
    """
    note = held(view, *(key for key in view.swept_within if key != free))
    kind = str(leaders.name)
    if (total := view.cells[kind].nunique()) <= MOST_DRAWN:
        return view, note
    chosen = leaders.unique()[: len(COLOURS)]
    samplers = view.cells[view.cells[kind].isin(chosen)]["sampler"].unique()
    part = view.where(sampler=samplers)
    part.methods = {sampler: view.methods[sampler] for sampler in samplers}  # for new colours
    return part, (
        f"{note} Only the {len(chosen)} leading {kind}s are shown; the table `{table}` also"
        f" has the other {total - len(chosen):,}."
    )


def by_ess(view: View) -> pd.Series:
    """The samplers as they are ranked, and the untrusted by their ESS."""
    cells = ranked(view, view.leading.sort_values("total_ess", ascending=False, kind="stable"))
    return _interleaved(cells)["sampler"]


def by_error(view: View, kind: str) -> pd.Series:
    """Each `sampler` or each `method`, by how soon it reaches a low error."""
    cells = by_accuracy(view.cells).drop_duplicates([kind, *view.problem_keys])
    return _interleaved(cells)[kind]


def by_coupling(view: View) -> pd.Series:
    """The samplers, by how soon their coupled pairs converge."""
    name = view.pair_measure
    cells = view.fastest.sort_values(name, ascending=name == "mixing_time", kind="stable")
    return _interleaved(cells)["sampler"]


def _interleaved(cells: pd.DataFrame) -> pd.DataFrame:
    """Interleave the problems' rankings: every problem's first cell, then its second, ...

    The largest dimension goes first. Each method has a setting before any has two.
    """
    places = cells.groupby("problem order").cumcount()
    cells = cells.iloc[np.lexsort([-cells["dimension"], places])].drop_duplicates("sampler")
    return cells.iloc[np.argsort(cells.groupby("method").cumcount().to_numpy(), kind="stable")]
