"""The answer in plain sentences: which sampler wins, how it scales, and how sure that is."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from chainsweep.prose import counted
from chainsweep.report import ranking
from chainsweep.report.comparison import BY_ERROR, MethodComparison
from chainsweep.report.formatting import clipped, estimate, listed, number, slope, times, written
from chainsweep.report.ranking import label
from chainsweep.report.sentences.verdict import gaps, rough_references, spreads, verdict
from chainsweep.report.view import Row, View, records, unit_of
from chainsweep.store.vocabulary import UNKNOWN_DIMENSION

MOST_REASONS = 2
LEADING = spreads, verdict  # of a comparison of methods
MISHAPS = {"divergences": ("step", "diverged"), "nan_count": ("proposal", "gave NaN")}


def findings(view: View, brief: bool = False) -> list[str]:
    """A few short paragraphs, however large the sweep.

    If `brief`, a comparison by error, or over many problems, speaks only of its leading measure.
    """
    if _compares(comparison := MethodComparison(view)):
        if brief and _is_digest(comparison):
            return _paragraphs(each(comparison, comparison.measures[0]) for each in LEADING)
        parts = [each(comparison, by) for by in comparison.measures for each in LEADING]
        return _paragraphs([*parts, _scaling(view)])
    if view.is_coupled:
        return _paragraphs(
            [_convergence(view), _winner(view) if view.cells["trusted"].any() else ()]
        )
    return _paragraphs([_winner(view), _scaling(view)])


def diagnostics(view: View, brief: bool = False) -> list[str]:
    """What is missing from the findings, and how far they can be believed."""
    parts: list[Iterable[str]] = []
    if _compares(comparison := MethodComparison(view)):
        best = view.leading[view.leading["is_best_setting"]]
        untrusted = best[~best["is_best"] & (best["biased"] == 0)]
        only_names = brief and _is_digest(comparison)
        parts = [
            gaps(comparison),
            _untrusted(untrusted) if only_names else reasons(view, untrusted),
        ]
    elif view.is_coupled:  # single chains that are merely short say nothing against the pairs
        parts = [reasons(view, view.cells[view.cells["failed_check"] != ""])]
    elif view.cells["is_best"].any():
        table = ranking.ranked(view)
        parts = [reasons(view, table[~table["is_best"]])]
    elif view.cells["acceptance"].notna().any():  # some run has finished
        untrusted = view.cells[~view.cells["trusted"]]
        parts = [reasons(view, untrusted.sort_values("total_ess", ascending=False))]
    parts += [rough_references(comparison), _absences(view)]
    return _paragraphs([*parts, _reliability(view), _blind_spots(view, brief)])


def _compares(comparison: MethodComparison) -> bool:
    return comparison.leads and bool(comparison.view.cells["acceptance"].notna().any())


def _is_digest(comparison: MethodComparison) -> bool:
    return comparison.measures[0] == BY_ERROR or comparison.spread_leads


def _paragraphs(parts: Iterable[Iterable[str]]) -> list[str]:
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


def _rates(row: Row, per: str) -> str:
    unit = unit_of(row).per(per).name
    text = f"{ranking.efficiency(row, per).rstrip('†')} effective draws per {unit}"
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
        doubt = ", though one seed gives no standard error" * math.isnan(first[f"{name}_se"])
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


def _scaling(view: View) -> Iterator[str]:
    """The scaling exponents, at the first swept values that have any."""
    fitted = view.leading.dropna(subset="scaling_exponent")
    if view.swept:
        fitted = fitted.merge(fitted.head(1)[view.swept])
    if "is_best_setting" in fitted:  # each method's best setting at the largest dimension
        order = ["is_best_setting", "dimension"]
        fitted = fitted.sort_values(order, ascending=False, kind="stable")
    fitted = fitted.drop_duplicates("method" if "is_best_setting" in fitted else "sampler")
    rows = records(fitted.sort_values("scaling_exponent", ascending=False))
    if rows:
        slopes = listed((f"{slope(row, 'scaling')} for {label(row)}" for row in rows), 5)
        interval = "; brackets hold 95% intervals" if fitted["scaling_exponent_low"].count() else ""
        where = f"At {clipped(view.describe(rows[0], *view.swept))}, " if view.swept else ""
        yield f"{where}ESS per step scales as dimension to the power {slopes}{interval}."


def _convergence(view: View) -> Iterator[str]:
    cells, name = view.one_problem.fastest, view.pair_measure
    contracts = name == "contraction_rate"
    if rows := records(cells[cells[name] < math.inf]):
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
    failed, stuck, pending = cells[["failed_seeds", "stuck_seeds", "pending_seeds"]].sum()
    if not view.is_coupled:
        yield f"Trusted: {cells['trusted'].sum():,} of {counted(len(cells), 'cell')}."
    yield from _said_of_checks(view.cells, "skipped_check")
    waiting = f", {number(pending)} pending" if pending else ""
    runs = counted(len(cells) * seeds, "run")
    yield f"Of {runs}: {number(failed)} failed, {number(stuck)} stuck{waiting}."
    if len(cells) > 1 and failed + stuck:
        yield f"Those are of {_named(cells[cells['failed_seeds'] + cells['stuck_seeds'] > 0])}."
    for name, (noun, verb) in MISHAPS.items():
        if len(affected := cells[cells[name] > 0]):
            samplers = _named(affected.sort_values(name, ascending=False, kind="stable"))
            yield f"{counted(affected[name].sum(), noun)} of {samplers} {verb}."
    if len(edges := view.leading[view.leading["best_h_at_edge"]]):
        whose = f", of {_named(edges)}" * view.has_target_list  # else the table marks them
        yield f"The best h lies at its grid's edge in {counted(len(edges), 'case')}{whose}."
    if biased := [clipped(name) for name in cells[cells["biased"] == 1]["sampler"].unique()]:
        yield f"Biased, and so never ranked by ESS: {listed(biased, 4)}."


def _named(cells: pd.DataFrame) -> str:
    """A few of their samplers, each with its target if there is a list of those."""
    rows = records(cells.drop_duplicates(["sampler", *["target"] * ("target" in cells)]))
    return listed(
        (label(at) + (f" on {clipped(at['target'])}" if "target" in at else "") for at in rows), 3
    )


def reasons(view: View, untrusted: pd.DataFrame) -> Iterator[str]:
    """Why a few of these cells are not trusted, each of another sampler."""
    finished = untrusted[untrusted["pending_seeds"] == 0]
    for row in records(finished.drop_duplicates("sampler").head(MOST_REASONS)):
        where = clipped(view.describe(row, *view.cell_keys[1:]))
        yield f"{label(row)} at {where} is not trusted: {clipped(row['trust_reason'], 600)}."
        if row["trust_remedy"]:
            yield f"Remedy: {clipped(row['trust_remedy'], 600)}."


def _untrusted(cells: pd.DataFrame) -> Iterator[str]:
    if len(finished := cells[cells["pending_seeds"] == 0]):
        yield f"Not trusted: {_named(finished)}. The report says why."


def _absences(view: View) -> Iterator[str]:
    """A few targets that cannot be loaded; and pairs that cannot work, each of another sampler."""
    rows = view.absent
    is_unloaded = rows["dimension"] == UNKNOWN_DIMENSION
    rows, targets = rows[~is_unloaded], rows[is_unloaded].drop_duplicates(view.problem_keys)
    for row in records(targets.head(MOST_REASONS)):
        reason = clipped(row["absent_reason"].rstrip("."), 300)
        yield f"{clipped(row['target'])} is absent, since {reason}."
    if more := len(targets[MOST_REASONS:]):
        yield f"The report gives the reason for {counted(more, 'more absent target')}."
    named = records(rows.drop_duplicates("sampler").head(MOST_REASONS))
    for row in named:
        where = clipped(view.describe(row, *view.problem_keys))
        reason = clipped(row["absent_reason"].rstrip("."), 300)
        yield f"{clipped(row['sampler'])} is absent at {where}: {reason}."
    if more := len(rows) - len(named):
        yield f"The report gives the reason for {counted(more, 'more absent pair')}."


def _said_of_checks(cells: pd.DataFrame, name: str) -> Iterator[str]:
    """The first few distinct messages in the column `name`."""
    said = [text for text in cells[name].unique() if text]
    yield from (f"{clipped(text.rstrip('.'), 400)}." for text in said[:MOST_REASONS])
    if more := len(said[MOST_REASONS:]):
        yield f"The summary's `{name}` has {more:,} more like these."


def _blind_spots(view: View, brief: bool = False) -> Iterator[str]:
    best = view.leading[view.leading["is_best"]]
    if best.empty:
        return
    if (bias := best["detectable_bias"].max()) > 0:
        yield f"The checks could have seen an error of {number(bias, 2)} sd in a mean or an sd; a"
        yield "smaller one may remain."
    if not brief:
        yield from _said_of_checks(best, "passed_check")
    if len(alone := best[best["judged_by"] == ""]):
        names = _named(alone)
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
