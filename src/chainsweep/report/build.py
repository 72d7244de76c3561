"""An experiment's report: a fit's estimates, the answer, what is wrong, and then the evidence."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import xarray as xr

from chainsweep.prose import counted
from chainsweep.report import predictive, ranking
from chainsweep.report.figures import charts, draws, monitors
from chainsweep.report.figures.sheets import pictured
from chainsweep.report.formatting import clipped, listed, number, written
from chainsweep.report.sentences.answer import diagnostics, findings, reasons
from chainsweep.report.sentences.methods import made_by, methods
from chainsweep.report.study.build import write_study_report
from chainsweep.report.tables import comparison, estimates
from chainsweep.report.tables import samplers as tables
from chainsweep.report.terminal import terminal_text
from chainsweep.report.typesetting.page import LONGEST_FILE, Block, Listing, Section, write_page
from chainsweep.report.typesetting.table import Table
from chainsweep.report.view import View, records
from chainsweep.store.manifests import Manifest, read_manifest, results_around
from chainsweep.store.results import Results
from chainsweep.store.summaries import read_summary

MOST_WARNINGS = 8


def write_report(folder: Path, summary: xr.Dataset | None = None) -> None:
    """Report on an experiment, from its summary, its manifest and a few stored runs.

    Give the stored `summary` if it is at hand, since reading it is a third of a small report.
    """
    manifest = read_manifest(folder)
    summary = read_summary(folder) if summary is None else summary
    if "study" in manifest:
        write_study_report(folder, manifest, summary)
        return
    view = View(summary)
    predicted, verdicts = predictive.sections(view, manifest, results_around(folder, manifest))
    results = results_around(folder, manifest)
    few, on_few = pictured(view)
    posterior, lines = _posterior(view, few, manifest, results)
    has_parameters = bool(manifest["setups"][0]["parameters"])
    is_fit = bool(lines) and len({*view.methods.values()}) == 1 and not view.is_coupled
    is_fit &= few is view
    singles: list[Block] = [on_few, *charts.comparison(few), *comparison.in_answer(view)]
    singles += [*tables.absent(view), *tables.rankings(view)]
    if not (has_parameters and len(view.cells) == 1):  # a lone point shows nothing
        singles += charts.overview(few)
    errors: list[Block] = [*charts.errors(few), *comparison.beside_answer(view)]
    pairs: list[Block] = [*tables.coupling(view), *charts.coupling(few)]
    answer: list[Block] = [*findings(view)]
    answer[1:1] = [*comparison.over_many_problems(view), *charts.profile(view)]
    sections = [
        *[posterior] * is_fit,
        *predicted * is_fit,
        Section("The answer", [*answer, *diagnostics(view), *(pairs or singles)]),
        Section("What needs attention", [_warnings(view), *tables.untrusted(view)]),
        Section("Single chains", singles if pairs else []),
        Section("Error against the truth", [*errors, *charts.biases(few)]),
        *[posterior, *predicted] * (not is_fit),
        Section("Scaling with dimension", [*charts.scaling(few), *tables.slopes(view)]),
        Section("Choice of step size", [*charts.tuning(few), *tables.admissible(view)]),
        Section("Choice of other settings", [*charts.settings(few)]),
        Section("Hit times", [*charts.hits(few), *tables.criteria(view)]),
        Section("Inside the best cells", [*draws.best_cells(few, results)]),
        Section("Samplers' own numbers", [*monitors.charts(few, results)]),
        Section("Swept parameters", [*charts.swept(view)]),
        Section("Failures", [*tables.failures(view, manifest)]),
        Section("All cells", [*tables.cells(view)]),
        Section("Methods and settings", [*_record(view, manifest, results)]),
    ]
    text = terminal_text(view)
    if is_fit:
        text = "\n".join([*lines, text])
    elif has_parameters and view.cells["problem order"].nunique() == 1:
        text = "\n".join([text, *lines])
    text = "\n".join([text, *verdicts]) + "\n" * bool(verdicts)
    write_page(folder, manifest["name"], sections, text, _subtitle(view, manifest))


def _posterior(
    view: View, few: View, manifest: Manifest, results: Results
) -> tuple[Section, list[str]]:
    """The estimates of users' models and regression data, as a section and as terminal lines.

    The page has those of the `few` targets that are pictured.
    """
    targets = {at["place"].get("target"): at["target"] for at in manifest["setups"]}
    models = {at for at, keys in targets.items() if keys["name"] == "user"}
    fitted = models | {at for at, keys in targets.items() if keys.get("A") is not None}
    parts = view.targets.items()
    named = {at: part for at, part in parts if at in fitted or estimates.has_column_names(part)}
    title = "Estimates" if models else "Coefficients"
    if not named:
        return Section(title, []), []
    shown = view.keeping(pd.concat(part.cells for part in named.values()))
    rows = estimates.by_problem(shown, results, bool(models))
    blocks: list[Block] = []
    if rows:  # ahead of the figures, which may be many
        leaders = pd.concat(part.head(1) for part in rows)
        doubts = " ".join(reasons(shown, leaders[~leaders["trusted"]]))
        blocks += [estimates.table(shown, rows, bool(models), few.targets), doubts]
    blocks += draws.posteriors([named[at] for at in few.targets if at in named], results)
    return Section(title, blocks), estimates.terminal_lines(view, rows)


def _subtitle(view: View, manifest: Manifest) -> str:
    counts = {dim: view.summary.sizes[dim] for dim in ("sampler", "dimension", "seed")}
    counts["dimension"] = view.cells["dimension"].nunique()
    sizes = (counted(count, dim) for dim, count in counts.items())
    count, title = view.summary.sizes.get("target", 1), manifest["setups"][0]["target_title"]
    return f"{listed(sizes)} on " + (f"{count:,} targets" if count > 1 else f"the target {title}")


def _warnings(view: View) -> list[str]:
    cells, best = view.cells, view.leading[view.leading["is_best"]]
    warnings = []
    advised = best[best["best_h_remedy"] != ""]
    advice = list(advised.groupby(["sampler", "best_h_reason", "best_h_remedy"], sort=False))
    for (_, reason, remedy), rows in advice[:MOST_WARNINGS]:
        [row] = records(rows.head(1))
        places = (f"{key} {listed(map(written, rows[key].unique()))}" for key in view.problem_keys)
        edge = " lies at the grid's edge" if row["best_h_at_edge"] else ""
        subject = f"The best h of {ranking.label(row)} ({clipped('; '.join(places), 200)})"
        warnings.append(f"{subject}{edge}: {reason}. Remedy: {remedy}.")
    if more := len(advice[MOST_WARNINGS:]):
        warnings.append(f"The ranking's CSV has {more:,} more like these, in best_h_remedy.")
    if nans := records(cells[cells["nan_count"] > 0].sort_values("nan_count", ascending=False)):
        warnings.append(
            f"{counted(cells['nan_count'].sum(), 'proposal')} in {counted(len(nans), 'cell')} gave"
            f" NaN and were rejected; the most, {number(nans[0]['nan_count'])}, at"
            f" {view.describe(nans[0], *view.cell_keys)}. Check the density and its gradient, and"
            " return -inf outside the support."
        )
    if slow := list(cells[cells["is uncompiled"]]["sampler"].unique()):
        warnings.append(f"{listed(slow)} ran uncompiled, so compare by calls and not by seconds.")
    return warnings


def _record(view: View, manifest: Manifest, results: Results) -> Iterator[Block]:
    yield methods(view, manifest, results)
    yield from tables.settings(view, manifest)
    versions = made_by(view, manifest)
    table = pd.DataFrame({"part": list(versions), "version": list(versions.values())})
    yield Table("versions", "What made the runs.", table)
    yield Listing("The experiment file", clipped(manifest["text"], LONGEST_FILE), unfolded=True)
