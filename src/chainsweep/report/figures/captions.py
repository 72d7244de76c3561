"""Sentences that explain a figure's marks. Each is left out of a figure that has no such mark."""

import pandas as pd

from chainsweep.report.formatting import listed, written
from chainsweep.report.panels import curves
from chainsweep.report.view import View, records


def bands(view: View, cells: pd.DataFrame) -> str:
    quartiles = ", and quartiles for hit times" if view.has_hits else ""
    bands = f"Bands and bars are two standard errors over seeds{quartiles}."
    return f"{bands if view.summary.sizes['seed'] > 1 else ''} {arrows(view, cells)} {zeros(view)}"


def error_bands(view: View) -> str:
    return "Bands are two standard errors either way." if view.summary.sizes["seed"] > 1 else ""


def arrows(view: View, cells: pd.DataFrame) -> str:
    notes = {
        "An arrow above a marker makes it a lower bound.": cells["mean_is_lower_bound"]
        | (cells["censored share"] > 0.5),
        f"An ESS under {curves.FLOOR_ESS} a run is too small to measure: it stands alone over an"
        " arrow, and the truth may be far lower.": curves.is_at_floor(view, cells),
        "A cross on the x axis is an ESS of 0: every seed is stuck.": cells["total_ess"] == 0,
        "A hit time over an arrow is an upper bound, since that sampler's burn-in is not"
        " seen.": cells["hit is bound"],
    }
    return " ".join(note for note, applies in notes.items() if applies.any())


def zeros(view: View) -> str:
    times = view.cells["sustained_hit"]
    return "A hit time of 0 is drawn at 1." if times.min() == 0 < times.max() else ""


def truth(view: View) -> str:
    notes = {
        "Biased samplers are dashed.": view.cells["biased"] == 1,
        "Errors in a grey region are within the truth's own.": view.cells["truth_error"] > 0,
    }
    return " ".join(note for note, applies in notes.items() if applies.any())


def targets(view: View, shown: View) -> str:
    """For targets side by side: their dimension, and which of the methods `shown` they lack."""
    if not view.has_target_list:
        return ""
    ran = {(row["method"], row["target"]) for row in records(view.leading[["method", "target"]])}
    notes = []
    for method in dict.fromkeys(shown.methods.values()):
        if lacking := [target for target in view.values("target") if (method, target) not in ran]:
            notes.append(f"{method} cannot run on {listed(map(written, lacking), len(lacking))}")
    absent = f" Absent: {'; '.join(notes)}." if notes else ""
    return f"Each target is at its largest dimension.{absent}"
