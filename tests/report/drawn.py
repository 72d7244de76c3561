"""Invent a summary, and find what a panel has drawn of it."""

import json

from summary.invented import flawless

from chainsweep.report.panels.marks import ARROW_DOWN
from chainsweep.report.typesetting.style import journal_style


def invented(swept=None, **axes):
    """Before its answers are worked out. `swept` maps further dims to their values."""
    summary = flawless(**axes)
    names = [name for name in summary.data_vars if "dimension" in summary[name].dims]
    summary = summary.assign(summary[names].expand_dims(swept or {}).data_vars)
    return summary.transpose("sampler", "dimension", "h", *(swept or {}), ...).copy(deep=True)


def put(summary, where, **values):
    for name, value in values.items():
        summary[name].loc[where] = value


def with_ess(summary, ess):
    summary["ess_bulk"][...], summary["ess"][...] = ess, ess
    summary["ess_lp"][...], summary["mcse_lp"][...] = 10_000, 0.01
    return summary


def upper_bounds(ax):
    return [
        xy for at in ax.lines if at.get_marker() is ARROW_DOWN for xy in at.get_xydata().tolist()
    ]


def marked(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def drawn(chart):
    with journal_style():
        figure = chart.draw()
        figure.draw_without_rendering()
    return figure


def with_knobs(settings, **axes):
    summary = invented(sampler=[f"m({each})" for each in settings], **axes)
    summary["method"][:], summary["knobs"][:] = "m", list(map(json.dumps, settings))
    return summary


def with_truth(summary, truth_error=0):
    summary["truth"][...], summary["truth_error"][...] = "reference", truth_error
    return summary


def line(ax, label):
    [found] = (line for line in ax.lines if line.get_label() == label)
    return found
