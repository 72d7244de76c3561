"""All that is known of what earlier releases stored. The readers convert it to today's form.

Release 0.1.0 wrote format 1. Later ones write format 2, and have only added to it. A converter
changes nothing on disk, and leaves today's data as they are.
"""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from chainsweep.store import vocabulary as words
from chainsweep.store.results import ANSWER, FIGURES, FORMS, ID, LOGS, REPORT, RUNS_TABLE, TABLES

if TYPE_CHECKING:
    import xarray as xr

# A pattern for the files in `problems/` that nothing reads any more.
OBSOLETE_CACHE_FILE = rf"{ID}(-(exact|data|witness|uncompiled|doubted)-\d+|-uncompiled)\.npz"
# Format 1 declared `figures/` to Snakemake, whose stamp there would now make it seem out of date.
OBSOLETE_TIMESTAMP = f"{FIGURES}/.snakemake_timestamp"
# What a manifest's setups and a summary's cells are taken to have, if they lack it.
LATER_SETUP_FACTS = {
    "budget": None,
    "discrete": False,
    "largest_step": math.inf,
    "statistics": (),
    "parameters": "",
}
LATER_ANSWERS = {
    "detectable_bias": math.nan,
    "judged_by": "",
    "lacks_draws": False,
    "esjd_is_measured": False,
    "mean_esjd": math.nan,
    "mean_esjd_se": math.nan,
}


def convert_run(attributes: dict[str, Any]) -> dict[str, Any]:
    """A run's attributes. They gain `is_incomplete` if only sampling again can give a measure."""
    measures, settings = attributes["measures"], attributes["settings"]
    if "draws_made" in measures:  # a run from format 1 lacks it, even if rewritten in format 2
        return attributes
    from chainsweep.diagnostics.error import COSTS  # its package is slow to import

    # A gradient is now charged with its density. Every step cost the same.
    density_calls = max(measures["density_calls"], measures["gradient_calls"])
    calls = density_calls + measures["gradient_calls"]
    stored_steps = settings["draws"] // settings["thin"] * settings["thin"]
    steps_at_cost = np.ceil(COSTS[calls >= COSTS] * (stored_steps / max(calls, 1)))
    measures = measures | {
        "density_calls": density_calls,
        "draws_made": settings["draws"],
        "steps_at_cost": steps_at_cost.astype(int).tolist(),
        "walkers": 1,
    }
    # Its `seconds` are wall time, which a blank `cpu` keeps out of comparisons.
    converted = attributes | {"measures": measures, "cpu": "", "wall_time_cpu": attributes["cpu"]}
    # Neither hmc's divergences nor the places of NaNs were noted.
    if settings["sampler"]["name"] == "hmc" or measures["nan_count"]:
        return converted | {"is_incomplete": True}
    measures |= {"divergences": 0, "nan_lost_moves": 0.0}
    return converted


def convert_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    methods: list[Any] = [(label, {}) for label in stored["axes"]["sampler"]]
    setups = [LATER_SETUP_FACTS | facts for facts in stored["setups"]]
    return {"absent": [], "methods": methods, "baseline": ""} | stored | {"setups": setups}


def convert_summary(stored: "xr.Dataset") -> "xr.Dataset":
    """Add the variables that it lacks, mostly as blanks. Methods' ranks and errors stay absent."""
    if "status" not in stored.variables or words.is_study(stored):  # the first is only a part
        return stored
    run_dims = stored["status"].dims
    cell_dims = [dim for dim in run_dims if dim != "seed"]
    setup_dims = [dim for dim in cell_dims if dim not in ("h", words.POSITION)]
    levels = [
        (run_dims, [*words.PER_RUN, *words.PER_COORDINATE]),
        (cell_dims, [*words.POOLED, *words.ACROSS_SEEDS, *LATER_ANSWERS]),
        (setup_dims, [*words.PER_SETUP]),
        (["sampler"], [*words.PER_SAMPLER]),
    ]
    known = LATER_ANSWERS | {"knobs": "{}", "walkers": 1.0}
    same_as = {"method": "sampler", "draws_made": "draws"}
    added = {}
    for level_dims, names in levels:
        for name in (name for name in names if name not in stored.variables):
            sizes = {dim: stored.sizes[dim] for dim in [*level_dims, *words.own_dims(name)]}
            if name in same_as:
                values = stored.variables[same_as[name]].set_dims(sizes).values.copy()
            elif name in known:
                dtype = object if isinstance(known[name], str) else None
                values = np.full([*sizes.values()], known[name], dtype)
            else:
                values = words.blank(name, [*sizes.values()])
            added[name] = [*sizes], values, {"description": words.MEANINGS[name]}
    if not added and {"baseline", "versions"} <= stored.attrs.keys():
        return stored
    return stored.assign(added).assign_attrs({"baseline": "", "versions": "{}"} | stored.attrs)


def unlisted_outputs(folder: Path) -> tuple[list[str], list[str]]:
    """Of a folder with no ledger, as in format 1: its report's figures and tables, and its runs."""
    page, table = (
        (folder / name).read_text("utf-8", "replace") if (folder / name).is_file() else ""
        for name in (REPORT, RUNS_TABLE)
    )
    stems = set(re.findall(rf"<code>({FIGURES}|{TABLES})/([\w-]+)\.\w+</code>", page))
    parts = [f"{kind}/{stem}.{form}" for kind, stem in sorted(stems) for form in FORMS[kind]]
    return parts, sorted(set(re.findall(rf"\b{ID}\b", table)))


def holds_old_paper(folder: Path) -> bool:
    """In format 1, a paper's folder had neither a ledger nor a manifest to show that it is ours."""
    return (folder / LOGS / "paper.log").is_file() and (folder / ANSWER).is_file()


def may_have_unknown_users(attributes: dict[str, Any]) -> bool:
    """Format 1 did not record which results folders share a `runs/`, so `gc` cannot ask them."""
    return attributes["format_version"] == 1
