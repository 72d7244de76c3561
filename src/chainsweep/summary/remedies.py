"""What to change when a cell is not trusted. No advice repeats a setting that is already made."""

import json
import math
from types import SimpleNamespace

import numpy as np
import xarray as xr

from chainsweep.summary.accuracy import LONGEST_SHORT, are_many_and_short
from chainsweep.summary.bare import BareSummary, at_positions, largest_at
from chainsweep.summary.messages import Wording, column_named, coordinate_named, phrase

Symptoms = SimpleNamespace  # one cell's values of what `symptoms_of` lists
MARGIN = 2  # a factor on any suggested length, since a short run overestimates its ESS
MOST_FACTOR, MOST_DRAWS = 100, 1e9  # a longer run than this is never asked for
ASTRONOMICAL = 1e50
APART = 4.0  # standard deviations of a typical seed
SCATTERED = 1.5  # an R-hat
FUNNEL_SLOPE = 1.4  # a coordinate's own skew gives up to 1, and each that it scales adds more
DECLARE_DISCRETE = "if the states are discrete, write `discrete = True` in the model's file"


def symptoms_of(summary: BareSummary) -> dict[str, xr.Variable]:
    """The symptoms of every cell, from which a remedy is worded for those that need one."""
    is_coordinate = summary["coordinate_index"].notnull()
    mean, sd = (summary[f"posterior_{name}"].where(is_coordinate) for name in ("mean", "sd"))
    step, ess = summary["median_step"], summary["ess"].median("seed")
    rhat, relative_spread = summary["rhat_all"], (sd / abs(mean)).max(["seed", "coordinate"])
    runaway, apart = _runaway(summary, mean, sd), _apart(summary, mean, sd)
    walkers, draws = summary["walkers"].max("seed"), summary["draws"]
    tuned = (summary["runs_once"] == 1) & step.notnull()
    neck = coordinate_named(summary, summary["funnel_index"])  # along which a funnel narrows
    return {
        "sampler": summary["sampler_title"],
        "options": summary["sampler_options"],  # as JSON
        "tuned": tuned,
        "sets_h": (step > 0) & ~tuned,  # a sampler that has no h has neither
        "step": step,
        "acceptance": summary["acceptance"].mean("seed"),
        "biased": summary["biased"] == 1,
        "walkers": walkers,
        "are_short": are_many_and_short(summary) | ((walkers > 1) & (draws < LONGEST_SHORT)),
        "draws": draws,
        "budget": summary["budget"],  # in calls; NaN if the file gives `draws`
        "ess": ess,  # of a typical run
        "runs_off": (step >= ASTRONOMICAL) | (runaway != ""),
        "hardly_moves": (relative_spread < 1e-9) | ((rhat > 10) & (ess < 20)),
        "has_modes": ((rhat > 1.2) & (ess > 100)) | (apart != ""),
        "runaway": runaway,  # these three say where, and are empty if that is not known
        "apart": apart,
        "neck": neck.where(summary["funnel_slope"] > FUNNEL_SLOPE, ""),
        "is_scattered": rhat > SCATTERED,  # too much for the seeds' spread to show a funnel
        "dimension": summary["dimension_value"],
        "scale_ratio": summary["widest_over_narrowest"],  # of the next two coordinates' sds
        "widest": coordinate_named(summary, summary["widest_index"]),
        "narrowest": coordinate_named(summary, summary["narrowest_index"]),
    }


def worded(
    symptoms: dict[str, xr.Variable], where: xr.Variable, remedy: Wording, *clues: xr.Variable
) -> xr.Variable:
    """A `remedy` that is a function takes a cell's `Symptoms`, and then its values of `clues`."""
    if isinstance(remedy, str):
        return phrase(where, remedy, *clues)

    def write(*row: object) -> str:
        cell = Symptoms(**dict(zip(symptoms, row, strict=False)))
        first = "" if remedy in (for_failed_check, for_arithmetic) else _for_wrong_place(cell)
        return first or remedy(cell, *row[len(symptoms) :])

    return phrase(where, write, *symptoms.values(), *clues)


