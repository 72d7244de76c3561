"""Four chains on one core, by chainsweep or by nutpie. Tuning counts, but not compiling."""

import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsweep.diagnostics import ess_bulk
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain, whole_trace

SHARED = Path(__file__).resolve().parents[2] / "shared"
CHAINS = 4
LARGEST_DENSE = 60  # beyond this dimension a peer's richer metric is far behind its diagonal one


class Fit(NamedTuple):
    seconds: float
    ess: float  # the smallest bulk ESS of a parameter
    gradients: int

    @property
    def rate(self):
        return self.ess / self.seconds


def timed(function, *arguments, **keys):
    start = time.process_time()
    result = function(*arguments, **keys)
    return time.process_time() - start, result


def least_ess(draws):
    """From (chain, draw, parameter). Entries that a constraint fixes are left out."""
    return min(ess_bulk(each) for each in np.moveaxis(draws, -1, 0) if np.ptp(each) > 1e-12)


def grid_of(target, burn_in, draws):
    keys = {"burn_in": burn_in, "draws": draws, "record": {"coordinates": "all"}}
    return build_grid({"target": target, "samplers": "nuts", **keys}, SHARED)


def by_chainsweep(grid):
    """From the finding of a start to the last draw. Derived quantities count too."""

    def run():
        chains = [Chain(grid.run(0, seed), probed=False) for seed in range(CHAINS)]
        return chains, list(map(whole_trace, chains))

    setup = grid.setups[0]
    whole_trace(Chain(grid.run(0, 0)._replace(setup=setup.with_length(1)), probed=False))
    seconds, (chains, traces) = timed(run)
    measures = [chain.measures() for chain in chains]
    gradients = sum(each["burn_in_gradients"] + each["gradient_calls"] for each in measures)
    entries = setup.target.transform().parameters.size
    return Fit(seconds, least_ess(np.array([at.values[:, :entries] for at in traces])), gradients)


def by_nutpie(compiled, names, burn_in, draws, adaptation):
    """Its raw trace is read here, so that no conversion for ArviZ is timed."""
    import nutpie
    import pyarrow as pa

    options = {"tune": burn_in, "draws": draws, "chains": CHAINS, "cores": 1, "seed": 1}
    options |= {"adaptation": adaptation, "progress_bar": False, "return_raw_trace": True}
    try:
        seconds, trace = timed(nutpie.sample, compiled, **options)
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # as when Stan refuses a generated quantity
            raise
        return Fit(1.0, 0.0, 0)
    values, statistics = ([*map(pa.record_batch, each)] for each in trace.get_arrow_trace())
    kept = [
        np.hstack([np.reshape(at[name].to_pylist()[-draws:], (draws, -1)) for name in names])
        for at in values
    ]
    gradients = sum(sum(at["n_steps"].to_pylist()) for at in statistics)
    return Fit(seconds, least_ess(np.array(kept)), gradients)


def lacking(folder):
    """The row of a section that cannot run, if it cannot."""
    if not (SHARED / folder).exists():
        return [("Left out", f"{SHARED / folder} is absent")]
    return [] if find_spec("nutpie") else [("Left out", "the peers need Python 3.12 or later")]
