"""Whether to believe a cell: every check that applies, over all its seeds."""

import math
import operator
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from chainsweep.diagnostics.concentration import FEWEST_RADIAL_DRAWS
from chainsweep.diagnostics.moments import Z_LIMIT, z_limit
from chainsweep.summary import accuracy
from chainsweep.summary.agreement import ReadMoments, disputes
from chainsweep.summary.efficiency import total_ess
from chainsweep.summary.known import Known, largest_at
from chainsweep.summary.messages import (
    Wording,
    about,
    column_named,
    coordinate_named,
    joined,
    numbered,
    phrase,
)
from chainsweep.summary.remedies import MARGIN, incurable_causes, mixing_remedy

RHAT_LIMIT, RHAT_ALL_LIMIT, LEAST_ESS = 1.05, 1.1, 400
DIVERGENT_SHARE = 0.01  # of the steps after burn-in
LEAST_BFMI = 0.5  # below it no step may diverge; a normal has 1
LOST_MOVES = 0.01  # to NaNs, for each effective draw


class Fault(NamedTuple):
    """Where a check fails. `fields` fill in both the reason and the remedy."""

    where: xr.Variable
    reason: Wording
    remedy: Wording
    fields: tuple[xr.Variable, ...] = ()


def trust(summary: Known, read_moments: ReadMoments) -> dict[str, Any]:
    """Report only the first stage of checks that a cell fails, since later ones depend on it."""
    trusted = xr.ones_like(summary["rhat"], bool)
    reasons, remedies = [], []
    disputed = partial(_disputed, read_moments=read_moments)
    for stage in _unfinished, _unsound, _unmixed, _wrong, disputed, _unreadable:
        judged = trusted
        for where, reason, remedy, fields in stage(summary, judged):
            failing = judged & where
            reasons.append(phrase(failing, reason, *fields))
            remedies.append(phrase(failing, remedy, *fields))
            trusted = trusted & ~failing
        if stage is _unmixed:
            unmixed = judged & ~trusted
    incurable = reduce(operator.or_, incurable_causes(summary), _is_late(summary).any("criterion"))
    return {
        "is_only_unmixed": unmixed,  # for later steps, and not kept in the summary
        "lacks_draws": unmixed & ~incurable,
        "trusted": trusted,
        "trust_reason": joined(reasons),
        "trust_remedy": joined(remedies),
        "detectable_bias": xr.full_like(summary["rhat"], np.nan),
        "judged_by": _judges(summary, trusted),
    }


def _judges(summary: Known, trusted: xr.Variable) -> xr.Variable:
    # Only another kind of sampler counts, since two settings of one would share its bugs.
    titles = numbered(summary["sampler_title"])
    witnesses = titles.where((trusted & (summary["biased"] == 0)).any("h"))
    judges = {
        "exact answers": summary["exact_lp"].notnull() | summary["reference_mean_z"].notnull(),
        "the radial law": summary["pooled_radial_z"].notnull(),
        "the gradient": summary["score_z"].notnull(),
        "other samplers": (witnesses.min("sampler") < titles) | (witnesses.max("sampler") > titles),
    }
    return joined(phrase(trusted & applies, name) for name, applies in judges.items())


def _unfinished(summary: Known, _: xr.Variable) -> Iterator[Fault]:
    absent, why = summary["status"].isel(seed=0) == "absent", summary["absent_reason"]
    yield Fault(absent & (why != ""), "absent: {}", "", (why,))
    for where, part, remedy in (
        (~absent.all("h"), "h", "add it to the sampler's `h`"),
        (absent.all("h"), "problem", "add it to the target's `dimension`"),
    ):
        reason = f"absent: this {part} is not in the sampler's grid"
        yield Fault(absent & (why == "") & where, reason, remedy)
    for status, remedy in {
        "failed": "mend the cause, which is in `error`, and run again",
        "pending": "run the experiment to its end",
        "stuck": "try another start, a smaller step size if it has one, or for an ensemble more"
        " burn-in",
    }.items():
        count = summary[f"{status}_seeds"]
        yield Fault(count > 0, f"{{}} of {summary.sizes['seed']} seeds {status}", remedy, (count,))


