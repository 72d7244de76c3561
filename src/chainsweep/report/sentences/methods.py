"""A paragraph of methods that says only what is true of the experiment at hand."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from chainsweep.diagnostics.error import LOW_ERROR, ROUGHEST_TRUTH
from chainsweep.diagnostics.meeting import CONTRACTING
from chainsweep.diagnostics.moments import Z_LIMIT
from chainsweep.prose import counted
from chainsweep.report.comparison import BY_ERROR, MethodComparison
from chainsweep.report.figures.sheets import MOST_PICTURED
from chainsweep.report.formatting import clipped, is_odd_power_of_root_2, listed, written
from chainsweep.report.view import CALL, View, open_run
from chainsweep.store.manifests import Manifest
from chainsweep.store.results import Results
from chainsweep.summary import trust
from chainsweep.summary.accuracy import LARGEST_ERROR

STARTS = {
    "own": "the target's own start",
    "stationary": "an exact draw from the target",
    "mode": "the mode",
}
ROUTES = {  # by the summary's `compiled_by`
    "tracer": "compiled by chainsweep's tracer",
    "numba": "compiled by Numba",
    "stanli": "evaluated by stanli, an interpreter of Stan",
    "pytensor": "compiled by PyTensor",
    "jax": "compiled by JAX",
    "python": "run as plain Python",
}


def methods(view: View, manifest: Manifest, results: Results) -> str:
    chains = *_design(view, manifest), *_measures(view, results), *_trust(view)
    answers = *_coupling(manifest), *_answers(view), *_comparison(MethodComparison(view))
    return " ".join([*chains, *answers])


def made_by(view: View, manifest: Manifest) -> dict[str, str]:
    """The versions and CPUs that made the runs, which may be older than the summary."""
    versions = json.loads(view.summary.attrs["versions"])
    if not versions:  # no run has finished
        return manifest["versions"]
    cpus = sorted({*view.summary["cpu"].values.flat} - {""})
    return {part: listed(found, 8) for part, found in (versions | {"CPU": cpus}).items() if found}


def _span(values: Iterable[float]) -> str:
    low, *others = sorted(set(values))
    return f"{low:,.0f} to {others[-1]:,.0f}" if others else f"{low:,.0f}"


def _start(setup: Mapping[str, Any]) -> str:
    if (start := str(setup["start"])) != "far":
        return STARTS.get(start, "a given point")
    if setup["parameters"]:
        return "a uniform point between -2 and 2 in each free coordinate"
    has_mode = any(name.startswith("radial") for name in setup["criterion"])
    return "a random point" + " far from the mode" * has_mode


def _targets(view: View, title: str) -> str:
    def values(part: View, key: str) -> str:
        taken = sorted({*part.cells[key]}, key=view.values(key).index)
        return f"{key} {listed(map(written, taken), 12)}"

    keys = [*view.swept_within, "dimension"]
    targets = [
        f"{label or title} ({'; '.join(values(part, key) for key in keys)})"
        for label, part in view.targets.items()
    ]
    return f"the target{'s' * (len(targets) > 1)} {listed(targets, MOST_PICTURED)}"


def _design(view: View, manifest: Manifest) -> Iterator[str]:
    setup, cells = manifest["setups"][0], view.cells
    names = listed((clipped(label) for label in view.samplers), 12)
    yield (
        f"We ran {names} on {_targets(view, setup['target_title'])}, using"
        f" chainsweep {made_by(view, manifest)['chainsweep']}, with"
        f" {counted(view.summary.sizes['seed'], 'seed')} for each setting."
    )
    if pairs := len(view.absent):
        yield f"We left out {counted(pairs, 'pair')} of a sampler and a problem that cannot work."
    start = " or ".join(dict.fromkeys(map(_start, manifest["setups"])))
    length = f"{_span(cells['draws'].dropna())} more" if cells["draws"].count() else "more"
    if view.has("budget"):
        length = f"as many as {_span(cells['budget'] / view.unit.size)} {view.unit.plural} paid for"
    shared = ", shared between samplers," if len(view.samplers) > 1 else ""
    yield (
        f"Each chain began at {start}{shared} and took {_span(cells['burn_in'])} steps of burn-in"
        f" and then {length}."
    )
    if (tries := max(setup.get("tries", 1) for setup in manifest["setups"])) > 1:
        yield (
            f"Early in burn-in a chain tried up to {tries} starts, and went on from the first"
            " unless another had reached a region of far greater mass."
        )
    if (cells["thin"] > 1).any():
        yield f"One draw was stored for every {_span(cells['thin'])} steps."
    if tuned := list(cells[cells["h"].isna() & cells["step"].notna()]["sampler"].unique()):
        yield f"The step size of {listed(tuned)} was tuned during burn-in and then frozen."
    for kind, learnt in ("auto", "Scales and correlations"), ("diagonal", "Scales"):
        setups = (at for at in manifest["setups"] if at["sampler"].get("preconditioned") == kind)
        if labels := dict.fromkeys(clipped(at["place"]["sampler"]) for at in setups):
            yield f"{learnt} were learnt in burn-in, as a preconditioner, for {listed(labels, 12)}."
    yield from _rounds(view, manifest)
    routes = view.summary["compiled_by"].values.flat
    if ways := [ROUTES.get(route, f"compiled by {route}") for route in sorted({*routes} - {""})]:
        yield f"The density was {' or '.join(ways)}."


def _rounds(view: View, manifest: Manifest) -> Iterator[str]:
    """How the rounds of a sweep chose the step sizes and the lengths."""
    cells = view.cells
    searched = cells[cells["h"].map(is_odd_power_of_root_2)]["sampler"].unique()
    if "outline" in manifest and len(searched):
        yield (
            f"The step sizes of {listed(map(clipped, searched), 12)} were searched on each problem"
            " among the powers of √2. Pilot chains found the one that jumped furthest for each"
            " call, and its neighbours were then run in full until the one with the most ESS per"
            " call had been bracketed."
        )
    if "doublings" in manifest["cells"][0]:
        longer = cells["doublings"][cells["doublings"] > 0]
        how_often = "once" if longer.max() == 1 else f"up to {longer.max():.0f} times"
        doubled = f"{len(longer):,} of {len(cells):,} were, {how_often}"
        cheap = ", or whose draws were cheap," * any("halved" in at for at in manifest["setups"])
        yield f"A setting that lacked only draws to be trusted{cheap} had its length doubled:"
        yield f"{doubled if len(longer) else 'none was'}."


def _measures(view: View, results: Results) -> Iterator[str]:
    yield (
        "Effective sample size (ESS) is averaged over seeds and then minimised over the log"
        " density, every coordinate and any recorded function; a stuck chain counts as 0. It is"
        " the rank-normalised bulk ESS."
    )
    if view.has("ess_of_squares"):
        yield "It also covers each coordinate's squared deviation from its mean."
    if view.has("ess_unrecorded"):
        yield "For coordinates that were not recorded, it is found by batch means."
    yield "A density costs one call and a gradient two." if view.unit == CALL else view.unit.meaning
    yield "Seconds are CPU time."
    if view.summary["walkers"].max() > 1:
        yield "An ensemble's ESS allows for its walkers' dependence, and R-hat compares seeds."
    if view.has_hits:
        has_hit = view.summary["sustained_hit"].notnull().any("criterion").values
        with open_run(results, view.summary["run_id"].values[has_hit][0]) as run:
            windows = _span(window for _, window in run.attributes["settings"]["criteria"])
        slowest = ", taking the slowest" if view.summary.sizes["criterion"] > 1 else ""
        yield (
            f"The hit time is the first step, counted from the start, from which the criterion"
            f" ({listed(view.values('criterion'))}{slowest}) held for {windows} steps in a row; we"
            " give its median over seeds, with times not reached kept as censored."
        )


def _trust(view: View) -> Iterator[str]:
    has_radial_law = view.has("radial_mean")
    limit = f"within {Z_LIMIT:g} standard errors of"
    checks = {
        "no seed failed or was stuck": True,
        f"at most {trust.DIVERGENT_SHARE:.0%} of its steps diverged"
        f" (none if E-BFMI < {trust.LEAST_BFMI})": view.cells["divergences"].any(),
        "no NaN lay where the density matters": view.cells["nan_count"].any(),
        "nine seeds in ten had hit within burn-in": view.has_hits,
        f"the rank-normalised split R-hat was under {trust.RHAT_LIMIT}": True,
        f"the split R-hat of every coordinate was under {trust.RHAT_ALL_LIMIT}": True,
        f"the ESS of the pooled draws was at least {trust.LEAST_ESS}": True,
        f"the mean radial probability-integral transform was {limit} 1/2": has_radial_law,
        f"the mean log density was {limit} that of exact draws": view.has("exact_lp"),
        "each coordinate's mean and variance matched what was known": view.has("reference_mean_z"),
        "its draws met the score identities of the density's gradient": view.has("score_z"),
        "its means and variances agreed with other settings' on the same problem": (
            len(view.cells) > len(view.cells.drop_duplicates(view.problem_keys))
        ),
    }
    applied = listed((check for check, applies in checks.items() if applies), len(checks))
    yield f"A setting was trusted only if {applied}."


def _answers(view: View) -> Iterator[str]:
    cells, seeds = view.cells, view.summary.sizes["seed"]
    if view.has_choice_of_h and cells["trusted"].any():
        yield "The best h is the trusted one with the most ESS per call of the density or gradient."
        if seeds > 1:
            yield "Its efficiency is cross-validated: each seed's h was chosen without that seed."
    if cells["scaling_fitted"].any():
        interval = ", with 95% intervals from a bootstrap over seeds" if seeds > 1 else ""
        yield f"Scaling exponents are least-squares slopes on log-log axes{interval}."
    if (cells["esjd_is_measured"] & ~cells["trusted"]).any():
        yield (
            "A mean squared jump also counts where only ESS or R-hat fell short, if its standard"
            f" error was under {LARGEST_ERROR:.0%} and the log density showed equilibrium."
        )


def _comparison(comparison: MethodComparison) -> Iterator[str]:
    if not comparison.exists:
        return
    summary, by_error = comparison.summary, BY_ERROR in comparison.measures
    has_seeds = summary.sizes["seed"] > 1
    if by_error:
        truths = " or ".join(sorted({*summary["truth"].values.flat} - {""}))
        yield (
            f"A run's squared error is the {comparison.view.error_measure}, over the coordinates x."
            " A variance is the mean of (x − true mean)², and each squared error is divided by the"
            " variance of what is averaged. The truth came from"
            f" {truths.replace('reference', 'a reference')}. The cost to a low error is that after"
            " burn-in from which the median of the squared error over seeds"
            f" stayed under {LOW_ERROR}, on a grid of twenty costs in each power of ten; it is"
            " censored if the run ended first. Every setting whose seeds all finished competes by"
            " error, trusted or not and biased or not. Tuning is the cost of the chosen setting's"
            " burn-in, and leaves out the search over settings."
        )
        if "reference" in truths:
            yield (
                "A reference judges only the recorded coordinates that it names; if it is a table,"
                " the variance of (x − true mean)² is taken to be a normal's."
            )
        if has_seeds:
            yield "The interval is that of the median, from order statistics over seeds."
        if summary["truth_too_rough"].any():
            yield f"A truth whose own squared error exceeded {ROUGHEST_TRUTH} ranks no method."
    if not (comparison.leads or by_error):
        return
    if has_seeds and len(comparison.view.cells) > len(comparison.rows):
        yield (
            "Each method is shown at its best setting, chosen by the measure that is shown: the"
            " seeds form up to ten folds, and each fold is measured at the h and other swept keys"
            " that the rest choose. Standard errors and intervals allow for that choice."
        )
    if summary.sizes["method_name"] > 1:
        yield f"Ratios are to {comparison.baseline}, and treat methods' runs as independent."
        if comparison.rows["problem title"].nunique() > 1:
            yield (
                "The overall rank is by mean place, averaged over each target's dimensions and then"
                " over targets. A result that is untrusted (by ESS), failed or absent takes last"
                " place, so that no failure can improve a method's rank."
            )
        if by_error and comparison.rows["last error"].count():
            yield (
                "Censored methods are placed after the rest: in order of their last median errors"
                " where all had one budget, and otherwise last."
            )


def _coupling(manifest: Manifest) -> Iterator[str]:
    kinds = dict.fromkeys(setup["coupling"] for setup in manifest["setups"] if setup["coupling"])
    if not kinds:
        return
    yield f"Each seed also ran a coupled pair of chains (coupling: {listed(kinds)})."
    if kinds.keys() & CONTRACTING:
        yield "The contraction rate is minus the slope of their log mean distance against time."
    else:
        yield (
            "With 100 pairs or more, their meeting times give the L-lag upper bounds of Biswas,"
            " Jacob and Vanetti on the total variation and Wasserstein distances to the target."
        )
