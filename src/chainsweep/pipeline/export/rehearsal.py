"""A copy of a study in an empty folder, which must plan the very runs that the original has."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment
from chainsweep.mcmc.checks.agreement import users_parts
from chainsweep.pipeline.export.comparison import CARRIED
from chainsweep.pipeline.export.files import StudyFiles, users_code, watching
from chainsweep.store.files import writing
from chainsweep.store.manifests import run_ids
from chainsweep.store.results import Results
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.study.plan import plan_of

RESULTS = "results"
OURS = {"snakefile", "readme.md", "requirements.txt", "config", "profiles", RESULTS, CARRIED}


class Copy:
    """Copies `files`, which has the real file for each place, into a new folder in `scratch`.

    Raises InputError if the copy cannot stand for the original.
    """

    def __init__(
        self, plan: Plan, study: StudyFiles, files: dict[Path, Path], scratch: Path
    ) -> None:
        self.root = Path(mkdtemp(dir=scratch)).resolve() / "study"
        top = os.path.commonpath([place.parent for place in files])
        names = {place: place.relative_to(top) for place in files}
        if any(name.parts[0].lower() in OURS for name in names.values()):
            names = {place: "study" / name for place, name in names.items()}
        self.originals = {names[place]: file for place, file in files.items()}
        self.experiment = names[study.file]
        for name, file in self.originals.items():
            with writing(self.root / name):
                shutil.copyfile(file, self.root / name)
        if study.text != plan.experiment.text:
            (self.root / self.experiment).write_text(study.text, "utf-8")
        self.plan = self._planned(plan)

    def _planned(self, original: Plan) -> Plan:
        with watching() as opened:
            experiment = load_experiment(self.root / self.experiment)
        opened.update(file for user in users_code(experiment) for file in user.files_read)
        if outside := {*map(Path.resolve, opened)} & {*map(Path.resolve, self.originals.values())}:
            raise InputError(f"it still reads {min(outside)}")
        plan, grid = plan_of(experiment, Results(self.root / RESULTS)), original.experiment.grid
        if fallbacks := [each for part in users_parts(*grid.setups) for each in part.fallbacks]:
            plan.fall_back(fallbacks)
        if grid.finishes_itself and len(grid.setups) == len(experiment.grid.setups):
            plan.revise(grid.cells)  # a search chose them, and the copy has sampled nothing
        if run_ids(plan.manifest) != run_ids(original.manifest):
            raise InputError("its code gets other keys there, or holds other values")
        return plan


def working_copy(plan: Plan, study: StudyFiles, scratch: Path) -> Copy:
    """Copy a study, with only those of its `candidates` that it cannot do without."""
    optional = sorted(study.candidates.keys() - study.files.keys())
    files = study.candidates | study.files
    try:
        copy = Copy(plan, study, files, scratch)
    except InputError as error:
        raise InputError(
            f"the study does not work in another folder: {error}. Have your code open its files by"
            " relative paths, and name any that is missing with --include"
        ) from None
    for place in optional:
        fewer = {other: file for other, file in files.items() if other != place}
        with suppress(InputError):
            copy, files = Copy(plan, study, fewer, scratch), fewer
    return copy