def _runaway(summary: BareSummary, mean: xr.Variable, sd: xr.Variable) -> xr.Variable:
    """A coordinate of astronomical size, or huge in some seeds and far smaller in others."""
    size = xr.ufuncs.fmax(abs(mean), sd)
    most, least = size.max("seed"), size.where(size > 0).min("seed")
    grows = (most >= ASTRONOMICAL) | ((most > 1e9) & (most > 1e6 * least))
    shrinks = (least < 1 / ASTRONOMICAL) & (most > 1e6 * least)
    reached = most.where(grows, least)
    at = largest_at(abs(xr.ufuncs.log(reached)).where(grows | shrinks, 0), "coordinate")
    fields = column_named(summary, at), at_positions(reached, "coordinate", at)
    return phrase((grows | shrinks).any("coordinate"), "{} runs away to {:.0e}", *fields)


def _apart(summary: BareSummary, mean: xr.Variable, sd: xr.Variable) -> xr.Variable:
    """The seed that lies furthest from the typical one, if at least half lie near that."""
    typical = mean.reduce(np.quantile, "seed", q=0.5, method="inverted_cdf")
    typical = typical.fillna(mean.min("seed"))  # where a seed has failed
    distance = (abs(mean - typical) / xr.ufuncs.fmax(sd.median("seed"), summary["mcse"])).fillna(0)
    counts = (distance > APART).sum("seed")
    distance = distance.where(2 * counts <= summary.sizes["seed"], 0)
    at = largest_at(distance.max("seed"), "coordinate")
    mean, distance, *others = (
        at_positions(each, "coordinate", at) for each in (mean, distance, typical, counts)
    )
    seed = largest_at(distance, "seed")

    def write(seed: int, name: str, own: float, usual: float, count: int) -> str:
        digits = 3 + max(0, int(math.log10(max(abs(own), abs(usual)) / abs(own - usual))))
        return (
            f"seed {seed}{f', with {count - 1} more,' * (count > 1)} sits apart, at {name} ="
            f" {own:.{digits}g} against {usual:.{digits}g}"
        )

    label = at_positions(summary["seed"], "seed", seed) if "seed" in summary else seed
    mixes = summary["ess"].median("seed") > (summary["draws"] / 5).clip(max=20)
    found = mixes & (distance.max("seed") > APART)
    own = at_positions(mean, "seed", seed)
    return phrase(found, write, label, column_named(summary, at), own, *others)


def _for_wrong_place(cell: Symptoms) -> str:
    """For chains that run off or keep to separate modes. That causes most other symptoms too."""
    if cell.runs_off:
        what = cell.runaway or "the chain runs off without bound"
        return f"{what}, so the target may be improper: check its priors"
    if not cell.has_modes or cell.hardly_moves:
        return ""
    what = cell.apart or "each seed keeps to a place of its own"
    crossing = "use a sampler that crosses between them"
    if cell.sampler == "tempering":
        crossing = "lower `hottest` and add `rungs`"
    return (
        f"{what}, so the target may have several modes: {crossing}, or if one mode holds all the"
        " mass, start there or raise `tries`"
    )


def _options(*options: str) -> str:
    return ", or ".join(filter(None, options))


def _smaller_steps(cell: Symptoms) -> str:
    aim = json.loads(cell.options or "{}").get("target_acceptance")
    if not cell.tuned:
        return "lower h" * cell.sets_h
    if not aim:
        return f"in place of the tuned step size, try `h: {cell.step / 4:.2g}`"
    reached = max(aim, cell.acceptance)  # `nuts` raises its own aim when steps diverge
    return f"set `target_acceptance: {0.9 if reached < 0.85 else 0.99}`" * (reached < 0.985)


def _reparameterise(cell: Symptoms) -> str:
    if cell.dimension == 1:
        return "look for a kink or a sharp bend in the density, such as a clip makes, and smooth it"
    funnel = f"has a funnel in {cell.neck}" if cell.neck else "may have a funnel"
    if cell.is_scattered:
        return (
            "the seeds have not met, so start nearer the posterior or raise burn-in; failing that,"
            f" the target {funnel.replace('has', 'may have', 1)}, so reparameterise it"
        )
    walnuts = "use the sampler walnuts, or " * (cell.sampler != "walnuts")
    return f"the target {funnel}, so {walnuts}reparameterise it, as by non-centring a hierarchy"


def for_failed_check(_: Symptoms, failure: str) -> str:
    if "`discrete = True`" in failure:
        return DECLARE_DISCRETE
    return "mend the sampler, and try it with `chainsweep check`"


