"""Nine posteriors, each written in NumPy, PyMC and NumPyro, by the time of a leapfrog.

    python benchmarks/languages.py [NAME ...]

The PyMC model is also sampled by nutpie, with the better of its two adaptations.
"""

import json
import sys
from functools import partial
from importlib.metadata import version
from statistics import geometric_mean

import numpy as np
from fits import SHARED, by_chainsweep, by_nutpie, grid_of, lacking

BURN_IN, DRAWS, REPEATS = 1000, 4000, 3
DATA = {
    "eight_schools": "posteriordb/eight_schools.json",
    "kidiq": "posteriordb/kidiq.json",
    "sblrc": "posteriordb/sblrc.json",
    "garch": "posteriordb/garch.json",
    "mixture": "posteriordb/low_dim_gauss_mix.json",
    "gp_counts": "posteriordb/gp_pois_regr.json",
    "hidden_markov": "posteriordb/hmm_example.json",
    "german_credit": "german_credit/german_numeric.csv",
    "diamonds": "posteriordb/diamonds.json",
}


def read(file):
    if file.suffix == ".csv":
        return {"table": np.loadtxt(file, delimiter=",", skiprows=1)}
    return {key: np.array(value, float) for key, value in json.loads(file.read_text()).items()}


def targets(name):
    import in_numpyro
    import in_pymc
    import pymc as pm

    data = read(SHARED / "data" / DATA[name])
    with pm.Model() as model:
        getattr(in_pymc, name)(**data)
    in_numpy = {"name": f"posteriors/{name}.py", "data": f"data/{DATA[name]}"}
    return in_numpy, model, {"model": partial(getattr(in_numpyro, name), **data)}


def nutpies(name, model):
    import nutpie

    compiled, names = nutpie.compile_pymc_model(model), [each.name for each in model.free_RVs]
    # On diamonds a diagonal metric takes many minutes, and is far behind.
    adaptations = ["low_rank", "diag"][: 1 if name == "diamonds" else 2]
    return max(by_nutpie(compiled, names, BURN_IN, DRAWS, each).rate for each in adaptations)


def outcomes(names):
    for name in names:
        grids = [grid_of(target, BURN_IN, DRAWS) for target in targets(name)]
        turns = [list(map(by_chainsweep, grids)) for _ in range(REPEATS)]
        numpy, pymc, numpyro = map(min, zip(*turns, strict=True))
        base, *others = (fit.seconds / fit.gradients for fit in (numpy, pymc, numpyro))
        ratio = pymc.rate / nutpies(name, targets(name)[1])
        text = (
            f"{1e6 * base:.2f} µs in NumPy; PyMC takes {others[0] / base:.2f}× and NumPyro"
            f" {others[1] / base:.2f}×; in PyMC, ESS {pymc.rate:,.0f} a second, {ratio:.1f}× nutpie"
        )
        yield f"`{name}`", text, ratio


def measure():
    if rows := lacking("posteriors"):
        return rows
    names, texts, ratios = zip(*outcomes(DATA), strict=True)
    peers = ", ".join(f"{peer} {version(peer)}" for peer in ("pymc", "numpyro", "nutpie"))
    mean = f"{geometric_mean(ratios):.1f}× nutpie"
    return [*zip(names, texts, strict=True), ("Geometric mean", mean), ("Peers", peers)]


if __name__ == "__main__":
    for row in outcomes(sys.argv[1:] or DATA):
        print(*row[:2], sep=": ", flush=True)
