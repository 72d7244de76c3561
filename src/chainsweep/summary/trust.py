"""Whether to believe a cell: every check that applies, over all its seeds."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from chainsweep.diagnostics.concentration import FEWEST_RADIAL_DRAWS
from chainsweep.diagnostics.limits import (
    DIVERGENT_SHARE,
    LEAST_BFMI,
    LEAST_ESS,
    LOST_MOVES,
    RHAT_ALL_LIMIT,
    RHAT_LIMIT,
)
from chainsweep.diagnostics.moments import Z_LIMIT, z_limit
from chainsweep.models.stan.parameters import is_stan
from chainsweep.summary import accuracy, remedies
from chainsweep.summary.agreement import ReadMoments, disputes
from chainsweep.summary.bare import BareSummary, largest_at, numbered, renamed
from chainsweep.summary.messages import Wording, column_named, coordinate_named, joined, phrase
from chainsweep.summary.remedies import FUNNEL_SLOPE, MARGIN

AT_AN_EDGE = 0.1  # the most of the steps that may diverge
# Paths diverge harmlessly at the support's edge. So the allowed share grows by this factor times
# the mass that a normal fitted to the draws has outside the support.
PER_EDGE = 5.0


class Fault(NamedTuple):
    """Where a check fails. `fields` fill in the reason."""

    where: xr.Variable
    reason: Wording
    remedy: Wording  # a function takes the cell's `Symptoms`, and then `clues`
    fields: tuple[xr.Variable, ...] = ()
    clues: tuple[xr.Variable, ...] = ()


def _faults_for(remedy: Callable[..., str], *clues: xr.Variable) -> Callable[..., Fault]:
    """A maker of faults that share a remedy, from where, the reason, and the reason's fields."""
    return lambda where, reason, *fields: Fault(where, reason, remedy, fields, clues)


def trust(summary: BareSummary, read_moments: ReadMoments) -> dict[str, Any]:
    """Report only the first stage of checks that a cell fails, since later ones depend on it."""
    trusted, symptoms = xr.ones_like(summary["rhat"], bool), remedies.symptoms_of(summary)
    reasons, advice = [], []
    disputed = partial(_disputed, read=read_moments)
    mixing = partial(_unmixed, apart=symptoms["apart"])
    for stage in _on_plateau, _unfinished, _unsound, mixing, _wrong, disputed, _nonfinite_monitor:
        judged = trusted
        for where, reason, remedy, fields, clues in stage(summary, judged):
            failing = judged & where
            reasons.append(phrase(failing, reason, *fields))
            advice.append(remedies.worded(symptoms, failing, remedy, *clues))
            trusted = trusted & ~failing
        if stage is mixing:
            unmixed = judged & ~trusted
    incurable = symptoms["runs_off"] | symptoms["hardly_moves"] | symptoms["has_modes"]  # by length
    return {
        "is_only_unmixed": unmixed,
        "lacks_draws": unmixed & ~incurable & ~_is_late(summary).any("criterion"),
        "trusted": trusted,
        "trust_reason": joined(reasons),
        "trust_remedy": joined(advice),
        **_judges(summary, trusted),
    }


def _judges(summary: BareSummary, trusted: xr.Variable) -> dict[str, xr.Variable]:
    """What a trusted cell was compared with, and the smallest error that this would have shown."""
    # Only another kind of sampler counts, since two settings of one would share its bugs.
    titles, own = numbered(summary["sampler_title"]), summary["moment_resolution"]
    is_rival = renamed(titles, {"sampler": "rival"}) != titles
    exact = trusted & (summary["biased"] == 0)
    sharpest = renamed(own.fillna(np.inf).where(exact).min("h"), {"sampler": "rival"})
    rival = sharpest.where(is_rival).min("rival")
    truth = z_limit(2 * summary["dimension_value"]) * summary["truth_error"].fillna(0) ** 0.5
    has_answers = summary["exact_lp"].notnull() | summary["reference_mean_z"].notnull()
    judges = {
        "exact answers": has_answers,
        "the radial law": summary["pooled_radial_z"].notnull(),
        "the gradient": summary["score_z"].notnull(),
        "other samplers": rival.notnull(),
    }
    errors = [
        xr.ufuncs.hypot(own, truth).where(has_answers),
        summary["score_resolution"].where(judges["the gradient"]),
        xr.ufuncs.hypot(own, rival),
    ]
    return {
        "judged_by": joined(phrase(trusted & applies, name) for name, applies in judges.items()),
        "detectable_bias": reduce(xr.ufuncs.fmin, errors).where(trusted),
    }


