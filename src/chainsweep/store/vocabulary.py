"""The names of results, and what each means."""

from collections.abc import Sequence
from typing import Any

import numpy as np

PER_RUN = {
    "status": "`ok`, `stuck`, `failed`, `pending`, or `absent` (not in the grid, or unfit)",
    "error": "why a run failed",
    "run_id": "the name of the run's file",
    "step": "the step size used, after `h_power` or tuning",
    "walkers": "how many walkers a step moves: 1, unless the sampler is an ensemble",
    "draws_made": "the steps after burn-in, which under a `budget` differ from run to run",
    "acceptance": "the share of steps after burn-in that were accepted",
    "esjd": "the mean squared jump after burn-in; for a regression table, in standardised units",
    "ess": "the smallest ESS over all coordinates, their squared deviations, recorded functions"
    " and `lp`; 0 if stuck",
    "ess_unrecorded": "the ESS of the unrecorded coordinate that the other seeds find slowest",
    "mean_lp": "the mean of the log density, up to the target's constant",
    "mcse_lp": "its Monte Carlo standard error",
    "ess_lp": "the bulk ESS of the log density",
    "radial_z": "the two-sided radial check; undetermined, and NaN, if `radial_ess` is under 100",
    "radial_mean": "the mean of the radial probability-integral transform U, which should be 1/2",
    "radial_ess": "the ESS of U",
    "seconds": "the CPU time of the steps after burn-in, less that of criteria",
    "cpu": "the processor that `seconds` was measured on; empty if they are wall time",
    "density_calls": "densities charged after burn-in, one with each gradient included",
    "gradient_calls": "gradients charged after burn-in; with `density_calls`, all the calls",
    "burn_in_seconds": "the CPU time of burn-in, the fitting of a metric included",
    "burn_in_calls": "the calls charged in burn-in",
    "burn_in_gradients": "the gradients among them",
    "divergences": "how many steps diverged after burn-in",
    "nan_count": "proposals rejected for a NaN, burn-in included",
    "nan_lost_moves": "about how many of those after burn-in would otherwise have been accepted",
    "nan_place": "where those NaNs arise",
    "compiled": "1, or 0 if the run fell back to plain Python, whose seconds do not compare",
}
PER_COORDINATE = {
    "posterior_mean": "the mean of the stored draws",
    "posterior_sd": "their standard deviation",
    "q05": "their 5% quantile",
    "q50": "their median",
    "q95": "their 95% quantile",
    "mcse": "the Monte Carlo standard error of the mean; +inf if stuck",
    "ess_bulk": "the rank-normalised ESS",
    "ess_tail": "the smaller ESS of the 5% and 95% quantiles",
    "ess_of_squares": "the ESS of a coordinate's squared deviation; NaN if that is constant",
    "nonfinite_draws": "how many stored values of a function are NaN or infinite",
}
PER_CRITERION = {
    "first_hit": "the first time that the criterion holds",
    "sustained_hit": "the first time from which it holds for a whole window",
    "last_exit": "one past the last time that it fails; 0 if it never does",
    "violation_rate": "how often it fails after burn-in; with no burn-in, the start counts too",
}
PER_COST = {
    "squared_error": "by default the largest, over coordinates, squared error of the mean of x"
    " or of (x - true mean)², each over its variance; NaN past the run's own cost",
}
PER_SAMPLER = {
    "method": "the sampler's label without its swept keys",
    "knobs": "as JSON, the values of those keys",
}
PER_PAIR = {
    "meeting_time": "when the coupled chains met, the lag included",
    "lag": "how many steps the first chain led by",
}
POOLED = {
    "pooled_posterior_mean": "the mean of all the seeds' stored draws, per `coordinate`",
    "pooled_posterior_sd": "their standard deviation",
    "pooled_mcse": "the Monte Carlo standard error of that mean",
    "pooled_q05": "their 5% quantile",
    "pooled_q50": "their median",
    "pooled_q95": "their 95% quantile",
    "pooled_ess_bulk": "their rank-normalised multi-chain ESS",
    "pooled_ess_of_squares": "the multi-chain ESS of a coordinate's squared deviation",
    "pooled_rhat": "their rank-normalised split R-hat",
    "pooled_tail_shape": "the Pareto k of their heavier tail; NaN with too few distinct values",
    "heavy_tailed_mean": "1 if a tail is too heavy for the mean and its error to be believed",
    "heavy_tailed_sd": "the same for the standard deviation",
}
ACROSS_SEEDS = {
    "pooled_ess_lp": "the rank-normalised multi-chain ESS of `lp`",
    "rhat": "the largest rank-normalised split R-hat over recorded coordinates, functions and `lp`",
    "rhat_column": "the position along `coordinate` at which that lies; past the last for `lp`",
    "rhat_all": "the largest split R-hat over every coordinate, recorded or not",
    "rhat_all_index": "the coordinate at which that lies",
    "total_ess_unrecorded": "the smallest ESS of all seeds together among unrecorded coordinates",
    "total_ess_unrecorded_index": "that coordinate",
    "reference_mean_z": "the largest error of a coordinate's mean, in standard errors",
    "reference_mean_index": "that coordinate",
    "reference_spread_z": "the same for a variance; both are NaN with no exact values or draws",
    "reference_spread_index": "that coordinate",
    "score_z": "the largest breach of the score identities; NaN with no gradient, or if cut off",
    "score_index": "that coordinate",
    "widest_over_narrowest": "the ratio of two coordinates' sd, if the wider also mixes far worse",
    "widest_index": "the first of those coordinates",
    "narrowest_index": "the second",
    "plateau_seeds": "how many seeds sit on a plateau, far below the density elsewhere",
    "plateau_lp": "the log density there",
    "plateau_place": "the line that gives a penalty there, if one is found; otherwise empty",
    "edge_share": "the share of a normal law fitted to the draws that lies outside the support",
    "wall_place": "where an overflow or a hidden NaN cuts off mass; otherwise empty",
    "funnel_slope": "if steps diverged, the most that `lp` surely changes per sd of one coordinate",
    "funnel_index": "that coordinate",
    "moment_resolution": "the least error in a mean or sd, in sds, that the draws could show",
    "score_resolution": "the same for the score identities",
    "shared_start": "1 if there are several seeds and all began at one point",
    "doublings": "how many times the cell's draws were doubled",
    "final_squared_error": "the median over seeds of `squared_error` at each run's end",
    "squared_bias": "the largest squared bias among the quantities of `squared_error`, likewise",
    "squared_bias_se": "its standard error; both are NaN with one seed",
}
LAG_BOUNDS = {
    "tv_bound": "the L-lag upper bound on total variation, against `time`",
    "tv_bound_se": "its standard error",
    "wasserstein_bound": "the L-lag upper bound on the Euclidean Wasserstein-1 distance",
    "wasserstein_bound_se": "its standard error",
}
ACROSS_PAIRS = LAG_BOUNDS | {
    "mixing_time": "the first time at which `tv_bound` is 0.25 or less",
    "mixing_time_se": "its bootstrap standard error",
    "unmet_pairs": "how many pairs were censored at `max_steps`",
    "mean_distance": "the mean distance between chains that only contract, against `time`",
    "contraction_norm": "the norm of that distance: `Q` or `Euclidean`",
    "contraction_rate": "minus the slope of its logarithm",
    "contraction_rate_se": "its bootstrap standard error",
    "contraction_window": "the last time that the slope was fitted to",
}
PER_SETUP = {
    "burn_in": "steps before the first draw, after `length_power`",
    "draws": "steps after burn-in, after `length_power`; under a `budget`, of the longest run;"
    " with `extend`, for each `h`",
    "budget": "the calls after burn-in at which a run ends; NaN if `draws` was given",
    "absent_reason": "why this target cannot be loaded, or the sampler cannot work on it; or empty",
    "target_title": "the built-in or the file behind the target",
    "compiled_by": "what compiled the density: `tracer`, `numba`, `stanli`, `pytensor`, `jax` or"
    " `python` for a model of yours, and otherwise `built-in`; empty if that was not recorded",
    "truth": "what errors are measured by: `exact moments`, `exact draws`, `reference`, or empty",
    "truth_error": "the `squared_error` that the exact answer would be given by that",
    "thin": "steps per stored draw",
    "biased": "1 if the sampler does not leave the target invariant",
    "runs_once": "1 if the sampler has no h or tunes it, so that its values repeat along `h`",
    "largest_step": "the largest step size that the sampler allows",
    "sampler_title": "the built-in or the file behind the sampler's label",
    "sampler_options": "as JSON, those of the sampler's settings that a remedy may advise",
    "parameters": "as JSON, the shape and constraint of each named parameter; otherwise empty",
    "failed_check": "why the sampler failed the check of invariance; otherwise empty",
    "passed_check": "how small a bias that check could have seen, if it passed; otherwise empty",
    "skipped_check": "which checks of your code were not made, and why; otherwise empty",
    "exact_lp": "the mean log density of exact draws",
    "exact_lp_se": "its standard error",
    "exact_mean": "the exact mean, per `coordinate`",
    "exact_sd": "the exact standard deviation, per `coordinate`",
    "criterion_level": "the radial level q, per `criterion`",
    "violation_bound": "the bound P(q, d) on the stationary violation rate, per `criterion`",
    "c_gamma": "for `ei_mala`, the Lipschitz constant of assumption M1",
    "h_admissible": "the h below which M1 and M2 (assumed, not checked) give convergence",
    "h_admissible_sharp": "the same limit from the sharper contraction factor",
}

