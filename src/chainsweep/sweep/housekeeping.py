"""Checking stored runs, and clearing away those that nothing uses."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from chainsweep.errors import DamagedRunError, StoreError
from chainsweep.store.manifests import experiment_folders, read_manifest
from chainsweep.store.results import RUN_SUFFIX, Results
from chainsweep.store.runs import StoredRun


def damaged_runs(results: Results, run_ids: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Check every checksum. Set each bad run aside, and yield its id and what is wrong."""
    for run_id in run_ids:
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
    for path in results.partial.glob("*"):
        if results.stamp(_run_of(path)):
            _remove(path)


def collect_garbage(results: Results, delete: bool) -> dict[Path, int]:
    """Return the size of each run, checkpoint and damaged file that no manifest claims."""
    if not results.root.is_dir():
        raise StoreError(f"{results.root} is not a results folder")
    with results.lock(results.collection_lock) as lock:
        if delete and lock is None:
            raise StoreError(
                f"{results.root} has no file locks, so deleting could race with a sweep"
            )
        manifests = map(read_manifest, experiment_folders(results))
        claimed = {
            run for manifest in manifests for group in manifest["groups"] for run in group["runs"]
        }
        stored = [*results.runs.glob(f"*/*{RUN_SUFFIX}"), *results.partial.glob("*")]
        unused = [path for path in stored if _run_of(path) not in claimed]
        sizes = {path: _size(path) for path in sorted([*unused, *results.damaged.glob("*")])}
        for path in sizes if delete else ():
            _remove(path)
    return sizes


def _run_of(path: Path) -> str:
    return path.name.partition(".")[0]


def _size(path: Path) -> int:
    return sum(map(_size, path.iterdir())) if path.is_dir() else path.stat().st_size


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