def for_arithmetic(_: Symptoms, place: str) -> str:
    if place.endswith("rounds to it"):
        return (
            "floats cannot hold such values: make its logarithm or logit the parameter, or give it"
            " a prior with less mass at the bound"
        )
    return (
        "rewrite the code so that it gives a number there, as by working in logs (`logpdf`,"
        " `logsf`, `log_expit`, `logaddexp`); or if the support does end there, declare that bound"
    )


def for_stuck(cell: Symptoms) -> str:
    longer = "raise burn-in" * (cell.tuned or cell.walkers > 1)
    return _options("try another start", "lower h" * cell.sets_h, longer)


def for_divergences(cell: Symptoms, is_funnel: bool, has_edge: bool) -> str:
    if has_edge and not is_funnel:
        declare = "declare the support's bounds in `parameters`, and give -inf for any penalty"
        return _options(declare, _smaller_steps(cell))
    if is_funnel or not (smaller := _smaller_steps(cell)):
        return _reparameterise(cell)
    return f"{smaller}; if divergences remain, {_reparameterise(cell)}"


def for_late(_: Symptoms, time: float, length: float) -> str:
    """For a burn-in too short: nine seeds in ten had settled by `time`, in runs of `length`."""
    if math.isinf(time):
        return f"raise burn-in beyond {length:,.0f} steps, or start nearer"
    return f"raise burn-in to about {_about(MARGIN * time)} steps"


def for_wrong(cell: Symptoms, has_whole_states: bool, by_reference: bool) -> str:
    if has_whole_states:
        return f"the draws are whole numbers: {DECLARE_DISCRETE}"
    if cell.biased:
        return f"this sampler is biased: {_options(_smaller_steps(cell), 'use an exact one')}"
    doubt = "see that the `reference` is of this very model and data; else " * by_reference
    checks = "check the kernel and its proposal's tails, look for a missed mode, or raise burn-in"
    return doubt + checks


def for_unmixed(cell: Symptoms, factor: float, seeds: float) -> str:
    """For runs that are `factor` times too short. `seeds`, unless NaN, would be enough instead."""
    if cell.are_short and factor > MOST_FACTOR / 10:
        return "the chains drift, or are not seen to forget their starts: raise burn-in and draws"
    if cell.scale_ratio >= 4:
        learnt = json.loads(cell.options or "{}").get("preconditioned")
        learn = "use `preconditioned: auto` with a long burn-in" * (learnt is not None)
        if learnt in ("auto", "diagonal"):
            learn = "raise burn-in, in which they are learnt"
        return (
            f"the scales differ, {cell.widest} being at least {cell.scale_ratio:.2g} times as wide"
            f" as {cell.narrowest}: {_options(learn, 'rescale the parameters')}, and see that"
            f" {cell.widest} has a proper prior"
        )
    other = "try another h or sampler" if cell.sets_h else "try another sampler"
    if cell.hardly_moves:
        return f"the chain hardly moves: {_options('raise burn-in' * cell.tuned, other)}"
    lengthen, slow = _lengthen(cell, factor, seeds), cell.ess < cell.draws / 100
    if slow and cell.neck:
        cause = _reparameterise(cell)
    elif slow and cell.sets_h and cell.acceptance > 0.9 and not cell.biased:  # which accepts all
        cause = "nearly all proposals are accepted: raise h (or the target may be improper)"
    elif slow and cell.sets_h and cell.acceptance < 0.05:
        cause = "few proposals are accepted: lower h"
    else:
        more = "more draws" if math.isnan(cell.budget) else "a larger `budget`"
        return lengthen or f"it mixes too slowly for {more} to help: {other}"
    return _options(cause, lengthen)


def _lengthen(cell: Symptoms, factor: float, seeds: float) -> str:
    if not (factor <= MOST_FACTOR and factor * cell.draws <= MOST_DRAWS):
        return ""
    length = "the `budget`"
    if math.isnan(cell.budget):
        length = f"the draws ({_about(factor * cell.draws)})"
    longer = f"take about {_about(factor)} times {length}"
    if math.isnan(seeds):
        return f"{longer} and more burn-in"
    return f"{longer}, or {_about(seeds)} seeds"


def _about(number: float) -> str:
    """Write a number to two significant figures."""
    return f"{float(f'{number:.2g}'):,.0f}"