# The answers. Each group follows the dims named above it, and any swept keys.
# sampler, dimension, h, seed
RUN_EFFICIENCY = {
    "ess_per_step": "`ess` over the steps after burn-in",
    "ess_per_call": "`ess` over the calls after burn-in; NaN if there were none",
    "ess_per_gradient": "`ess` over the gradients after burn-in; NaN if there were none",
    "ess_per_second": "`ess` over `seconds`",
    "ess_is_lower_bound": "whether thinning hides some of `ess`: it is over half the stored draws",
}
# sampler, dimension, h
CELL_EFFICIENCY = {
    "failed_seeds": "how many seeds failed; means over seeds lack them",
    "pending_seeds": "how many seeds have yet to run; means over seeds lack them",
    "stuck_seeds": "how many seeds were stuck; means over seeds count their ESS as 0",
    "total_ess": "the smallest multi-chain ESS of the pooled draws, over all that `ess` covers",
    "mean_ess_per_step": "the smallest ESS per step once each coordinate's is averaged over seeds",
    "mean_ess_per_step_se": "its standard error; NaN with one seed",
    "mean_ess_per_call": "the same per call",
    "mean_ess_per_call_se": "its standard error",
    "mean_ess_per_gradient": "the same per gradient",
    "mean_ess_per_gradient_se": "its standard error",
    "mean_ess_per_second": "the same per second",
    "mean_ess_per_second_se": "its standard error",
    "mean_is_lower_bound": "whether thinning hides some of these means",
}
TRUST = {
    "trusted": "whether the cell's seeds, taken together, pass every check that applies",
    "trust_reason": "why the cell is not trusted; empty if it is",
    "trust_remedy": "what to change",
    "lacks_draws": "whether the cell is untrusted only for want of draws, which `extend` adds",
    "judged_by": "what outside its own chains a trusted cell was held against; may be empty",
    "detectable_bias": "the smallest error in any coordinate's mean or sd, in sds, that a trusted"
    " cell's checks could have seen; NaN if nothing judged it",
    "pooled_radial_z": "the radial check over all seeds; NaN if undetermined",
    "lp_z": "the error of `mean_lp` over all seeds against `exact_lp`, in standard errors",
    "mean_z": "the same for `posterior_mean` against `exact_mean`, per `coordinate`",
    "standardised_error": "that error in units of `exact_sd`, or else of `posterior_sd`",
    "is_best": "whether this is the sampler's best trusted cell; true at one `h` at most",
}
JUMPS = {
    "mean_esjd": "the mean of `esjd` over seeds",
    "mean_esjd_se": "its standard error; NaN with one seed",
    "esjd_is_measured": "whether the cell is trusted, or lacks only ESS or R-hat and is in"
    " equilibrium with `mean_esjd` known to 5%",
}
ERROR = {
    "median_squared_error": "the median over seeds of `squared_error`, per `cost`",
    "calls_to_low_error": "the cost from which that stays under 0.01; +inf if the run ends first",
    "calls_to_low_error_low": "the lower end of its interval over seeds: 95%, or with under six"
    " their range; NaN with one seed",
    "calls_to_low_error_high": "the upper end",
    "tuning_calls": "the median over seeds of `burn_in_calls`, which those costs leave out",
    "truth_too_rough": "whether the truth's own error is over 0.002; it has no `h`",
}
# sampler, dimension
BEST = {
    "best_h": "the trusted h with most ESS per call; the tuned one for `h: auto`; else NaN",
    "best_h_reason": "why `best_h` is NaN, tuned, or at the grid's edge; otherwise empty",
    "best_h_remedy": "which values of h to add, or what would make a cell trusted",
    "best_h_at_edge": "whether a better h may lie beyond the sampler's own grid of two or more",
    "best_step": "the step size used in the best cell",
    "best_acceptance": "the mean acceptance in the best cell",
    "best_ess_per_step": "the ESS per step at the best h, as chosen for each seed on the others",
    "best_ess_per_step_se": "its standard error; NaN with one seed",
    "best_ess_per_call": "the same per call",
    "best_ess_per_call_se": "its standard error",
    "best_ess_per_gradient": "the same per gradient",
    "best_ess_per_gradient_se": "its standard error",
    "best_ess_per_second": "the same per second",
    "best_ess_per_second_se": "its standard error",
    "best_is_lower_bound": "whether thinning hides some of these",
    "best_esjd": "the largest mean `esjd` where `esjd_is_measured`, chosen on other seeds likewise",
    "best_esjd_h": "the h at which that lies",
    "best_esjd_acceptance": "the mean acceptance at that h",
    "best_hit": "likewise the least median `sustained_hit`, of each run's slowest criterion",
    "rank": "the place by `best_ess_per_call`, from 1; NaN if untrusted, biased or without calls",
    "rank_by_seconds": "the place by `best_ess_per_second`; NaN where seconds do not compare",
}
BEST_ERROR = {
    "best_error_h": "the h with the least `calls_to_low_error`, or else the least final error",
    "best_calls_to_low_error": "that cost, with each seed at the h that the others chose",
    "best_calls_to_low_error_low": "the lower end of its interval over seeds, of the same kind",
    "best_calls_to_low_error_high": "the upper end",
    "best_tuning_calls": "`tuning_calls` at `best_error_h`",
    "is_best_setting": "whether these are the method's best knobs, by the measure that leads",
    "is_best_by_error": "per `h`, whether this is the method's best cell by error",
}
# method_name, dimension
METHOD_ESS = {
    "method_outcome": "`ok`, or why there is no result: `untrusted`, `failed`, `pending`,"
    " `absent`, `biased` or `no calls`",
    "method_reason": "for the first four of those, the reason in full",
    "method_sampler": "the sampler with the method's most ESS per call; empty if there is none",
    "method_h": "its best h",
    "method_ess_per_call": "the ESS per call, with each seed at the knobs and h the others chose",
    "method_ess_per_call_se": "its standard error; NaN with one seed",
    "method_is_lower_bound": "whether thinning hides some of it",
    "method_ratio": "`method_ess_per_call` over the baseline's; NaN unless both have a result",
    "method_ratio_se": "its standard error",
    "method_rank": "the place among methods by `method_ess_per_call`, from 1",
}
METHOD_ERROR = {
    "method_error_outcome": "`ok`, `censored`, `failed`, `pending`, `absent`, `no calls`,"
    " `no truth` or `too short`",
    "method_error_sampler": "the sampler with the method's least `calls_to_low_error`",
    "method_error_h": "its best h by that",
    "method_calls_to_low_error": "that cost, with each seed at the knobs and h the others chose",
    "method_calls_to_low_error_low": "the lower end of its interval over seeds, of the same kind",
    "method_calls_to_low_error_high": "the upper end",
    "method_last_error": "where the median of `squared_error` ends, likewise on held-out seeds",
    "method_tuning_calls": "`tuning_calls` in the best cell",
    "method_run_calls": "where that cost is censored: the `budget`, or the cheapest run's calls",
    "method_error_ratio": "the baseline's cost over the method's; NaN unless both are finite",
    "method_error_ratio_low": "the lower end of its interval, from those of the two costs",
    "method_error_ratio_high": "the upper end",
    "method_error_rank": "the place by that cost, and then under a `budget` by the last error;"
    " NaN with no result or too rough a truth",
}
# method_name
OVERALL_ESS = {
    "overall_rank": "the place by `overall_mean_place`; NaN if biased or without calls",
    "overall_mean_place": "the mean over targets of `method_rank`, with no result as last place",
    "overall_failures": "on how many problems there is no result; the fewer wins a tie",
}
OVERALL_ERROR = {
    "overall_error_rank": "the place by `overall_error_mean_place`, biased methods included",
    "overall_error_mean_place": "the same mean of `method_error_rank`, where the truth will do",
    "overall_error_failures": "on how many of those problems it is censored or has no result",
}
METHODS = {
    "method_name": "the distinct values of `method`",
    "is_baseline": "whether this is the `baseline`; by default `nuts` by any label, else the first",
    "ranked_by_error": "whether error leads the answer, as it does with a `budget` and a truth; of"
    " more than 8 problems, half must have one",
} | (METHOD_ESS | METHOD_ERROR | OVERALL_ESS | OVERALL_ERROR)
# sampler
SCALING = {
    f"{prefix}_{suffix}": meaning
    for prefix, measure in {
        "scaling": "best_ess_per_step",
        "esjd": "best_esjd",
        "hit": "best_hit",
    }.items()
    for suffix, meaning in {
        "exponent": f"the slope of log `{measure}` against log dimension",
        "exponent_low": "the lower end of its 95% bootstrap interval over seeds; NaN with one seed",
        "exponent_high": "the upper end",
        "fitted": f"whether `{prefix}_exponent` was fitted to this `dimension`",
        "reason": f"why `{prefix}_exponent` is NaN, lacks an interval or leaves dimensions out",
    }.items()
}
ANSWERS = RUN_EFFICIENCY | CELL_EFFICIENCY | TRUST | JUMPS | ERROR | BEST | BEST_ERROR
ANSWERS |= METHODS | SCALING
LABELS = ("coordinate_index", "coordinate_name")
OWN_H, POSITION = "own_h", "h_position"  # of a summary that is packed
OWN_DIMENSION, DIMENSION_POSITION = "own_dimension", "dimension_position"  # likewise
UNKNOWN_DIMENSION = 0  # of a target that cannot be loaded
# The arrays that a run may hold beside its draws, and their dims.
EXTRAS = {
    "probes/radial_cdf": ("probe",),
    "probes/mean": ("half", "axis"),
    "probes/variance": ("half", "axis"),
    "probes/moments": ("moment", "axis"),
    "probes/state": ("witness", "axis"),
    "probes/misses": ("power", "axis"),
    "coupling/distance": ("time",),
    "ending/bytes": ("byte",),  # all that a longer run needs to go on from this one
}

