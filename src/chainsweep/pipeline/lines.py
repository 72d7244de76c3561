"""Keep right the lines of users' code that a summary names, when runs outlast a new comment."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chainsweep.store.files import read_json, write_json
from chainsweep.store.ledger import AGGREGATE, REPORTING, Record
from chainsweep.store.results import LEDGER, RUNS_TABLE
from chainsweep.usercode.inspection.syntax import moved_places, relocated

if TYPE_CHECKING:
    import xarray as xr

    from chainsweep.sweep.plan import Plan

SOURCES = f"{LEDGER}/sources.json"  # for `aggregate`, which loads no user's code


def sources_of(plan: "Plan") -> list[Path]:
    """The Python files behind a plan's targets."""
    users = {getattr(setup.target, "user", None) for setup in plan.experiment.grid.setups}
    return sorted({file for user in users if user for file in user.sources})


def have_moved(plan: "Plan") -> bool:
    """Whether the stored summary names a line that is now elsewhere."""
    table, sources = plan.folder / RUNS_TABLE, sources_of(plan)
    if not (sources and table.is_file()):
        return False
    return bool(moved_places(table.read_text("utf-8", errors="replace"), sources))


def note_sources(plan: "Plan") -> None:
    """Record where the code lies, and have the summary and report rebuilt if its lines moved."""
    if (sources := sources_of(plan)) != noted_sources(plan.folder):
        write_json(plan.folder / SOURCES, list(map(str, sources)))
    if have_moved(plan):
        for record in [Record(plan.folder, stage) for stage in (REPORTING, AGGREGATE)]:
            record.certify(None, record.runs)


def noted_sources(folder: Path) -> list[Path]:
    return list(map(Path, read_json(folder / SOURCES) or ()))


def corrected(summary: "xr.Dataset", sources: list[Path]) -> "xr.Dataset":
    """Give each place that the runs stored its line in the sources as they now are."""
    if not sources:
        return summary
    from chainsweep.store.packing import packed, unpacked

    summary = packed(summary)
    if moves := moved_places("\n".join(set(summary["nan_place"].values.flat)), sources):
        for name, texts in list(summary.data_vars.items()):
            if texts.dtype.kind in "OTU":
                now = np.vectorize(relocated, [object], excluded={1})(texts.values, moves)
                summary[name] = texts.copy(data=now.astype(texts.dtype.kind))
    return unpacked(summary)
