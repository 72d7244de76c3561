"""Stan programs from posteriordb, beside the best of stanli's NUTS and nutpie, by ESS a second.

    python benchmarks/posteriors.py [NAME ...]

Each peer runs with a diagonal metric and, in low dimension, with its richer one. The list has one
posterior from each family of data on which chains mix and the peers take a minute or two at most.
"""

import json
import sys
import time
from functools import partial
from importlib.metadata import version
from statistics import geometric_mean, median

import numpy as np
import stanli
from fits import (
    CHAINS,
    LARGEST_DENSE,
    Fit,
    by_chainsweep,
    by_nutpie,
    grid_of,
    lacking,
    least_ess,
    timed,
)

from chainsweep.mcmc.chain.chain import Chain, growing_trace

LENGTH = 1000  # of burn-in, and of the draws
NAMES = """
    Rate_1_data-Rate_1_model Survey_data-Survey_model M0_data-M0_model
    nes_logit_data-nes_logit_model GLM_Binomial_data-GLM_Binomial_model dogs-dogs
    earnings-earn_height sesame_data-sesame_one_pred_a dugongs_data-dugongs_model garch-garch11
    hmm_example-hmm_example kidiq-kidscore_interaction low_dim_gauss_mix-low_dim_gauss_mix
    bball_drive_event_1-hmm_drive_1 sblrc-blr wells_data-wells_daae_c_model mesquite-logmesquite
    hudson_lynx_hare-lotka_volterra eight_schools-eight_schools_noncentered nes1972-nes
    gp_pois_regr-gp_pois_regr surgical_data-surgical_model diamonds-diamonds
    seeds_data-seeds_stanified_model mcycle_gp-accel_gp radon_mn-radon_county_intercept
    irt_2pl-irt_2pl GLMM_data-GLMM1_model Mh_data-Mh_model radon_all-radon_county_intercept
    fims_Aus_Jpn_irt-2pl_latent_reg_irt state_wide_presidential_votes-hierarchical_gp
    traffic_accident_nyc-bym2_offset_only
"""


def by_stanli(program, metric):
    model = stanli.Model(stan_code=program.source.path.read_text(), data=json.loads(program.json))
    lengths = {"chains": CHAINS, "warmup": LENGTH, "samples": LENGTH}
    seconds, fit = timed(model.sample, **lengths, parallel_chains=1, refresh=0, metric=metric)
    return Fit(seconds, least_ess(np.asarray(fit.draws())[..., : program.ends[0]]), 0)


def for_nutpie(program):
    """nutpie 0.16 has no public call for stanli's library, which it can load all the same."""
    from nutpie import _lib
    from nutpie.compile_stan import CompiledStanModel

    own = {
        "build_id": stanli.build_id(),
        "mir": stanli.stan_to_mir(program.source.path.read_text()),
    }
    data = json.dumps(json.loads(program.json) | {"__stanli": own | {"name": "model"}})
    library = _lib.StanLibrary(str(program.whole.lib_path))
    model = _lib.StanModel(library, {}, {}, {}, 1, data, None)
    return CompiledStanModel(code="", library=library, model=model, dims={}, data={}, _coords={})


def peers(name, program):
    nutpie = partial(by_nutpie, for_nutpie(program), [*program.parameters.by_name], LENGTH, LENGTH)
    found = {}
    if name != "diamonds-diamonds":  # where a diagonal metric takes many minutes, and is far behind
        found |= {"stanli": by_stanli(program, "diag_e"), "nutpie": nutpie("diag")}
    if program.parameters.dimension <= LARGEST_DENSE:
        found["stanli, dense"] = by_stanli(program, "dense_e")
        found["nutpie, low rank"] = nutpie("low_rank")
    return found


def first_draw(name):
    """Its grid, and the wall time from its file, through burn-in, to its first draw."""
    start = time.perf_counter()
    target = {"name": "posteriordb", "folder": "posterior_database", "posteriors": name}
    grid = grid_of(target, LENGTH, LENGTH)
    next(growing_trace(Chain(grid.run(0, 0), probed=False), [1]))
    return grid, time.perf_counter() - start


def outcomes(names):
    first_draw("Rate_2_data-Rate_2_model")  # as in a live Python, which has its imports
    for name in names:
        grid, waited = first_draw(name)
        own, target = by_chainsweep(grid), grid.setups[0].target
        peer, best = max(peers(name, target.model.program).items(), key=lambda each: each[1].rate)
        ratio = own.rate / best.rate
        text = (
            f"d = {target.dimension:,}; ESS {own.rate:,.0f} a second, {ratio:.1f}× {peer};"
            f" first draw in {waited:.2f} s"
        )
        yield f"`{name}`", text, ratio, waited


def measure():
    if rows := lacking("posterior_database"):
        return rows
    names, texts, ratios, waits = zip(*outcomes(NAMES.split()), strict=True)
    return [
        *zip(names, texts, strict=True),
        ("Geometric mean", f"{geometric_mean(ratios):.1f}×; the least is {min(ratios):.1f}×"),
        ("To the first draw", f"{median(waits):.2f} s in the median"),
        ("Peers", ", ".join(f"{peer} {version(peer)}" for peer in ("stanli", "nutpie"))),
    ]


if __name__ == "__main__":
    for row in outcomes(sys.argv[1:] or NAMES.split()):
        print(*row[:2], sep=": ", flush=True)
