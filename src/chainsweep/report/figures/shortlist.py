"""Which samplers a figure shows, when there are too many to tell apart."""

import numpy as np
import pandas as pd

from chainsweep.report.panels.accuracy import by_accuracy
from chainsweep.report.ranking import ranked
from chainsweep.report.typesetting.style import COLOURS
from chainsweep.report.view import View

MOST_DRAWN = 24  # of more than this, a figure shows one for each colour


def shortlist(view: View, leaders: pd.Series, table: str) -> tuple[View, str]:
    """The part of a view that a figure draws, and a sentence on the rest if there is any.

    Parameters
    ----------
    view : View
        All that the figure is about.
    leaders : Series
        The labels to choose from, best first. It is named `sampler` or `method`, for what they are.
    table : str
        The name of a table that has them all.
    """
    kind = str(leaders.name)
    if (total := view.cells[kind].nunique()) <= MOST_DRAWN:
        return view, ""
    chosen = leaders.unique()[: len(COLOURS)]
    samplers = view.cells[view.cells[kind].isin(chosen)]["sampler"].unique()
    part = view.where(sampler=samplers)
    part.methods = {sampler: view.methods[sampler] for sampler in samplers}  # deals out new colours
    return part, (
        f"Only the {len(chosen)} leading {kind}s are shown; the table `{table}` also has"
        f" the other {total - len(chosen):,}."
    )


def by_ess(view: View) -> pd.Series:
    """The samplers as they are ranked, and the untrusted by their ESS."""
    cells = ranked(view, view.leading.sort_values("total_ess", ascending=False, kind="stable"))
    return _in_turns(cells)["sampler"]


def by_error(view: View, kind: str) -> pd.Series:
    """Each `sampler` or each `method`, by how soon it reaches a low error."""
    cells = by_accuracy(view.cells).drop_duplicates([kind, *view.problem_keys])
    return _in_turns(cells)[kind]


def by_coupling(view: View) -> pd.Series:
    """The samplers, by how soon their coupled pairs converge."""
    name = view.pair_measure
    cells = view.fastest.sort_values(name, ascending=name == "mixing_time", kind="stable")
    return _in_turns(cells)["sampler"]


def _in_turns(cells: pd.DataFrame) -> pd.DataFrame:
    """From cells that are in order on each problem: every problem's first, then its second, ...

    The largest dimension goes first. Each method has a setting before any has two.
    """
    places = cells.groupby("problem order").cumcount()
    cells = cells.iloc[np.lexsort([-cells["dimension"], places])].drop_duplicates("sampler")
    return cells.iloc[np.argsort(cells.groupby("method").cumcount().to_numpy(), kind="stable")]
