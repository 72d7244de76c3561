"""Results folders that share one `runs/` through links, and so must agree on what is garbage."""

import hashlib
import os
from pathlib import Path

from chainsweep.errors import StoreError
from chainsweep.store.files import read_json, to_json, write_json
from chainsweep.store.results import LOCK, RUNS, Results

NOTE = ".used-by-{}.json"


def pointer(target: Path, start: Path) -> list[str]:
    """A path relative to a folder, and the same path in absolute form.

    The first stays right if both move together, and the second if the folder moves alone.
    """
    return [os.path.relpath(target, start.resolve()), str(target)]


def follow(names: list[str], start: Path) -> list[Path]:
    """Those of a pointer's paths that exist."""
    paths = (Path(os.path.normpath(start.resolve() / name)) for name in names)
    return list(filter(os.path.exists, paths))


def is_linked(results: Results) -> bool:
    return results.runs.resolve().parent != results.root.resolve()


def register(results: Results) -> None:
    """If `runs/` is a link, leave a note at its target, from which the link cannot be seen."""
    if is_linked(results):
        names = pointer(results.root.resolve(), results.runs)
        key = hashlib.sha256(to_json(names[0])).hexdigest()[:16]
        write_json(results.runs / NOTE.format(key), names)


def sharers(results: Results) -> list[Results]:
    """Every results folder known to use these runs, this one included, in a fixed order."""
    root, runs = results.root.resolve(), results.runs.resolve()
    roots = {root}
    if (runs.parent / LOCK).exists():  # the runs lie in another results folder
        roots.add(runs.parent)
    # A folder that was last run before it was linked has not registered, so look nearby too.
    nearby = [*root.parent.glob("*"), *(at / root.name for at in root.parent.parent.glob("*"))]
    roots |= {at.resolve() for at in nearby if _leads_to(at / RUNS, runs)}
    for note in runs.glob(NOTE.format("*")):
        names = read_json(note) or ["", "another folder"]
        if not (found := follow(list(filter(None, names)), runs)):
            raise StoreError(
                f"{names[-1]} also uses {runs}, and cannot be found. If it has moved, run one of"
                f" its experiments there. Then, or if it is gone for good, delete {note}"
            )
        roots |= {at for at in found if _leads_to(at / RUNS, runs) or not (at / RUNS).exists()}
    return list(map(Results, sorted(roots)))


def _leads_to(path: Path, runs: Path) -> bool:
    return os.path.realpath(path) == str(runs)
