"""Each sampler's best trusted step size, its efficiency there, and the samplers' ranking."""

from typing import Any

import pandas as pd
import xarray as xr

from chainsweep.summary import measures
from chainsweep.summary.bare import BareSummary, numbered, repeated
from chainsweep.summary.measures import HeldOut, Measure, costs, held_out_mean, is_lower_bound
from chainsweep.summary.messages import joined, phrase


def best(summary: BareSummary) -> tuple[dict[str, Any], dict[str, HeldOut]]:
    """The summary's variables on the best h, and the values that `scaling` fits slopes to."""
    trusted, ess = summary["trusted"], summary["column_ess"]
    jumps = Measure(repeated(summary["esjd"], column=1))
    hits = Measure(repeated(measures.slowest_hit(summary), column=1), measures.median, -1, 1.0)
    per_call = measures.ess_per_call(summary)
    choice, furthest = per_call.choose(trusted), jumps.choose(summary["esjd_is_measured"])
    rates = {unit: Measure(ess / cost) for unit, cost in costs(summary).items()}
    held_out = {
        "scaling": choice.held_out(rates["step"]),
        "esjd": furthest.held_out(jumps),
        "hit": hits.choose(trusted).held_out(hits),
    }

    h, acceptance = summary["cell_h"], summary["acceptance"].mean("seed")
    answers = {
        "is_best": trusted & (choice.on_all == xr.Variable("h", range(summary.sizes["h"]))),
        "best_h": choice.of_cell(h),
        "best_step": choice.of_cell(summary["median_step"]),
        "best_acceptance": choice.of_cell(acceptance),
        "best_esjd": held_out["esjd"].out_of_sample.overall(),
        "best_esjd_h": furthest.of_cell(h),
        "best_esjd_acceptance": furthest.of_cell(acceptance),
        "best_hit": held_out["hit"].out_of_sample.overall(),
    }
    weights = measures.chances(choice, per_call)
    for unit, rate in rates.items():
        name = f"best_ess_per_{unit}"
        answers[name], answers[f"{name}_se"] = held_out_mean(choice, rate, weights)
    draws = choice.of_cell(summary["draws"])
    mean_ess = answers["best_ess_per_step"] * draws
    answers["best_is_lower_bound"] = is_lower_bound(summary, mean_ess, draws) | (
        answers["is_best"] & summary["mean_is_lower_bound"]
    ).any("h")

    exact, compiled = summary["biased"] == 0, ~(summary["compiled"] == 0).any(["h", "seed"])
    answers["rank"] = places(answers["best_ess_per_call"].where(exact), "sampler")
    timed = exact & compiled & trusted.any("h")
    per_second = answers["best_ess_per_second"].where(timed & _on_one_cpu(summary, timed & trusted))
    answers["rank_by_seconds"] = places(per_second, "sampler")
    return answers | _advice(BareSummary(summary | answers, summary.sizes)), held_out


def _on_one_cpu(summary: BareSummary, cells: xr.Variable) -> xr.Variable:
    """For each problem, whether one processor timed all the runs of these cells."""
    cpus = summary["cpu"]
    codes, runs = numbered(cpus).where(cells), ["sampler", "h", "seed"]
    return (codes.min(runs) == codes.max(runs)) & ~(cells & (cpus == "")).any(runs)


def places(values: xr.Variable, dim: str) -> xr.Variable:
    """From 1 for the largest along a dim. Ties share the better place, and NaN has none."""
    values = values.transpose(dim, ...)
    table = pd.DataFrame(values.values.reshape(len(values), -1))
    return values.copy(data=table.rank(method="min", ascending=False).values.reshape(values.shape))


def _advice(summary: BareSummary) -> dict[str, Any]:
    h, step, trusted = summary["best_h"], summary["best_step"], summary["trusted"]
    found, once, in_grid = trusted.any("h"), summary["runs_once"] == 1, summary["in_grid"]
    grid = summary["h_value"].where(in_grid & ~once)
    largest = h * summary["largest_step"] / step
    is_searched = grid.count("h") > 1  # a single h was meant, and is not the edge of a search
    lowest = is_searched & (h == grid.min("h"))
    highest = is_searched & (h == grid.max("h")) & (step < summary["largest_step"])
    nearest = summary["total_ess"].fillna(-1).where(in_grid, -2).argmax("h")
    is_biased_up = (trusted.sum("h") > 1) & ~once & (summary.sizes["seed"] == 1)
    hidden, is_run = summary["best_is_lower_bound"], in_grid.any("h")
    reasons = [
        phrase(~is_run, "{}", summary["trust_reason"].isel(h=0)),
        phrase(is_run & ~found, "no cell is trusted: {}", summary["trust_reason"].isel(h=nearest)),
        phrase(found & once & h.isnull(), "the sampler has no step size"),
        phrase(found & once & h.notnull(), "this is the median over seeds of the tuned step size"),
        phrase(lowest, "it is the smallest h in the grid"),
        phrase(highest, "it is the largest h in the grid"),
        phrase(
            is_biased_up,
            "with one seed, the run that won also gives the efficiency, which flatters",
        ),
        phrase(hidden, "thinning hides some of its ESS"),
    ]
    remedies = [
        phrase(~found, "{}", summary["trust_remedy"].isel(h=nearest)),
        phrase(lowest, "add h = {:.3g} and {:.3g}", h / 4, h / 2),
        phrase(highest, _larger_steps, h, largest),
        phrase(is_biased_up, "add seeds"),
        phrase(hidden, "lower `record.thin`"),
    ]
    return {
        "best_h_at_edge": lowest | highest,
        "best_h_reason": joined(reasons),
        "best_h_remedy": joined(remedies),
    }


def _larger_steps(h: float, largest: float) -> str:
    """Twice and four times h, within the sampler's limit even once rounded."""
    limit = largest if float(f"{largest:.3g}") <= largest else 0.995 * largest
    values = dict.fromkeys(f"{min(factor * h, limit):.3g}" for factor in (2, 4))
    return f"add h = {' and '.join(values)}"
