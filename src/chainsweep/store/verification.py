"""Finding damage in stored runs, summaries and reports."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from chainsweep.errors import DamagedRunError
from chainsweep.store.files import is_writable
from chainsweep.store.ledger import AGGREGATE, REPORTING, StageFiles
from chainsweep.store.results import Results
from chainsweep.store.runs import StoredRun


def damaged_runs(results: Results, runs: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Check these runs' checksums, and yield each bad one's id and what is wrong.

    A bad run is set aside, to be made again, unless the folder is read-only.
    """
    for run_id in runs:
        path = results.run_path(run_id)
        try:
            with StoredRun(path) as run:
                run.verify()
        except FileNotFoundError:
            continue
        except DamagedRunError as error:
            if is_writable(path.parent):
                results.set_aside(path)
            yield run_id, str(error)


def damaged_outputs(folder: Path) -> Iterator[str]:
    """Say what is wrong with each missing or damaged file of a folder's summary and report."""
    for stage in AGGREGATE, REPORTING:
        record = StageFiles(folder, stage)
        for name in record.faults():
            if not (folder / name).exists():
                yield f"{folder / name} is missing"
            elif record.files[name]:  # or else it has no checksum to be held against
                yield f"{folder / name} is damaged or edited"