MEANINGS = PER_RUN | PER_COORDINATE | PER_CRITERION | PER_PAIR | ACROSS_SEEDS | ACROSS_PAIRS
MEANINGS |= PER_SETUP | POOLED | PER_COST | PER_SAMPLER | ANSWERS

# The measurements that are text. Every other is a float.
TEXT = {"status", "error", "run_id", "cpu", "truth", "parameters", "coordinate_name"}
TEXT |= {"sampler_title", "sampler_options", "target_title", "absent_reason", "contraction_norm"}
TEXT |= {"nan_place", "plateau_place", "wall_place"}
TEXT |= {"failed_check", "passed_check", "skipped_check", "compiled_by"}
# The measurements that have a last dim of their own, after the grid's.
BY_DIM = {
    "coordinate": {*PER_COORDINATE, *POOLED, *LABELS, "exact_mean", "exact_sd"},
    "criterion": {*PER_CRITERION, "criterion_level", "violation_bound"},
    "cost": {*PER_COST},
    "time": {*LAG_BOUNDS, "mean_distance"},
}
AXES = ("sampler", "dimension", "h", "seed", *BY_DIM, "method_name")
RESERVED_NAMES = {*MEANINGS, *AXES, *LABELS, OWN_H, POSITION}

# Of a fit whose model gives each observation's log likelihood.
LOO = {
    "elpd_loo": "the expected log predictive density, by leave-one-out cross-validation",
    "elpd_loo_se": "its standard error, over the observations",
    "p_loo": "the effective number of parameters",
    "pareto_k": "the largest Pareto k of any observation",
    "high_pareto_k": "how many observations have a k too high for their estimate to be reliable",
    "loo_observations": "how many observations there are",
    "loo_draws": "how many draws LOO used",
    "elpd_difference": "`elpd_loo` less that of the best model on the same data",
    "elpd_difference_se": "its standard error, from the paired observations",
    "loo_data": "a number that the cells on the same data share",
}

