"""Fourteen hard models in plain NumPy: ODEs, PDEs, FFTs, filters and large latent fields.

    python benchmarks/models.py [NAME ...]

Each is fitted by `nuts` with no lengths given. Its posterior is held against the values that its
data were simulated from, or against stanli's on the same posterior from posteriordb. Both gradients
are then timed from compiled code, at the same draws.
"""

import ctypes
import json
import sys
import zipfile
from pathlib import Path

import numba
import numpy as np
import stanli
from fits import SHARED, timed

import chainsweep
from chainsweep.diagnostics import ess_bulk, mcse_mean, rhat
from chainsweep.experiment.grid import build_grid

SEEDS, TIMED_DRAWS, MIXED = 4, 20, 1.05
TOO_SLOW = "kronecker_gp", "epidemic_renewal"  # for stanli's own sampler

SIMULATED = {
    "kalman": {"q": [0.3, 0.2], "r": [1, 0.7], "damp": 0.9},
    "censored_gamma": {"beta": [1, 0.5, -0.3, 0], "a": 2},
    "fft_field": {"mu": 1, "sd": 0.8, "ell": 3},
    "diffusion_pde": {"sigma": 0.02},
    "volatility": {},  # the values behind these two are not on record
    "heat_equation": {},
}
IN_POSTERIORDB = {
    "predator_prey": "hudson_lynx_hare-lotka_volterra",
    "cholera": "sir-sir",
    "soil_carbon": "soil_carbon-soil_incubation",
    "kronecker_gp": "synthetic_grid_RBF_kernels-kronecker_gp",
    "epidemic_renewal": "ecdc0401-covid19imperial_v2",
    "spatial_bym2": "traffic_accident_nyc-bym2_offset_only",
    "hierarchical_gp": "state_wide_presidential_votes-hierarchical_gp",
    "state_space": "uk_drivers-state_space_stochastic_level_stochastic_seasonal",
}
# The edits that give a Stan program the tolerances that our solver keeps on the same model.
EQUAL_TOLERANCES = {
    "cholera": ("theta, x_r, x_i);", "theta, x_r, x_i, 1.49012e-8, 1.49012e-8, 1e6);"),
    "predator_prey": ("1e-5, 1e-3, 5e2);", "1e-6, 1e-3, 1e6);"),
}


def keys_of(name):
    model, data = (SHARED / "models" / f"{name}.{suffix}" for suffix in ("py", "json"))
    target = {"name": str(model)} | ({"data": str(data)} if data.exists() else {})
    keys = {"target": target, "samplers": "nuts", "seeds": SEEDS, "record": {"coordinates": "all"}}
    return keys if data.exists() else keys | {"dimension": 64}


def stan_program(name):
    folder = SHARED / "posterior_database"
    entry = json.loads((folder / "posteriors" / f"{IN_POSTERIORDB[name]}.json").read_text())
    with zipfile.ZipFile(folder / "data/data" / f"{entry['data_name']}.json.zip") as archive:
        data = json.loads(archive.read(archive.namelist()[0]))
    code = (folder / "models/stan" / f"{entry['model_name']}.stan").read_text()
    return {"stan_code": code, "data": data}


def at_equal_tolerances(name):
    program, (published, ours) = stan_program(name), EQUAL_TOLERANCES[name]
    assert published in program["stan_code"]
    return program | {"stan_code": program["stan_code"].replace(published, ours)}


@numba.njit
def our_gradients(density, points, out, times):
    for _ in range(times):
        for at in range(len(points)):
            density.value_and_grad(points[at], out)


@numba.njit
def stans_gradients(function, model, points, out, times):
    value, error = np.zeros(1), np.zeros(1)
    for _ in range(times):
        for at in range(len(points)):
            function(model, True, True, points[at].ctypes, value.ctypes, out.ctypes, error.ctypes)


def seconds_each(loop, *arguments):
    """The last argument is the points."""
    arguments, times = (*arguments, np.empty(arguments[-1].shape[1])), 1
    loop(*arguments, 1)
    while timed(loop, *arguments, times)[0] < 0.05:
        times *= 2
    return min(timed(loop, *arguments, times)[0] for _ in range(5)) / times / TIMED_DRAWS


