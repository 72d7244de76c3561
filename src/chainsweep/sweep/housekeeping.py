"""Checking stored runs, and clearing away those that nothing uses."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from chainsweep.errors import DamagedRunError, InputError, StoreError
from chainsweep.store.files import remove
from chainsweep.store.manifests import experiment_folders, read_manifest, run_ids
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun

OURS = "[0-9a-f]" * 32 + "*"  # no other file is ever deleted, whatever `--results` names


def damaged_runs(results: Results, runs: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Check every checksum. Set each bad run aside, and yield its id and what is wrong."""
    for run_id in runs:
        try:
            with StoredRun(results.run_path(run_id)) as run:
                run.verify()
        except FileNotFoundError:
            continue
        except DamagedRunError as error:
            results.set_aside(results.run_path(run_id))
            yield run_id, str(error)


def clear_leftovers(results: Results) -> None:
    """Remove what killed workers left of runs that have since been finished."""
    for path in results.partial.glob(OURS):
        if results.stamp(_run_of(path)):
            remove(path)


def collect_garbage(results: Results, delete: bool) -> dict[Path, int]:
    """Return the size of each run, checkpoint and damaged file that no manifest claims."""
    if not results.root.is_dir():
        raise InputError(f"--results: {results.root} is not a folder")
    with results.lock(results.collection_lock) if delete else nullcontext() as lock:
        if delete and lock is None:
            raise StoreError(
                f"{results.root} has no file locks, so deleting could race with a sweep"
            )
        # Files are listed first: a sweep claims each run before making it.
        stored = [*results.runs.glob(f"*/{OURS}"), *results.partial.glob(OURS)]
        claimed = set().union(*(run_ids(read_manifest(at)) for at in experiment_folders(results)))
        unused = [path for path in stored if _run_of(path) not in claimed]
        sizes = {path: _size(path) for path in sorted([*unused, *results.damaged.glob(OURS)])}
        if delete:
            for path in sizes:
                remove(path)
    return sizes


def _run_of(path: Path) -> str:
    return path.name.partition(".")[0]


def _size(path: Path) -> int:
    return sum(map(_size, path.iterdir())) if path.is_dir() else path.stat().st_size