def _unsound(summary: Known, _: xr.Variable) -> Iterator[Fault]:
    """Faults that no number of draws would mend."""
    check = summary["failed_check"]
    yield Fault(check != "", "{}", "mend the sampler, and try it with `chainsweep check`", (check,))
    share = (summary["divergences"] / summary["draws_made"]).mean("seed")
    yield Fault(
        share > DIVERGENT_SHARE,
        f"{{:.1%}} of the steps diverged, over the {DIVERGENT_SHARE:.0%} allowed",
        "lower h; if divergences remain, the target may have a funnel, so reparameterise it",
        (share,),
    )
    # E-BFMI compares the change in energy from a fresh momentum, about √d, with the energy's
    # whole spread. It is low in a funnel, where that spread is far wider.
    dimension, lp_variance = summary["dimension_value"], summary["mcse_lp"] ** 2 * summary["ess_lp"]
    bfmi = dimension / (dimension / 2 + lp_variance.mean("seed"))
    yield Fault(
        (share > 0) & (share <= DIVERGENT_SHARE) & (bfmi < LEAST_BFMI),
        f"{{:,.0f}} of the steps diverged, and E-BFMI is {{:.2f}}, under {LEAST_BFMI}",
        "the target may have a funnel, so reparameterise it, as by non-centring a hierarchy",
        (summary["divergences"].sum("seed"), bfmi),
    )
    lost = summary["nan_lost_moves"].fillna(0)
    yield Fault(
        lost.sum("seed") > LOST_MOVES * summary["total_ess"].clip(min=LEAST_ESS),
        "{:,.0f} proposals were NaN, and may be cutting off mass: {}",
        "make the code give a number there, or -inf if the point is outside the support",
        (summary["nan_count"].sum("seed"), summary["nan_place"].isel(seed=lost.argmax("seed"))),
    )


