"""A copy of a study in an empty folder, which must plan the very runs that the original has."""

import os
import shutil
from pathlib import Path
from tempfile import mkdtemp

from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment
from chainsweep.pipeline.export.comparison import CARRIED
from chainsweep.pipeline.export.layout import Layout
from chainsweep.store.files import writing
from chainsweep.store.manifests import run_ids
from chainsweep.store.results import Results
from chainsweep.sweep.data_names import carry_name, parts_of
from chainsweep.sweep.plan import Plan

RESULTS = "results"
OURS = {"snakefile", "readme.md", "requirements.txt", "config", "profiles", RESULTS, CARRIED}


class Copy:
    """Raises InputError if the copy cannot stand for the original.

    Parameters
    ----------
    plan, layout
        The original.
    files
        The real file for each place of the layout that is copied.
    scratch
        A folder to make it in.
    """

    def __init__(self, plan: Plan, layout: Layout, files: dict[Path, Path], scratch: Path) -> None:
        self.root = Path(mkdtemp(dir=scratch)).resolve() / "study"
        top = os.path.commonpath([place.parent for place in files])
        names = {place: place.relative_to(top) for place in files}
        if any(name.parts[0].lower() in OURS for name in names.values()):
            names = {place: "study" / name for place, name in names.items()}
        self.originals = {names[place]: file for place, file in files.items()}
        self.experiment = names[layout.file]
        for name, file in self.originals.items():
            with writing(self.root / name):
                shutil.copyfile(file, self.root / name)
        if layout.text != plan.experiment.text:
            (self.root / self.experiment).write_text(layout.text, "utf-8")
        self.plan = self._planned(plan)

    def _planned(self, original: Plan) -> Plan:
        experiment, results = (
            load_experiment(self.root / self.experiment),
            Results(self.root / RESULTS),
        )
        pairs = zip(parts_of(original.experiment.grid), parts_of(experiment.grid), strict=False)
        for (part, _), (copied, _) in pairs:
            for file in (file for file in copied.user.files if not file.is_relative_to(self.root)):
                raise InputError(f"{part.title} still reads {file}")
            carry_name(part, original.results, copied, results)
        plan, grid = Plan(experiment, results), original.experiment.grid
        if grid.finishes_itself and len(grid.setups) == len(experiment.grid.setups):
            plan.revise(grid.cells)  # those that its rounds chose, which only sampling could find
        if run_ids(plan.manifest) != run_ids(original.manifest):
            raise InputError("its code gets other keys there, or holds or gives other values")
        return plan


def working_copy(plan: Plan, layout: Layout, scratch: Path) -> Copy:
    """Copy a study, with only those of its `mentioned` files that it cannot do without."""
    doubtful = sorted(layout.mentioned.keys() - layout.files.keys())
    files = layout.mentioned | layout.files
    try:
        copy = Copy(plan, layout, files, scratch)
    except InputError as error:
        raise InputError(
            f"the study does not work in another folder: {error}. Have your code open its files by"
            " relative paths, and name any that is missing with --include"
        ) from None
    for place in doubtful:
        fewer = {other: file for other, file in files.items() if other != place}
        try:
            copy, files = Copy(plan, layout, fewer, scratch), fewer
        except InputError:
            continue
    return copy