def _on_plateau(summary: BareSummary, _: xr.Variable) -> Iterator[Fault]:
    """A chain on a plateau may also be stuck, run off or diverge, so this comes first."""
    count, place = summary["plateau_seeds"], summary["plateau_place"]
    seeds = f"{{:.0f}} of {summary.sizes['seed']} seeds sit on a plateau"
    yield Fault(
        (count > 0) & (place != ""),
        seeds + " of penalty, where the log density is {:.3g}{}",
        "return -inf in place of a penalty, or work in logs in place of a floor, and give a"
        " `start` that is off the plateau",
        (count, summary["plateau_lp"], place),
    )
    yield Fault(
        (count > 0) & (place == ""),
        seeds + ", where the log density is {:.3g}, far below its value elsewhere",
        "give a `start` that is off the plateau; if the code gives a penalty there, make that -inf",
        (count, summary["plateau_lp"]),
    )


def _unfinished(summary: BareSummary, _: xr.Variable) -> Iterator[Fault]:
    absent, why = ~summary["in_grid"], summary["absent_reason"]
    yield Fault(absent & (why != ""), "absent: {}", "", (why,))
    for where, part, remedy in (
        (~absent.all("h"), "h", "add it to the sampler's `h`"),
        (absent.all("h"), "problem", "add it to the target's `dimension`"),
    ):
        reason = f"absent: this {part} is not in the sampler's grid"
        yield Fault(absent & (why == "") & where, reason, remedy)
    cures: dict[str, Wording] = {
        "failed": "mend the cause, which is in `error`, and run again",
        "pending": "run the experiment to its end",
        "stuck": remedies.for_stuck,
    }
    for status, cure in cures.items():
        count = summary[f"{status}_seeds"]
        where = (count > 0) & ~(accuracy.are_many_and_short(summary) & (status == "stuck"))
        yield Fault(where, f"{{}} of {summary.sizes['seed']} seeds {status}", cure, (count,))


def _unsound(summary: BareSummary, _: xr.Variable) -> Iterator[Fault]:
    """Faults that no number of draws would mend."""
    check = summary["failed_check"]
    yield Fault(check != "", "{}", remedies.for_failed_check, (check,), (check,))
    yield from _diverged(summary)
    lost = summary["nan_lost_moves"].fillna(0)
    place, wall = summary["nan_place"].isel(seed=lost.argmax("seed")), summary["wall_place"]
    yield Fault(
        lost.sum("seed") > LOST_MOVES * summary["total_ess"].clip(min=LEAST_ESS),
        "{:,.0f} proposals were NaN, and may be cutting off mass: {}",
        remedies.for_arithmetic,
        (summary["nan_count"].sum("seed"), place),
        (place,),
    )
    reason = "a wall made of NaN, overflow or rounding may be cutting off mass: {}"
    yield Fault(wall != "", reason, remedies.for_arithmetic, (wall,), (wall,))


def _diverged(summary: BareSummary) -> Iterator[Fault]:
    """Divergences. A few at the support's edge are harmless, but any in a funnel mean a bias."""
    share = (summary["divergences"] / summary["draws_made"]).mean("seed")
    count, edge = summary["divergences"].sum("seed"), summary["edge_share"].fillna(0)
    # E-BFMI compares the change in energy from a fresh momentum, about √d, with the energy's
    # whole spread. It is low in a funnel, unless other coordinates dilute it; the slope is not.
    # A single coordinate has no others to narrow.
    dimension, lp_variance = summary["dimension_value"], summary["mcse_lp"] ** 2 * summary["ess_lp"]
    bfmi = (dimension / (dimension / 2 + lp_variance.mean("seed"))).where(dimension > 1)
    allowed = (DIVERGENT_SHARE + PER_EDGE * edge).clip(max=AT_AN_EDGE)
    is_few, is_low = (share > 0) & (share <= allowed), bfmi < LEAST_BFMI
    is_steep = summary["funnel_slope"] > FUNNEL_SLOPE
    fault = _faults_for(remedies.for_divergences, is_steep | is_low, edge > 0)
    reason = "{:.1%} of the steps diverged, where under {:.0%} should"
    yield fault(share > allowed, reason, share, allowed)
    reason = f"{{:,.0f}} of the steps diverged, and E-BFMI is {{:.2f}}, under {LEAST_BFMI}"
    yield fault(is_few & is_low, reason, count, bfmi)
    reason = "{:,.0f} of the steps diverged, and the density narrows along {}"
    neck = coordinate_named(summary, summary["funnel_index"])
    yield fault(is_few & is_steep & ~is_low, reason, count, neck)