def _unmixed(summary: Known, judged: xr.Variable) -> Iterator[Fault]:
    for at in range(summary.sizes["criterion"]):
        yield _late(summary, at)
    ess, rhat, rhat_all = summary["total_ess"], summary["rhat"], summary["rhat_all"]
    yield Fault(rhat.isnull(), "R-hat has not been computed", "run the experiment to its end")

    radial_ess = 1 / (12 * accuracy.pooled_radial(summary).within ** 2)
    slowest = total_ess(summary).fillna(np.inf).argmin("column")
    slowest_name = column_named(summary, slowest).where(
        slowest <= summary.sizes["coordinate"],
        coordinate_named(summary, summary["total_ess_unrecorded_index"]),
    )
    checks = [
        (
            ess < LEAST_ESS,
            f"ESS over all seeds is {{:.0f}}, under {LEAST_ESS}, for {{}}",
            (ess // 1, slowest_name),
        ),
        (
            rhat >= RHAT_LIMIT,
            f"R-hat is {{:#.4g}}, not under {RHAT_LIMIT}, for {{}}",
            (rhat, column_named(summary, summary["rhat_column"])),
        ),
        (
            rhat.notnull() & ~(rhat_all < RHAT_ALL_LIMIT),
            f"split R-hat is {{:#.4g}} at {{}}, not under {RHAT_ALL_LIMIT}",
            (rhat_all, coordinate_named(summary, summary["rhat_all_index"])),
        ),
        (
            radial_ess.notnull() & summary["pooled_radial_z"].isnull(),
            "the radial check is undetermined, with an ESS of {:.0f}",
            (radial_ess // 1,),
        ),
    ]
    shortfalls = [  # R-hat² - 1 falls as 1/length
        LEAST_ESS / ess,
        FEWEST_RADIAL_DRAWS / radial_ess,
        (rhat**2 - 1) / (RHAT_LIMIT**2 - 1),
        (rhat_all**2 - 1) / (RHAT_ALL_LIMIT**2 - 1),
    ]
    factor = MARGIN * reduce(xr.ufuncs.fmax, shortfalls)
    seeds_would_do = (rhat < RHAT_LIMIT) & (rhat_all < RHAT_ALL_LIMIT)
    seeds = (summary.sizes["seed"] * factor).where(seeds_would_do)
    unmixed = judged & reduce(operator.or_, [where for where, *_ in checks])
    remedy = mixing_remedy(summary, unmixed, factor, seeds)
    for where, reason, fields in checks:
        yield Fault(where, reason, lambda *row: row[-1], (*fields, remedy))


def _is_late(summary: Known) -> xr.Variable:
    """Whether over a tenth of the seeds had not settled by the end of burn-in."""
    return 10 * (summary["sustained_hit"] > summary["burn_in"]).sum("seed") > summary.sizes["seed"]


def _late(summary: Known, criterion: int) -> Fault:
    """One criterion. Its times are NaN, and so never late, in a run that lacks it."""
    hits, seeds = summary["sustained_hit"].isel(criterion=criterion), summary.sizes["seed"]
    label = summary["criterion_value"][criterion]
    late = (hits > summary["burn_in"]).sum("seed")
    usual = hits.reduce(np.quantile, "seed", q=0.9, method="inverted_cdf")

    def remedy(_late: int, _label: str, time: float, length: float) -> str:
        if math.isinf(time):
            return f"raise burn-in beyond {length:,.0f} steps, or start nearer"
        return f"raise burn-in to about {about(MARGIN * time)} steps"

    return Fault(
        _is_late(summary).isel(criterion=criterion),
        f"{{}} of {seeds} seeds had not settled within criterion {{}} by the end of burn-in",
        remedy,
        (late, label, usual, summary["burn_in"] + summary["draws"]),
    )


def _wrong(summary: Known, _: xr.Variable) -> Iterator[Fault]:
    def remedy(*row: Any) -> str:
        if row[-1]:
            return "this sampler is biased: a smaller step size lessens that"
        return "check the kernel and its proposal's tails, look for a missed mode, or raise burn-in"

    def wrong(where: xr.Variable, reason: str, *fields: xr.Variable) -> Fault:
        return Fault(where, reason, remedy, (*fields, summary["biased"]))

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
    for check, reason in {
        "reference_mean": "the mean of {} is {:.1f} standard errors from exact",
        "reference_spread": "the spread of {} is {:.1f} standard errors from exact",
        "score": "the draws of {} do not fit the density's gradient, by {:.1f} standard errors",
    }.items():
        z = summary[f"{check}_z"]
        yield wrong(z >= limit, reason, coordinate_named(summary, summary[f"{check}_index"]), z)
    for name, pooled in {
        "mean lp": accuracy.pooled_lp(summary),
        "the radial check": accuracy.pooled_radial(summary),
    }.items():
        yield wrong(
            pooled.discordant,
            f"seeds differ in {name} by {{:.1f}} times their standard errors",
            pooled.between / pooled.within,
        )


def _disputed(summary: Known, sound: xr.Variable, read_moments: ReadMoments) -> Iterator[Fault]:
    """Both sides have passed every other check, so nothing says which is right."""

    def reason(rival: str, h: float, quantity: str, z: float) -> str:
        cell = rival if math.isnan(h) else f"{rival} at h = {h:g}"
        return f"it disagrees with {cell} on {quantity}, by {z:.1f} standard errors"

    found = disputes(summary, sound, read_moments)
    remedy = "check both kernels, and look for a mode that one of them misses"
    yield Fault(found.z.notnull(), reason, remedy, found)


def _unreadable(summary: Known, _: xr.Variable) -> Iterator[Fault]:
    counts = summary["nonfinite_draws"].sum("seed")
    name = column_named(summary, largest_at(counts, "coordinate"))
    yield Fault(
        counts.max("coordinate") > 0,
        "the monitored value `{}` is NaN or infinite in {:,.0f} draws; the coordinates are sound",
        "make `monitor` give finite values at every x",
        (name, counts.max("coordinate")),
    )