# Of a simulation study.
PER_FIT = {
    "ess": "the least bulk or tail ESS over its seeds, of any recorded quantity or `lp`",
    "rhat": "the largest R-hat of those",
    "draws_made": "the steps of a chain after burn-in, once it was lengthened",
    "step": "the mean step size of its chains",
    "acceptance": "their mean acceptance rate",
    "divergences": "the steps that diverged after burn-in, in all its chains",
    "density_calls": "the densities charged after burn-in, likewise",
    "gradient_calls": "the gradients among them",
    "burn_in_calls": "the calls charged in burn-in",
    "seconds": "the CPU time of its chains after burn-in",
    "burn_in_seconds": "and in burn-in",
    "log_likelihood_rank": "as `calibration_rank`, for the log likelihood of all its data",
}
PER_ESTIMATE = {
    "true_value": "what was simulated; NaN if the simulator has no such quantity",
    "calibration_rank": "how many of 99 thinned draws are below it, with ties split at random",
    "posterior_mean": "over all its draws",
    "posterior_sd": "likewise",
    "q05": "the 5% quantile",
    "q50": "the median",
    "q95": "the 95% quantile",
    "truth_tail": "the share of draws on the nearer side of the true value, ties included",
    "zero_tail": "the same for 0",
}
FIT_TEXTS = {
    "status": "`ok`, `failed`, `pending`, or `absent` (not in the grid, or unfit)",
    "trusted": "whether the fit finished and passed every check",
    "trust_reason": "why it did not",
}
CALIBRATION = {
    "calibrated": "whether the ranks are uniform. The test is at 5% for all the quantities and"
    " cells together; NaN if the true values are not from the prior",
    "calibration_p": "its p-value, adjusted likewise",
    "calibration_reason": "what is off and which way, or why calibration is not judged",
    "critical_gamma": "the tail probability at which a count of ranks fails, which sets the band",
    "untrusted_replicates": "the fits that failed or were not trusted",
    "failed_replicates": "those that failed",
}
PERFORMANCE = {
    "bias": "the mean error of the posterior mean",
    "rmse": "its root mean squared error",
    "coverage": "the share of central intervals that hold the true value",
    "power": "the share that exclude 0",
}
EFFICIENCY = {
    "mean_ess_per_call": "the geometric mean of the fits' ESS for each call after burn-in",
    "mean_ess_per_second": "the same for each CPU second",
}
STUDY_ANSWERS = CALIBRATION | {
    "calibrated_if_trusted": "`calibrated`, from the trusted fits alone",
    **{
        name + end: meaning
        for name, own in (PERFORMANCE | EFFICIENCY).items()
        for end, meaning in (("", own), ("_se", "its Monte Carlo standard error"))
    },
    **{f"{name}_if_trusted": f"`{name}`, from the trusted fits alone" for name in PERFORMANCE},
    **{
        f"{name}_difference{end}": meaning
        for name in PERFORMANCE
        for end, meaning in (
            ("", f"`{name}` less the baseline sampler's, on the replicates that both finished"),
            ("_se", "its Monte Carlo standard error, from the pairs"),
        )
    },
    "ess_per_call_ratio": "the ESS for each call over the baseline's, as a geometric mean",
    "ess_per_call_ratio_se": "its Monte Carlo standard error, from the pairs",
    "ess_per_second_ratio": "the same for each CPU second",
    "ess_per_second_ratio_se": "its Monte Carlo standard error",
    "is_baseline": "whether this is the baseline's cell: that of its most efficient h",
    "absent_reason": "why a sampler cannot run on a problem",
    "runs_once": "whether the sampler has no h of the grid's, so that one cell serves every h",
}
EXPONENTS = {  # each ends with a swept number, as `rmse_exponent_n` and `rmse_exponent_se_n` do
    "rmse_exponent": "the log-log slope of `rmse` against it",
    "scaling_exponent": "that of `mean_ess_per_call`",
}
STUDY_MEANINGS = PER_FIT | PER_ESTIMATE | FIT_TEXTS | STUDY_ANSWERS
STUDY_AXES = ("sampler", "dimension", "h", "replicate", "coordinate", "level")
STUDY_NAMES = {*STUDY_MEANINGS, *STUDY_AXES, *LABELS, "seed"}


def is_study(summary: Any) -> bool:
    """A sweep's summary may have a swept key called `replicate`."""
    return "calibration_rank" in summary.variables and "run_id" not in summary.variables


def own_dims(name: str) -> list[str]:
    return [dim for dim, names in BY_DIM.items() if name in names]


def blank(name: str, shape: Sequence[int]) -> np.ndarray:
    """A measurement's array before anything is measured."""
    if name in TEXT:
        return np.full(shape, "absent" if name == "status" else "", object)
    return np.full(shape, np.nan)
