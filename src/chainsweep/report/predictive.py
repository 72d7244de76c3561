"""What a fit predicts of its own data: a check of new data against them, and LOO."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chainsweep.diagnostics.loo import k_limit
from chainsweep.prose import counted
from chainsweep.report.formatting import estimate, listed, number, written
from chainsweep.report.typesetting import style
from chainsweep.report.typesetting.page import Block, Chart, Section
from chainsweep.report.typesetting.plain_text import in_parts, wrapped
from chainsweep.report.typesetting.table import Table
from chainsweep.report.view import Row, View, records
from chainsweep.store.manifests import Manifest, place_of
from chainsweep.store.predictions import CHECK, read_predictions
from chainsweep.store.results import Results

MOST_PANELS, MOST_ROWS, MOST_NOTES = 9, 12, 3
EXTREME = 0.005  # a share of new data sets, on one side of the real one
SMALL_DIFFERENCE, CLEAR = 4.0, 2.0  # of elpd; and in standard errors


class Predicted(NamedTuple):
    label: str  # of its problem
    row: Row  # of the view
    facts: dict[str, Any]
    file: str


def sections(view: View, manifest: Manifest, results: Results) -> tuple[list[Section], list[str]]:
    """The page's, and the terminal's lines."""
    found = _one_for_each_problem(view, manifest)
    notes = [f"{at.label and f'{at.label}: '}{note}" for at in found for note in at.facts["notes"]]
    checked = [at for at in found if at.facts.get("tails")]
    checks = [*_misfits(checked), *notes[:MOST_NOTES]]
    by_loo = [at for at in found if "elpd_loo" in at.facts]
    verdicts, table = [*_loo_sentences(by_loo)], _loo_table(by_loo)
    lines = wrapped(" ".join([*checks, *verdicts]))
    if len(by_loo) > 1:
        lines += ["", *in_parts(table.printed().head(MOST_ROWS), 1)[:-1]]
    shown: list[Block] = [*checks, *_check(checked, results)]
    loo: list[Block] = [" ".join(verdicts), table] if by_loo else []
    return [Section("Predictive check", shown), Section("Leave-one-out fit", loo)], lines


def _one_for_each_problem(view: View, manifest: Manifest) -> list[Predicted]:
    """The cell with the best LOO, or else the most ESS, among the trusted ones if there are any."""
    cells = {
        str([place_of(manifest, cell).get(key, math.nan) for key in view.cell_keys]): cell
        for cell in manifest["cells"]
        if cell.get("predictions")
    }
    if not cells:
        return []
    order = ["trusted", "elpd_loo" if "elpd_loo" in view.cells else "total_ess"]
    keys = [key for key in view.problem_keys if view.cells[key].nunique() > 1]
    keys = [key for key in keys if key != "dimension"] or keys
    found: dict[Any, Predicted] = {}
    for row in records(view.cells.sort_values(order, ascending=False, kind="stable")):
        cell: Any = cells.get(str([row[key] for key in view.cell_keys]))
        label = ", ".join(row[k] if k == "target" else f"{k} = {written(row[k])}" for k in keys)
        if cell:
            found.setdefault(
                row["problem order"],
                Predicted(label, row, cell["predictions"], cell["predictions_id"]),
            )
    return [found[at] for at in sorted(found)]


def _misfits(checked: list[Predicted]) -> Iterator[str]:
    faults = [
        f"the real {statistic} of {name} is {'higher' if float(share) < EXTREME else 'lower'} than"
        f" in almost all new data{at.label and f' from {at.label}'}"
        for at in checked
        for name, tails in at.facts["tails"].items()
        for statistic, share in tails.items()
        if min(float(share), 1 - float(share)) < EXTREME
    ]
    if faults:
        yield f"The fit does not reproduce the data: {listed(faults, 4)}."
    elif checked:
        yield "New data from the fit are like the real ones in their mean, sd, min and max."


def _check(checked: list[Predicted], results: Results) -> Iterator[Block]:
    pairs = [(at, name) for at in checked for name in at.facts["tails"]]
    colour = style.COLOURS[0]

    def panel(ax: Axes, at: Predicted, name: str) -> None:
        points, real, low, middle, high = read_predictions(results, at.file, CHECK)[
            f"{CHECK}/{name}"
        ]
        ax.fill_between(points, low, high, step="post", color=colour, alpha=0.25, linewidth=0)
        ax.step(points, middle, where="post", color=colour, linewidth=0.7)
        ax.step(points, real, where="post", color="black")
        is_inside = (np.maximum(real, high) > 0.002) & (
            np.r_[0, np.minimum(real, low)[:-1]] < 0.998
        )
        if np.ptp(points[is_inside]) > 0:
            ax.set_xlim(points[is_inside][[0, -1]])
        ax.set(
            xlabel=style.literal(name), ylabel="ECDF", title=style.literal(at.label, style.room(ax))
        )

    def draw() -> Figure:
        legend = {"the data": {"color": "black"}, "new data": {"color": colour}}
        figure, axes = style.panels(len(pairs[:MOST_PANELS]), legend=legend)
        for ax, pair in zip(axes, pairs, strict=False):
            panel(ax, *pair)
        style.make_room(figure)
        return figure

    if pairs:
        caption = (
            "The data's ECDF, beside the median and the central 90% of those of new data sets."
        )
        yield Chart("predictive_check", caption, draw)
        has_labels = any(at.label for at in checked)
        rows = [
            {**({"model": at.label} if has_labels else {}), "data": name}
            | {k: float(share) for k, share in at.facts["tails"][name].items()}
            for at, name in pairs
        ]
        caption = "The share of new data sets in which each statistic is larger than in the data."
        yield Table("predictive_check", caption, pd.DataFrame(rows), keys=1 + has_labels)


def _ranked(by_loo: list[Predicted]) -> list[Predicted]:
    return sorted(
        by_loo, key=lambda at: (at.row["loo_data"], not at.row["trusted"], -at.row["elpd_loo"])
    )


def _loo_sentences(by_loo: list[Predicted]) -> Iterator[str]:
    ranked = _ranked(by_loo)
    groups = [
        [at for at in ranked if at.row["loo_data"] == n]
        for n in {at.row["loo_data"]: 0 for at in ranked}
    ]
    if len(ranked) == 1:
        row = ranked[0].row
        yield f"LOO gives an elpd of {estimate(row['elpd_loo'], row['elpd_loo_se'])}."
    elif len(groups) > 1:
        yield "LOO compares only fits to the same observations, and these are not all such."
    for best, second, *_ in [group for group in groups if len(group) > 1][:MOST_NOTES]:
        gap, error = -second.row["elpd_difference"], second.row["elpd_difference_se"]
        lead = f"{best.label} is ahead of {second.label} by {estimate(gap, error)} in elpd"
        if gap < 0:
            yield f"By LOO, {second.label} would lead {best.label}, but its fit is not trusted."
        else:
            is_clear = gap > max(SMALL_DIFFERENCE, CLEAR * error)
            yield f"By LOO, {lead}{', which is too little to choose by' * (not is_clear)}."
    for at in [at for at in ranked if at.row["high_pareto_k"]][:MOST_NOTES]:
        limit = number(k_limit(at.row["loo_draws"]), 2)
        yield (
            f"LOO is unreliable{at.label and f' for {at.label}'}: Pareto k is over {limit} for"
            f" {counted(at.row['high_pareto_k'], 'observation')}, and reaches"
            f" {at.row['pareto_k']:.2f}."
        )


def _loo_table(by_loo: list[Predicted]) -> Table:
    rows: list[Row] = [
        at.row | {"model": at.label or at.row["target_title"]} for at in _ranked(by_loo)
    ]
    names = ["model", "elpd_loo", "elpd_loo_se", "elpd_difference", "elpd_difference_se", "p_loo"]
    names += ["pareto_k", "high_pareto_k", "loo_observations", "loo_draws", "loo_data", "trusted"]
    has_groups = len({row["loo_data"] for row in rows}) > 1
    shown = [
        {
            "model": row["model"],
            **({"data": int(row["loo_data"]) + 1} if has_groups else {}),
            "elpd": estimate(row["elpd_loo"], row["elpd_loo_se"]),
            "difference": estimate(row["elpd_difference"], row["elpd_difference_se"]),
            "p_loo": number(row["p_loo"], 2),
            "largest k": f"{row['pareto_k']:z.2f}".replace("nan", "–")
            + "†" * bool(row["high_pareto_k"]),
            "trusted": bool(row["trusted"]),
        }
        for row in rows
    ]
    caption = (
        "Leave-one-out cross-validation, by Pareto-smoothed importance sampling. Differences are"
        " from the best fit to the same data. ± is the standard error over the observations."
    ) + " † A Pareto k is too high for the estimate to be reliable." * any(
        at["high_pareto_k"] for at in rows
    )
    return Table("loo", caption, pd.DataFrame(rows, columns=names), pd.DataFrame(shown))