def _unmixed(summary: BareSummary, _: xr.Variable, apart: xr.Variable) -> Iterator[Fault]:
    for at in range(summary.sizes["criterion"]):
        yield _late(summary, at)
    ess, rhat, rhat_all = summary["total_ess"], summary["rhat"], summary["rhat_all"]
    yield Fault(rhat.isnull(), "R-hat has not been computed", "run the experiment to its end")

    # In equilibrium R-hat² is about 1 + 2 / ESS, and short chains may have twice that excess.
    is_short = summary["draws_made"].max("seed") < accuracy.LONGEST_SHORT
    floor = ((1 + 4 / summary["ess"].median("seed").clip(min=1)) ** 0.5).where(is_short)
    limit, limit_all = (xr.ufuncs.fmax(floor, usual) for usual in (RHAT_LIMIT, RHAT_ALL_LIMIT))
    radial_ess = 1 / (12 * accuracy.pooled_radial(summary).within ** 2)
    slowest = summary["slowest_column"]
    slowest_name = column_named(summary, slowest).where(
        slowest <= summary.sizes["coordinate"],
        coordinate_named(summary, summary["total_ess_unrecorded_index"]),
    )
    shortfalls = [  # R-hat² - 1 falls as 1/length
        LEAST_ESS / ess,
        FEWEST_RADIAL_DRAWS / radial_ess,
        ((rhat**2 - 1) / (RHAT_LIMIT**2 - 1)).where(rhat >= limit),
        ((rhat_all**2 - 1) / (RHAT_ALL_LIMIT**2 - 1)).where(rhat_all >= limit_all),
    ]
    factor = MARGIN * reduce(xr.ufuncs.fmax, shortfalls)
    seeds = (summary.sizes["seed"] * factor).where((rhat < limit) & (rhat_all < limit_all))
    fault = _faults_for(remedies.for_unmixed, factor, seeds)
    reason = f"ESS over all seeds is {{:.0f}}, under {LEAST_ESS}, for {{}}, counting squares too"
    yield fault(ess < LEAST_ESS, reason, ess // 1, slowest_name)
    name = column_named(summary, summary["rhat_column"])
    yield fault(rhat >= limit, "R-hat is {:#.4g}, not under {:.3g}, for {}", rhat, limit, name)
    name = coordinate_named(summary, summary["rhat_all_index"])
    reason = "split R-hat is {:#.4g} at {}, not under {:.3g}"
    yield fault(rhat.notnull() & ~(rhat_all < limit_all), reason, rhat_all, name, limit_all)
    yield fault(is_short & (apart != ""), "the seeds have not mixed with one another")
    reason = "the radial check is undetermined, with an ESS of {:.0f}"
    yield fault(radial_ess.notnull() & summary["pooled_radial_z"].isnull(), reason, radial_ess // 1)


def _settling_times(summary: BareSummary) -> xr.Variable:
    """Sustained hit times; or the last exit, if no kept draw fails, since a run may be short."""
    hits, exits = summary["sustained_hit"], summary["last_exit"]
    return hits.where(~(exits <= summary["burn_in"]), exits)


def _is_late(summary: BareSummary) -> xr.Variable:
    """Whether over a tenth of the seeds had not settled by the end of burn-in."""
    return 10 * (_settling_times(summary) > summary["burn_in"]).sum("seed") > summary.sizes["seed"]


def _late(summary: BareSummary, criterion: int) -> Fault:
    """Seeds that met a criterion only after burn-in. A run that lacks it has NaN, and passes."""
    hits, seeds = _settling_times(summary).isel(criterion=criterion), summary.sizes["seed"]
    usual = hits.reduce(np.quantile, "seed", q=0.9, method="inverted_cdf")
    return Fault(
        _is_late(summary).isel(criterion=criterion),
        f"{{}} of {seeds} seeds had not settled within criterion {{}} by the end of burn-in",
        remedies.for_late,
        ((hits > summary["burn_in"]).sum("seed"), summary["criterion_value"][criterion]),
        (usual, summary["burn_in"] + summary["draws"]),
    )


def _wrong(summary: BareSummary, _: xr.Variable) -> Iterator[Fault]:
    quantiles = summary["pooled_q05"].where(summary["coordinate_index"].notnull())
    has_whole_states = ((quantiles % 1).max("coordinate") == 0) & summary["score_z"].notnull()
    by_reference = summary["truth"] == "reference"
    wrong = _faults_for(remedies.for_wrong, has_whole_states, by_reference)
    radial_z, lp_z, mean_z = summary["pooled_radial_z"], summary["lp_z"], abs(summary["mean_z"])
    yield wrong(abs(radial_z) >= Z_LIMIT, "the radial check gives z = {:.1f}", radial_z)
    yield wrong(abs(lp_z) >= Z_LIMIT, "mean lp is {:.1f} standard errors from exact", abs(lp_z))
    # One very noisy seed can widen the pooled error enough to excuse all the others.
    own_error = (summary["mcse_lp"] ** 2 + summary["exact_lp_se"] ** 2) ** 0.5
    own_z = abs(summary["mean_lp"] - summary["exact_lp"]) / own_error
    astray = (own_z >= Z_LIMIT).sum("seed")
    yield wrong(
        (2 * astray >= summary.sizes["seed"]) & (abs(lp_z) < Z_LIMIT),
        "mean lp is over 4 standard errors from exact in {} of the seeds",
        astray,
    )
    worst = mean_z.fillna(0).argmax("coordinate")
    limit = z_limit(2 * summary["dimension_value"])
    yield wrong(  # the stored draws may show what the probes do not
        (mean_z.max("coordinate") >= z_limit(mean_z.count("coordinate")))
        & ~(summary["reference_mean_z"] >= limit),
        "the mean of {} is {:.1f} standard errors from exact",
        summary["coordinate_name"].isel(coordinate=worst),
        mean_z.max("coordinate"),
    )
    truth = xr.where(by_reference, "the reference's", "exact")
    for check, reason in {
        "reference_mean": "the mean of {} is {:.1f} standard errors from {}",
        "reference_spread": "the spread of {} is {:.1f} standard errors from exact",
        "score": "the draws of {} do not fit the density's gradient, by {:.1f} standard errors",
    }.items():
        z = summary[f"{check}_z"]
        name = coordinate_named(summary, summary[f"{check}_index"])
        yield wrong(z >= limit, reason, name, z, truth)
    for quantity, pooled in {
        "mean lp": accuracy.pooled_lp(summary),
        "the radial check": accuracy.pooled_radial(summary),
    }.items():
        yield wrong(
            pooled.discordant,
            f"seeds differ in {quantity} by {{:.1f}} times their standard errors",
            pooled.between / pooled.within,
        )


def _disputed(summary: BareSummary, sound: xr.Variable, read: ReadMoments) -> Iterator[Fault]:
    """Cells that disagree. Both passed every other check, so nothing says which is right."""

    def reason(rival: str, h: float, quantity: str, z: float) -> str:
        cell = rival if math.isnan(h) else f"{rival} at h = {h:g}"
        return f"it disagrees with {cell} on {quantity}, by {z:.1f} standard errors"

    sampler, h, quantity, z = disputes(summary, sound, read)
    remedy = "check both kernels, and look for a mode that one of them misses"
    yield Fault(z.notnull(), reason, remedy, (sampler, h, quantity, z))


def _nonfinite_monitor(summary: BareSummary, _: xr.Variable) -> Iterator[Fault]:
    """A Stan program's generated quantities may rightly be NaN, as for a missing value."""
    outlines = summary["parameters"]
    is_excused = outlines.copy(data=np.vectorize(is_stan, [bool])(outlines.values))
    counts = summary["nonfinite_draws"].sum("seed")
    name = column_named(summary, largest_at(counts, "coordinate"))
    yield Fault(
        (counts.max("coordinate") > 0) & ~is_excused,
        "the monitored value `{}` is NaN or infinite in {:,.0f} draws; the coordinates are sound",
        "make `monitor` give finite values at every x",
        (name, counts.max("coordinate")),
    )
