"""Who owns an experiment's folder: whether chainsweep made it, and from which file."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chainsweep.errors import InputError
from chainsweep.store.files import read_json, write_json, writing
from chainsweep.store.ledger import SAMPLE, STAGES, StageFiles, vacant_backup_folder
from chainsweep.store.legacy import holds_old_paper
from chainsweep.store.results import LEDGER, LOGS, MANIFEST
from chainsweep.store.sharing import follow, pointer

OWNER = f"{LEDGER}/owner.json"
MANIFEST_START = re.compile(rb'{\s*"format_version":\s*\d+,\s*"name":\s*".*",\s*"text":')
OUR_LOGS = {f"{LOGS}/{name}.log" for name in (*STAGES, "paper", "dask")}


class Owner(NamedTuple):
    """The experiment file that a folder was last run from."""

    last_seen: str
    file: Path | None  # where it is now, if it can be found


def is_ours(folder: Path) -> bool:
    """Whether chainsweep made this folder."""
    if any(folder.glob(f"{LEDGER}/*.json")) or holds_old_paper(folder):
        return True
    if not (folder / MANIFEST).is_file():
        return False
    with (folder / MANIFEST).open("rb") as file:
        return bool(MANIFEST_START.match(file.read(2000)))


def refuse_foreign(folder: Path) -> None:
    """Raise unless a folder is ours, or holds nothing but other folders of ours."""
    if found := next(_foreign_files(folder, folder), None):
        raise InputError(
            f"{folder} is not a folder that chainsweep made: it holds {found}."
            " Choose another `name`, or another results folder"
        )


def _foreign_files(folder: Path, top: Path) -> Iterator[str]:
    if not folder.is_dir() or is_ours(folder):
        return
    for path in sorted(folder.iterdir()):
        name = path.relative_to(top).as_posix()
        if path.name[0] == "." or path.name == "lost+found" or name in OUR_LOGS:
            continue
        if path.is_dir() and (is_ours(path) or not path.is_symlink()):
            yield from _foreign_files(path, top)
        else:
            yield name


def read_owner(folder: Path) -> Owner | None:
    if not (names := read_json(folder / OWNER)):
        return None
    return Owner(names[-1], next(iter(follow(names, folder)), None))


def write_owner(folder: Path, file: Path) -> None:
    if (names := pointer(real_place(file), folder)) != read_json(folder / OWNER):
        write_json(folder / OWNER, names)


def real_place(file: Path) -> Path:
    """Resolve links in a file's folder, but not the file: its data lie beside the link."""
    return Path(os.path.realpath(file.absolute().parent), file.name)


def open_ledger(folder: Path) -> None:
    """Mark a folder as ours, and list any outputs that it holds already."""
    for record in [StageFiles(folder, stage) for stage in STAGES]:
        if not record.path.exists():
            record.save()


def shelve_claims(folder: Path, runs: set[str]) -> Path:
    """Copy a folder's manifest into `replaced/`, with a claim on these runs that `gc` honours."""
    backup = vacant_backup_folder(folder, [""])
    StageFiles(backup, SAMPLE).certify(None, runs)
    if read_json(folder / MANIFEST):
        with writing(backup / MANIFEST):
            shutil.copyfile(folder / MANIFEST, backup / MANIFEST)
    return backup
