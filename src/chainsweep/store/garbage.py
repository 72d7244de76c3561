"""Garbage collection: stored files that nothing uses. When in doubt, a file stays."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from chainsweep.errors import DamagedRunError, InputError, NewerFormatError, StoreError
from chainsweep.store import cache, legacy
from chainsweep.store.files import UNFINISHED, is_writable, read_json, writing
from chainsweep.store.ledger import claimed_runs
from chainsweep.store.manifests import read_manifest, run_ids
from chainsweep.store.owners import is_ours
from chainsweep.store.results import ID, MANIFEST, RESERVED_INSIDE, RUN_SUFFIX, SUPERSEDED, Results
from chainsweep.store.sharing import is_linked, sharers
from chainsweep.store.zipped import ZipReader

# Patterns for the paths of our files, each inside its own folder.
RUN_FILE = ID + re.escape(RUN_SUFFIX)
RUN = rf"([0-9a-f]{{2}})/(?=\1){RUN_FILE}"
PARTIAL = rf"{RUN_FILE}{UNFINISHED}|{ID}/(state|draws-\d+|fit-\d+-\d)\.npz({UNFINISHED})?"
DAMAGED = f"{RUN_FILE}|{cache.FILE_NAME}|{legacy.OBSOLETE_CACHE_FILE}"


def collect_garbage(results: Results, delete: bool) -> dict[Path, int]:
    """Find, and perhaps delete, the files that nothing uses. Return each one's size in bytes.

    A run or checkpoint is used if an experiment claims it, in any folder that shares `runs/`.
    """
    if not results.root.is_dir():
        raise InputError(f"--results: {results.root} is not a folder")
    if delete and not is_writable(results.root):
        raise InputError(f"--results: {results.root} is read-only, so nothing can be deleted")
    users = sharers(results)
    with ExitStack() as locks:
        for user in (user for user in users if delete and is_writable(user.root)):
            if locks.enter_context(user.lock(user.collection_lock)) is None:
                raise StoreError(
                    f"{user.root} has no file locks, so deleting could race with a sweep"
                )
        # Files are listed first: a sweep claims each run before making it.
        runs, partial = _named(results.runs, RUN), _named(results.partial, PARTIAL)
        claimed = {run for user in users for at in _folders(user) for run in _claims(at)}
        unclaimed, is_shared = (at for at in runs if _run_of(at) not in claimed), is_linked(results)
        unused = [
            *(at for at in unclaimed if _may_delete(at, is_shared)),
            *(at for at in partial if _run_of(at) not in claimed),
            *_named(results.runs / SUPERSEDED, RUN_FILE),
            *_named(results.damaged, DAMAGED),
            *_named(results.problems, legacy.OBSOLETE_CACHE_FILE),
        ]
        sizes = {path: path.lstat().st_size for path in sorted(unused)}
        if delete:
            _delete_files(unused)
    return sizes


def clear_leftovers(results: Results) -> None:
    """Remove what killed workers left of runs that have since been finished."""
    _delete_files(at for at in _named(results.partial, PARTIAL) if results.is_complete(_run_of(at)))
    for folder in results.partial.glob("[0-9a-f]" * 32):
        if results.is_complete(folder.name):
            with suppress(OSError):  # it goes only if empty
                folder.rmdir()


def _delete_files(paths: Iterable[Path]) -> None:
    """Delete files, and a checkpoint's folder once it is empty."""
    for path in paths:
        with writing(path):
            path.unlink(missing_ok=True)
        if re.fullmatch(ID, path.parent.name):
            with suppress(OSError):
                path.parent.rmdir()


def _named(folder: Path, pattern: str) -> list[Path]:
    """The files whose whole path inside a folder is one that we write. No link is followed."""
    paths = (Path(at, name) for at, _, names in os.walk(folder) for name in names)
    return [path for path in paths if re.fullmatch(pattern, path.relative_to(folder).as_posix())]


def _run_of(path: Path) -> str:
    """The id of the run that a file holds, or that it is a checkpoint of."""
    return path.parent.name if ".npz" in path.name else path.name.partition(".")[0]


def _may_delete(path: Path, is_shared: bool) -> bool:
    """Another tool's archive may have a name like ours. A broken one is taken to be ours."""
    try:
        with ZipReader(path) as run:
            return not (is_shared and legacy.may_have_unknown_users(run.attributes))
    except (DamagedRunError, KeyError):
        return not zipfile.is_zipfile(path)
    except (NewerFormatError, FileNotFoundError):
        return False


def _claims(folder: Path) -> set[str]:
    manifest = run_ids(read_manifest(folder)) if (folder / MANIFEST).exists() else set()
    return manifest | claimed_runs(folder)


def _folders(results: Results) -> Iterator[Path]:
    """Every folder of ours under a results folder. Raise if any place cannot be looked into."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):  # as when a summary is being replaced
            raise StoreError(f"cannot look for experiments in {error.filename}: {error.strerror}")

    stores = results.runs, results.problems, results.partial, results.damaged
    seen = {path.resolve() for path in (results.root, *stores)}
    for at, inside, files in os.walk(results.root, onerror=refuse, followlinks=True):
        folder, ours = Path(at), is_ours(Path(at))
        skipped = RESERVED_INSIDE - {MANIFEST} if ours else set()  # no experiment has these names
        names = {name for name in [*inside, *files] if name[0] != "."} - skipped
        for path in {folder / name for name in names} - set(stores):
            _refuse_absent_disk(path)
        real = {(folder / name).resolve(): name for name in sorted(names & set(inside))}
        inside[:] = [name for path, name in real.items() if path not in seen]
        seen |= real.keys()
        if ours or _has_unreadable_manifest(folder):
            yield folder


def _has_unreadable_manifest(folder: Path) -> bool:
    """Another tool's manifest is sound JSON. Any other may be what is left of one of ours."""
    return (folder / MANIFEST).is_file() and read_json(folder / MANIFEST) is None


def _refuse_absent_disk(path: Path) -> None:
    """Raise for a link that leads nowhere or to an empty folder: its disk may be unmounted."""
    if path.is_symlink() and (not path.exists() or (path.is_dir() and not any(path.iterdir()))):
        raise StoreError(
            f"{path} is a link to {path.readlink()}, which is absent or empty. It may be an"
            " experiment that needs its runs: mount its disk, or remove the link"
        )
