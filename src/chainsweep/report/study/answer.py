"""A study's answer: the verdict on calibration, what became of its fits, and its measures."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from chainsweep.diagnostics import calibration
from chainsweep.prose import counted
from chainsweep.report.formatting import clipped, estimate, listed, number
from chainsweep.report.study import tables
from chainsweep.report.study.view import HEADLINE, CellView, StudyView
from chainsweep.report.typesetting.plain_text import in_parts, wrapped
from chainsweep.store.vocabulary import PERFORMANCE
from chainsweep.summary.study.calibration import LIKELIHOOD

MOST_CELLS, MOST_ROWS, MOST_SLOPES = 4, 24, 4
APART = 3.0  # standard errors, by which two samplers are said to differ
FAULTS = {
    "too narrow": "the truth is too often in its tails",
    "too wide": "the truth is too seldom in its tails",
    "too low": "the truth is too often above its draws",
    "too high": "the truth is too often below its draws",
}


def study_text(view: StudyView, notes: list[str] | None = None) -> str:
    lines = [line for each in sentences(view, notes or []) for line in wrapped(each)]
    names = view.quantities()
    shown = names[: max(MOST_ROWS // len(view.cells), 1)]
    table = tables.performance(view.keeping(view.cells[:MOST_ROWS]), shown)
    if not len(table.data):
        return "\n".join(lines) + "\n"
    more = sum(len(cell.columns.keys() & set(names)) for cell in view.cells) - len(table.data)
    note = table.caption + f" The report has {counted(more, 'more row')}." * bool(more)
    return "\n".join([*lines, "", *in_parts(table.printed(), table.keys), *wrapped(note)]) + "\n"


def sentences(view: StudyView, notes: list[str]) -> list[str]:
    found = [
        " ".join(_verdict(view)),
        *notes,
        " ".join(_fits(view)),
        *_samplers(view),
        *_slopes(view),
    ]
    return [*filter(None, found)]


def _at(view: StudyView, cell: CellView) -> str:
    return f" for {place}" if (place := view.describe(cell)) else ""


def _verdict(view: StudyView) -> Iterator[str]:
    judged = [cell for cell in view.cells if cell.is_judged]
    others = [cell for cell in view.cells if not cell.is_judged]
    if judged:
        worst = min(judged, key=lambda cell: cell["calibration_p"])
        tests, p = sum(len(cell.ranks()) for cell in judged), worst["calibration_p"]
        chance = "p < 1e-9" if p < 1e-9 else f"p = {number(p, 2)}"
        cells = f" in {counted(len(judged), 'cell')}" * (len(judged) > 1)
        adjusted = f"{chance}, adjusted for {tests:,} quantit{'y' if tests == 1 else 'ies'}{cells}"
        if off := [cell for cell in judged if not cell["calibrated"]]:
            yield f"Not calibrated ({adjusted})."
            yield from _faults(view, off, len(judged))
        else:
            yield from _passed(worst, adjusted)
    for reason in dict.fromkeys(cell["calibration_reason"] for cell in others):
        places = [view.describe(cell) for cell in others if cell["calibration_reason"] == reason]
        where = f" for {clipped('; '.join(places))}" * bool(judged)
        yield f"Calibration is not judged{where}: {reason}."
        if not judged:
            break


def _passed(cell: CellView, adjusted: str) -> Iterator[str]:
    count = int(cell.done.sum())
    low, high = calibration.band(cell["critical_gamma"], count)
    among = ", the log likelihood among them," * (LIKELIHOOD in cell.ranks())
    yield f"Calibrated: the true values{among} have uniform ranks ({adjusted})."
    yield (
        f"With {counted(count, 'replicate')}, the test would show a posterior quantile whose level"
        f" is off by {number((high - low).max() / 2 / count, 2)}. A sound study fails it at most 1"
        " time in 20."
    )


def _faults(view: StudyView, off: list[CellView], judged: int) -> Iterator[str]:
    off = sorted(off, key=lambda cell: cell["calibration_p"])
    for cell in off[:MOST_CELLS]:
        yield f"Under the posterior{_at(view, cell)}, {cell['calibration_reason']}."
    if more := len(off[MOST_CELLS:]):
        yield f"The report has {counted(more, 'more cell')} like these."
    if passed := judged - len(off):
        yield (
            f"The other {counted(passed, 'cell')} passed."
            if passed > 1
            else "The other cell passed."
        )
    said = " ".join(cell["calibration_reason"] for cell in off[:MOST_CELLS])
    for fault in filter(said.__contains__, FAULTS):
        yield f"{fault.capitalize()} means that {FAULTS[fault]}."
    if all(cell["calibration_reason"] == f"{LIKELIHOOD} is too low" for cell in off):
        yield "That is the sign of a posterior that ignores some of the data."


def troubles(cells: list[CellView]) -> Counter[str]:
    """How many finished fits are not trusted, by the kind of fault."""
    reasons = (at for cell in cells for at in cell["trust_reason"][cell.done] if at)
    return Counter(reason.partition(":")[0] for reason in reasons)


def _fits(view: StudyView) -> Iterator[str]:
    counts = Counter(at for cell in view.cells for at in cell["status"].tolist())
    total, failed, kinds = counts.total(), counts["failed"], troubles(view.cells)
    if counts["pending"]:
        yield f"{counts['pending']:,} of the {counted(total, 'fit')} are still to come."
    if not (failed or kinds):
        yield f"All {counted(counts['ok'], 'fit')} finished, and are trusted." * (
            not counts["pending"]
        )
        return
    causes = listed(f"{count:,} for {kind}" for kind, count in kinds.most_common())
    untrusted = f"{kinds.total():,} are not trusted" + f" ({causes})" * bool(kinds)
    yield f"Of {counted(total, 'fit')}, {failed:,} failed and {untrusted}."
    if kinds:
        yield from _without_untrusted(view)
    if failed:
        worst = max(view.cells, key=lambda cell: cell["failed_replicates"])
        share = worst["failed_replicates"] / len(worst.done)
        matters = share > np.nanmax([0, *worst["coverage_se"][:, HEADLINE]])
        yield (
            f"The failed fits have no estimates. With them, a coverage or power{_at(view, worst)}"
            f" could move by up to {number(share, 2)}, which is"
            f" {'more than' if matters else 'within'} its Monte Carlo error."
        )


def _without_untrusted(view: StudyView) -> Iterator[str]:
    yield "The results include the untrusted fits."
    if lost := [cell for cell in view.cells if cell.done.any() and cell["trusted"].sum() < 2]:
        yield f"Without them nothing would be left{_at(view, lost[0])}."
    cells = [cell for cell in view.cells if cell["trusted"].sum() > 1]
    turned = [
        at for at in cells if at.is_judged and at["calibrated"] != at["calibrated_if_trusted"]
    ]
    for cell in turned[:1]:
        verdict = "pass" if cell["calibrated_if_trusted"] else "fail"
        yield f"Without them the verdict would change: the test{_at(view, cell)} would {verdict}."
    moves = [move for cell in cells for move in _moves(view, cell)]
    if moves and (largest := max(moves))[0] > 1:
        yield f"Leaving them out would move {largest[1]}, which is more than its Monte Carlo error."
    elif cells:
        same = " nor change the verdict" * (not turned and any(cell.is_judged for cell in cells))
        yield f"Leaving them out would move no measure by more than its Monte Carlo error{same}."


def _moves(view: StudyView, cell: CellView) -> Iterator[tuple[float, str]]:
    """For each measure, its largest move without the untrusted fits, in standard errors."""
    names = cell["coordinate_name"]
    for name in PERFORMANCE:
        value, error, other = (
            tables.headline(cell[name + end]) for end in ("", "_se", "_if_trusted")
        )
        with np.errstate(all="ignore"):
            moves = np.nan_to_num(abs(other - value) / np.where(error > 0, error, math.nan))
        at = int(moves.argmax())
        what = f"the {tables.TITLES[name]} of {names[at]}{_at(view, cell)}"
        yield moves[at], f"{what} from {estimate(value[at], error[at])} to {number(other[at])}"


def _samplers(view: StudyView) -> Iterator[str]:
    """Of the last problem, which is the largest of a sweep."""
    if "is_baseline" not in view.summary:
        return
    group = next(at for at in view.groups("sampler", "h")[::-1] if len(at.cells) > 1)
    base = next(cell for cell in group.cells if cell["is_baseline"])
    per = "second" if any(np.isnan(at["ess_per_call_ratio"]) for at in group.cells) else "call"
    name = f"ess_per_{per}_ratio"
    others = [cell for cell in group.cells if cell is not base]
    others.sort(key=lambda cell: -np.nan_to_num(cell[name]))
    ratios = (f"{group.describe(at)} {estimate(at[name], at[f'{name}_se'])}" for at in others)
    place = view.describe(base, "sampler", "h")
    opening = f"On the same data{f' at {place}' * bool(place)}, the ESS per {per} over that of"
    gaps = []
    for cell in others:
        with np.errstate(all="ignore"):
            z = np.nan_to_num(abs(cell["rmse_difference"] / cell["rmse_difference_se"]), posinf=0)
            matters = abs(cell["rmse_difference"]) > 0.02 * cell["rmse"]
        if (z * matters).max() > APART:
            at = (z * matters).argmax()
            gap = estimate(cell["rmse_difference"][at], cell["rmse_difference_se"][at])
            gaps.append(f"by {gap} for {cell['coordinate_name'][at]} under {group.describe(cell)}")
    errors = f"The RMSE differs {listed(gaps, 3)}." if gaps else "No RMSE clearly differs by 2%."
    yield f"{opening} {group.describe(base)} is: {listed(ratios)}. {errors}"


def _slopes(view: StudyView) -> Iterator[str]:
    for key in (key for key in view.numeric_keys if not key.startswith("true_")):
        rows = [row for row in tables.slopes(view, key) if row.quantity]
        firsts = [row for row in rows if row.place == rows[0].place][:MOST_SLOPES]
        if firsts:
            slopes = listed(
                f"{estimate(row.value, row.error)} for {row.quantity}" for row in firsts
            )
            place = f", at {firsts[0].place}" * bool(firsts[0].place)
            yield f"The RMSE goes as {key} to the power {slopes}{place}."
