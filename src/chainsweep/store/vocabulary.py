"""The names of results, and what each means."""

PER_RUN = {
    "status": "`ok`, `stuck`, `failed`, `pending`, or `absent` (not in the grid)",
    "error": "why a run failed",
    "run_id": "the name of the run's file",
    "step": "the step used, after `h_power` or tuning",
    "acceptance": "the share of steps after burn-in that were accepted",
    "esjd": "the mean squared jump after burn-in",
    "ess": "the smallest bulk ESS over recorded coordinates, functions and `lp`; 0 if stuck",
    "mean_lp": "the mean of the log density, up to the target's constant",
    "mcse_lp": "its Monte Carlo standard error",
    "ess_lp": "the bulk ESS of the log density",
    "radial_z": "the two-sided radial check; NaN if `radial_ess` is under 100, as it is then undetermined",
    "radial_mean": "the mean of the radial probability-integral transform U, which should be 1/2",
    "radial_ess": "the ESS of U",
    "seconds": "the time of the steps after burn-in, with their criteria",
    "density_calls": "calls of the density after burn-in",
    "gradient_calls": "calls of the gradient after burn-in",
    "nan_count": "proposals rejected for a NaN, burn-in included",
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
}
PER_CRITERION = {
    "first_hit": "the first time that the criterion holds",
    "sustained_hit": "the first time from which it holds for a whole window",
    "last_exit": "one past the last time that it fails; 0 if it never does",
    "violation_rate": "the share of times from the end of burn-in at which it fails",
}
PER_PAIR = {
    "meeting_time": "when the coupled chains met, the lag included",
    "lag": "how many steps the first chain led by",
}
ACROSS_SEEDS = {
    "rhat": "the largest rank-normalised split R-hat over recorded coordinates, functions and `lp`",
    "rhat_all": "the largest split R-hat over every coordinate, recorded or not",
    "rhat_all_index": "the coordinate at which that lies",
}
ACROSS_PAIRS = {
    "tv_bound": "the L-lag upper bound on total variation, against `time`",
    "tv_bound_se": "its standard error",
    "wasserstein_bound": "the L-lag upper bound on the Euclidean Wasserstein-1 distance",
    "wasserstein_bound_se": "its standard error",
    "mixing_time": "the first time at which `tv_bound` is 0.25 or less",
    "mixing_time_se": "its bootstrap standard error",
    "unmet_pairs": "how many pairs were censored at `max_steps`",
    "mean_distance": "the mean distance between chains that only contract, against `time`",
    "contraction_rate": "minus the slope of its logarithm",
    "contraction_rate_se": "its bootstrap standard error",
    "contraction_window": "the last time that the slope was fitted to",
}
PER_SETUP = {
    "burn_in": "steps before the first draw, after `length_power`",
    "draws": "steps after burn-in, after `length_power`",
    "thin": "steps per stored draw",
    "biased": "1 if the sampler does not leave the target invariant",
    "runs_once": "1 if the sampler has no step or tunes it, so that its values repeat along `h`",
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
AXES = ("sampler", "dimension", "h", "seed", "coordinate", "criterion", "time")
LABELS = ("coordinate_index", "coordinate_name")

MEANINGS = (
    PER_RUN | PER_COORDINATE | PER_CRITERION | PER_PAIR | ACROSS_SEEDS | ACROSS_PAIRS | PER_SETUP
)
RESERVED_NAMES = {*MEANINGS, *AXES, *LABELS}
