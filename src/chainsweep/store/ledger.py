"""The ledger: what each stage wrote in an experiment's folder. Only that is ever removed.

A stage's record holds its files' checksums, so it also shows damage and edits. A file that is in
the way, and is not byte for byte what we wrote, is moved to `replaced/` and never deleted.
"""

import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from chainsweep.store import legacy
from chainsweep.store.files import UNFINISHED, checksum, read_json, remove, write_json, writing
from chainsweep.store.results import (
    ANSWER,
    FIGURES,
    FIGURES_LINK,
    LEDGER,
    MANIFEST,
    REPLACED,
    REPORT,
    RUNS_TABLE,
    SUMMARY,
    TABLES,
)

SAMPLE, AGGREGATE, REPORTING = STAGES = "sample", "aggregate", "report"
FIXED_NAMES = {SAMPLE: (), AGGREGATE: (SUMMARY, RUNS_TABLE), REPORTING: (ANSWER, REPORT)}


class StageFiles:
    """One stage's files in a folder, what they were made from, and the runs behind them.

    A caller that changes it must hold the folder's lock.
    """

    def __init__(self, folder: Path, stage: str) -> None:
        self.folder, self.path = folder, folder / LEDGER / f"{stage}.json"
        self._fixed_names = FIXED_NAMES[stage]
        self._draft = folder / LEDGER / f"{stage}.draft"
        stored = read_json(self.path)
        if not isinstance(stored, dict) or stored.keys() != {"files", "made_from", "runs"}:
            parts, runs = legacy.unlisted_outputs(folder) if stage == REPORTING else ([], [])
            stored = {"files": dict.fromkeys(parts, ""), "made_from": None, "runs": runs}
        self.files: dict[str, str] = stored["files"]  # each one's checksum, or "" if unknown
        self.made_from: str | None = stored["made_from"]
        self.runs: list[str] = stored["runs"]

    def save(self) -> None:
        write_json(self.path, {"files": self.files, "made_from": self.made_from, "runs": self.runs})

    def faults(self) -> list[str]:
        """The files that are missing, or do not match their checksums."""
        return [name for name, then in self.files.items() if checksum(self.folder / name) != then]

    def changed(self) -> list[str]:
        """The files that exist, but do not match a recorded checksum."""
        edited = [name for name in self.faults() if (self.folder / name).exists()]
        return [*edited, *filter(self.is_foreign, self._fixed_names)]

    def is_current(self, made_from: str | None) -> bool:
        """Whether the files are whole, and come from the input that has this checksum."""
        return bool(made_from) and self.made_from == made_from and not self.faults()

    def is_foreign(self, name: str) -> bool:
        """Whether someone else's file has this name."""
        return name not in self.files and os.path.lexists(self.folder / name)

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder to write in. Its files then take the place of the stage's last."""
        draft = self._draft
        remove(draft)
        try:
            with writing(draft):
                draft.mkdir()
            yield draft
            new = {name: str(checksum(draft / name)) for name in _outputs_in(draft)}
            self.withdraw(also=new)
            # Recorded before they appear, so that a kill leaves no file of ours unlisted.
            self.files = new
            self.save()
            for name in new:
                with writing(self.folder / name):
                    shutil.move(draft / name, self.folder / name)
        finally:
            remove(draft)

    def certify(self, made_from: str | None, runs: Iterable[str]) -> None:
        """Note that the stage is complete, from which input and on which runs."""
        self.made_from, self.runs = made_from, sorted(runs)
        self.save()

    def withdraw(self, also: Iterable[str] = ()) -> None:
        """Remove the stage's files, and move aside anyone else's that are named in `also`."""
        self.set_aside_changed(also)
        discarded = self._draft.with_suffix(".old")
        for name in reversed(self.files):
            with writing(discarded), suppress(FileNotFoundError):
                remove(discarded)
                if (self.folder / name).is_dir():  # a reader finds it whole or not at all
                    (self.folder / name).rename(discarded)
                (self.folder / name).unlink()
        remove(discarded)
        self.files, self.made_from = {}, None
        self.save()

    def set_aside_changed(self, also: Iterable[str] = ()) -> None:
        """Move to `replaced/` what we cannot prove is ours, among our files and those in `also`."""
        if doubtful := {*self.changed(), *filter(self.is_foreign, also)}:
            backup = vacant_backup_folder(self.folder, doubtful)
            for name in doubtful:
                with writing(backup / name):
                    shutil.move(self.folder / name, backup / name)


def output_records(folder: Path) -> list[StageFiles]:
    """The records of a folder's summary and report."""
    return [StageFiles(folder, AGGREGATE), StageFiles(folder, REPORTING)]


def damaged_outputs(folder: Path) -> Iterator[str]:
    """Say what is wrong with each missing or damaged file of a folder's summary and report."""
    for record in output_records(folder):
        for name in record.faults():
            if not (folder / name).exists():
                yield f"{folder / name} is missing"
            elif record.files[name]:  # or else it has no checksum to be held against
                yield f"{folder / name} is damaged or edited"


def retire_outputs(folder: Path) -> None:
    """Remove the summary and report of an earlier manifest, so that any that exist are current."""
    for record in reversed(output_records(folder)):
        record.withdraw()
        record.certify(None, [])
    for unfinished in folder.glob(MANIFEST + UNFINISHED):  # left by a kill
        remove(unfinished)


def link_figures(folder: Path) -> None:
    """Give Snakemake a link to `figures/` for its report.

    It empties any folder that a rule declares, with the user's files, but only removes a link.
    """
    with writing(folder / FIGURES):
        (folder / FIGURES).mkdir(exist_ok=True)
        remove(folder / FIGURES_LINK)
        remove(folder / legacy.OBSOLETE_TIMESTAMP)
    with suppress(OSError):  # a file system without links still serves `chainsweep run`
        (folder / FIGURES_LINK).symlink_to(f"../{FIGURES}")


def vacant_backup_folder(folder: Path, names: Iterable[str]) -> Path:
    """The first of `replaced/1`, `replaced/2`, ... that has none of these names."""
    backups = (folder / REPLACED / str(number) for number in itertools.count(1))
    return next(at for at in backups if not any(os.path.lexists(at / name) for name in names))


def claimed_runs(folder: Path) -> set[str]:
    """The runs of the last sweep that was started, and those behind the summary and the report."""
    return {run for stage in STAGES for run in StageFiles(folder, stage).runs}


def _outputs_in(draft: Path) -> list[str]:
    """A summary counts as one output. The page comes last, so it never shows before its parts."""
    paths = [*draft.glob(f"{FIGURES}/*"), *draft.glob(f"{TABLES}/*")]
    paths += [path for path in draft.iterdir() if path.name not in (FIGURES, TABLES)]
    names = (path.relative_to(draft).as_posix() for path in paths)
    return sorted(names, key=lambda name: (name == REPORT, name))