def stans_seconds(program, draws):
    model = stanli.bridgestan_model(**program)
    points = np.array([model.param_unconstrain(np.ascontiguousarray(row)) for row in draws])
    kinds = [ctypes.c_int64, ctypes.c_bool, ctypes.c_bool, *[ctypes.c_void_p] * 4]
    function = ctypes.CFUNCTYPE(ctypes.c_int, *kinds)(("bs_log_density_gradient", model.stanlib))
    return seconds_each(stans_gradients, function, model.model, points)


def end_to_end(arrays, order):
    """(chain, draw, entry), from arrays of (chain, draw, ...). Stan's order is "F"."""
    flat = [x.reshape(*x.shape[:2], -1, order=order) for x in map(np.asarray, arrays)]
    return np.concatenate(flat, axis=-1)


def columns_of(draws):
    return [column for column in np.moveaxis(draws, -1, 0) if np.ptp(column) > 1e-12]


def against_truth(posterior, truth):
    misses = [
        np.max(
            abs(posterior[name].mean(("chain", "draw")) - value)
            / posterior[name].std(("chain", "draw"))
        )
        for name, value in truth.items()
    ]
    return f"the truth is within {max(misses):.1f} sd" if misses else "no truth is known"


def against_stanli(name, draws):
    model = stanli.Model(**stan_program(name))
    seconds, fit = timed(model.sample, chains=SEEDS, parallel_chains=1, refresh=0)
    theirs = columns_of(np.asarray(fit.draws())[..., : draws.shape[-1]])
    if (worst := max(map(rhat, theirs))) > MIXED:
        return f"stanli's chains do not mix in {seconds:.0f} s (R-hat {worst:.2f})"
    scores = [
        abs(a.mean() - b.mean()) / np.hypot(mcse_mean(a), mcse_mean(b))
        for a, b in zip(columns_of(draws), theirs, strict=True)
    ]
    return f"{len(scores):,} means are within {max(scores):.1f} standard errors of stanli's"


def against_stanlis_density(name, draws, lp):
    """Both densities include a Jacobian, and on these models the two maps are the same."""
    model = stanli.bridgestan_model(**stan_program(name))
    theirs = [model.log_density(model.param_unconstrain(np.array(row))) for row in draws]
    return f"its log density is stanli's to {np.ptp(lp - theirs):.1g}, but for a constant"


def row(name):
    def compiled():
        target = build_grid(keys_of(name), Path()).setups[0].target
        return target, target.density(False)

    compiling, (target, density) = timed(compiled)
    seconds, fit = timed(chainsweep.sample, keys_of(name))
    posterior, parameters = fit["posterior"], target.transform().parameters
    names = list(parameters.by_name) if parameters else ["x"]
    draws = end_to_end((posterior[key] for key in names), "F")
    chosen = np.linspace(0, draws.shape[1] - 1, TIMED_DRAWS, dtype=int)
    origin = np.zeros(target.dimension)
    values = [{key: posterior[key].values[0, at] for key in names} for at in chosen]
    points = [
        target.transform().given_point(at if parameters else at["x"], origin) for at in values
    ]
    ours, columns = seconds_each(our_gradients, density, np.array(points)), columns_of(draws)
    parts = [
        f"{target.compiled_by} in {compiling:.1f} s, {ours * 1e6:,.3g} µs a gradient",
        f"{SEEDS} × {draws.shape[1]:,} draws in {seconds:.1f} s, ESS"
        f" {min(map(ess_bulk, columns)):,.0f}, R-hat {max(map(rhat, columns)):.2f}",
    ]
    if name in SIMULATED:
        parts.append(against_truth(posterior, SIMULATED[name]))
    else:
        theirs = stans_seconds(stan_program(name), draws[0, chosen])
        parts[0] += f", {theirs / ours:.1f}× as fast as stanli's"
        if name in EQUAL_TOLERANCES:
            equal = stans_seconds(at_equal_tolerances(name), draws[0, chosen])
            parts[0] += f" ({equal / ours:.1f}× at equal tolerances)"
        if name in TOO_SLOW:
            lp = fit["sample_stats"]["lp"].values[0, chosen]
            parts.append(against_stanlis_density(name, draws[0, chosen], lp))
        else:
            parts.append(against_stanli(name, draws))
    return f"`{name}`", "; ".join(parts)


def measure():
    if not (SHARED / "models").exists():
        return [("Left out", f"{SHARED / 'models'} is absent")]
    return list(map(row, [*IN_POSTERIORDB, *SIMULATED]))


if __name__ == "__main__":
    for name in sys.argv[1:] or [*IN_POSTERIORDB, *SIMULATED]:
        print(*row(name), sep=": ", flush=True)
