"""A study's report: the answer, the measures, and then the evidence."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from chainsweep.diagnostics import calibration, limits
from chainsweep.prose import counted
from chainsweep.report.figures.sheets import numbered
from chainsweep.report.formatting import clipped, listed
from chainsweep.report.study import panels, tables
from chainsweep.report.study.answer import sentences, study_text
from chainsweep.report.study.view import StudyView
from chainsweep.report.typesetting import style
from chainsweep.report.typesetting.page import (
    LONGEST_FILE,
    Block,
    Chart,
    Listing,
    Section,
    write_page,
)
from chainsweep.report.typesetting.table import Table
from chainsweep.store.manifests import Manifest
from chainsweep.summary.study.calibration import LIKELIHOOD

MOST_PANELS, MOST_PROBLEMS, MOST_KEYS, MOST_ROWS = 6, 3, 2, 2


def write_study_report(folder: Path, manifest: Manifest, summary: xr.Dataset) -> None:
    view = StudyView(summary)
    names, notes = view.quantities(), [*dict.fromkeys(_notes(view, manifest))]
    measured: list[Block] = [tables.performance(view, names)] if names else []
    sections = [
        Section("The answer", [*sentences(view, notes), *measured]),
        Section("Calibration", [*_calibration(view), tables.fits(view)]),
        Section("Along the design", [*_along_keys(view), *tables.exponents(view)]),
        Section("Coverage and power", [*_intervals(view)] if names else []),
        Section("Samplers", [*tables.samplers(view)]),
        Section(
            "Failed and untrusted fits", [*tables.without_untrusted(view), *tables.troubles(view)]
        ),
        Section("Methods and settings", [*_record(view, manifest)]),
    ]
    sizes = counted(summary.sizes["replicate"], "replicate"), counted(len(view.cells), "cell")
    titles = listed(dict.fromkeys(facts["target_title"] for facts in manifest["setups"]))
    subtitle = f"{sizes[0]} in {sizes[1]}, of {titles}"
    write_page(folder, manifest["name"], sections, study_text(view, notes), subtitle)


def _notes(view: StudyView, manifest: Manifest) -> Iterator[str]:
    """What the study could not see, or may not do as its user expects."""
    for facts in manifest["setups"]:
        own, title = facts["study"], facts["target_title"]
        drawn = {name.partition("[")[0] for name in facts["coordinate_name"]} - {*own["fixed"]}
        yield own["doubt"]
        if own["unheeded"] and drawn:
            yield (
                f"draw_prior does not take {listed(own['unheeded'])}, so nothing that it draws"
                " follows that true value. Give it that argument if something should."
            )
    if any(cell.is_judged and LIKELIHOOD not in cell.ranks() for cell in view.cells):
        lacks = not all(facts["study"]["has_likelihood"] for facts in manifest["setups"])
        is_whole = all(facts["study"]["is_whole"] for facts in manifest["setups"])
        cure = (
            "give draw_prior every parameter" if is_whole else "give `record: {coordinates: all}`"
        )
        yield (
            "The log likelihood is not tested, so a posterior that ignores the data would pass;"
            f" {'define pointwise_log_likelihood' if lacks else cure}."
        )
    for place, reason in manifest["absent"]:
        yield f"Left out: {place['sampler']} on {place.get('target', title)}, since {reason}."


def _chart(
    name: str,
    caption: str,
    grid: Sequence[Callable[[Axes], None]],
    lines: Sequence[Any] = (),
    place: str = "",
) -> Chart:
    """`place` says which cells it shows, if not all."""

    def draw() -> Figure:
        legend = {own["label"]: own for _, own in lines if len(lines) > 1}
        legend |= {style.literal(place.rstrip(".")): {"linestyle": ""}} if place else {}
        figure, axes = style.panels(len(grid), 2 if len(grid) == 4 else 3, legend)
        for panel, ax in zip(grid, axes, strict=True):
            panel(ax)
        style.make_room(figure)
        return figure

    return Chart(name, caption, draw)


def _parts(view: StudyView) -> list[tuple[StudyView, str]]:
    """The cells that share a figure, the worst first, and a sentence on which they are."""
    if len(view.cells) <= len(style.COLOURS) // 2:
        return [(view, "")]
    groups = sorted(
        view.groups("sampler", "h"), key=lambda at: min(c["calibration_p"] for c in at.cells)
    )
    few = [group.keeping(group.cells[: len(style.COLOURS)]) for group in groups[:MOST_PROBLEMS]]
    places = (view.describe(group.cells[0], "sampler", "h") for group in few)
    return [(group, place and f"For {place}.") for group, place in zip(few, places, strict=True)]


def _calibration(view: StudyView) -> Iterator[Chart]:
    judged = [cell for cell in view.cells if cell.is_judged]
    for count, (part, place) in enumerate(_parts(view.keeping(judged)) if judged else (), 1):
        gammas: dict[str, float] = {}
        for cell in part.cells:
            for name, ranks in cell.ranks().items():
                gammas[name] = min(gammas.get(name, 2), calibration.gamma(ranks))
        names = sorted(gammas, key=lambda name: (name != LIKELIHOOD, gammas[name]))[:MOST_PANELS]
        caption = (
            "The ECDF of the true values' ranks, less the uniform's. If the fits are sound,"
            " all the curves of the study stay in the grey band 19 times in 20. A hump means"
            " posteriors that are too high, and a dip too low. A hump and then a dip means too"
            f" narrow, and the reverse too wide. {place}"
        )
        caption += f" Of {len(gammas):,} quantities, these are the least uniform." * (
            len(gammas) > len(names)
        )
        grid = [partial(panels.calibration, part, name=name) for name in gammas if name in names]
        yield _chart(numbered("calibration", count), caption, grid, panels.lines(part), place)


def _intervals(view: StudyView) -> Iterator[Block]:
    part, place = _parts(view.keeping(cell for cell in view.cells if cell.done.any()))[0]
    names = part.quantities()[:MOST_PANELS]
    caption = (
        "The coverage of central intervals against their level. The grey band is two Monte Carlo"
        f" errors around the diagonal, at each level alone. {place}"
    )
    grid = [partial(panels.coverage, part, name=name) for name in names]
    yield _chart("coverage", caption, grid, panels.lines(part), place)
    first = part.keeping(part.cells[:1])
    caption = (
        f"Posterior means and 90% intervals of up to {panels.DRAWN_REPLICATES} trusted fits. The"
        " line is the truth, and orange intervals miss it."
    )
    place = f"For {view.describe(first.cells[0])}." * (len(view.cells) > 1)
    grid = [
        partial(panels.estimates, first, name=name) for name in first.quantities()[:MOST_PANELS]
    ]
    yield from [_chart("estimates", f"{caption} {place}", grid, place=place)] * bool(grid)
    yield from (tables.by_level(view, name) for name in ("coverage", "power"))


def _along_keys(view: StudyView) -> Iterator[Chart]:
    for count, key in enumerate(view.numeric_keys[:MOST_KEYS] if view.quantities() else (), 1):
        groups = view.groups(key)
        part = view.keeping(cell for group in groups[: len(style.COLOURS)] for cell in group.cells)
        grid = [
            partial(panels.performance, part, measure=measure, against=key, name=name)
            for name in part.quantities()[:MOST_ROWS]
            for measure in ("power", "coverage", "rmse")
        ]
        caption = (
            f"Power, coverage and RMSE against {key}, within two Monte Carlo errors. Power is the"
            " share of central 95% intervals that exclude 0."
        ) + " The tables have the other lines." * (len(groups) > len(style.COLOURS))
        yield _chart(numbered("power", count), caption, grid, panels.lines(part, key))


def _record(view: StudyView, manifest: Manifest) -> Iterator[Block]:
    def span(key: str) -> str:
        return listed(f"{at:,}" for at in sorted({facts[key] for facts in manifest["setups"]}))

    doublings, seeds = manifest["study"]["doublings"], len(manifest["axes"]["seed"])
    source = f"the prior, but for {listed(view.fixed)}" if view.fixed else "the prior"
    unit = "calls" if manifest["setups"][0]["budget"] else "draws"
    longer = (
        f" The draws were doubled up to {counted(doublings, 'time')}, until every quantity had a"
        f" bulk and a tail ESS of {limits.LEAST_ESS} and an R-hat under {limits.RHAT_LIMIT}."
    )
    count = counted(view.summary.sizes["replicate"], "data set")
    yield (
        f"We simulated {count} in each cell, with true values from {source}. All samplers had the"
        f" same data. Each fit had {counted(seeds, 'chain')}, with {span('burn_in')} steps of"
        f" burn-in and then {span('draws')} {unit}.{longer * bool(doublings)} Ranks are among"
        f" {calibration.RANKED_DRAWS} evenly spaced draws, and are tested as in Säilynoja, Bürkner"
        " and Vehtari (2022), with Bonferroni's correction. Measures and their Monte Carlo errors"
        " follow Morris, White and Crowther (2019)."
    )
    versions = {k: listed(at) for k, at in json.loads(view.summary.attrs["versions"]).items()}
    table = pd.DataFrame({"part": list(versions), "version": list(versions.values())})
    yield Table("versions", "What made the fits.", table)
    yield Listing("The experiment file", clipped(manifest["text"], LONGEST_FILE), unfolded=True)
