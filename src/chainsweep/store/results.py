"""The layout of a results folder, and its locks."""

import errno
import fcntl
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from chainsweep.errors import StoreError
from chainsweep.store.files import expanded, nearest_existing, whole_file, writing

ID = "[0-9a-f]{32}"  # a pattern for a run's id, or any other `settings.digest`
RUN_SUFFIX = ".zarr.zip"

# In a results folder. `CLUSTER` holds what a cluster's jobs share, and their logs.
RUNS, PROBLEMS, PARTIAL, DAMAGED, CLUSTER = "runs", "problems", "partial", "damaged", ".cluster"
SUPERSEDED = "superseded"  # inside `runs/`

# In an experiment's folder.
MANIFEST, SUMMARY, RUNS_TABLE = "manifest.json", "summary.zarr", "runs.csv"
REPORT, ANSWER = "report.html", "answer.txt"
FIGURES, TABLES, SO_FAR = "figures", "tables", "so_far"
LOGS, REPLACED, LEDGER, LOCK = "logs", "replaced", ".chainsweep", ".lock"
DASK_LOG = f"{LOGS}/dask.log"
FIGURES_LINK = f"{LEDGER}/{FIGURES}"
FORMS = {FIGURES: ("pdf", "png"), TABLES: ("csv", "tex")}
OUTPUTS = (SUMMARY, RUNS_TABLE, REPORT, ANSWER, FIGURES)

# What an experiment's name may not begin with, and may not have after a slash.
RESERVED_FOLDERS = {RUNS, PROBLEMS, PARTIAL, DAMAGED, "readme.md", MANIFEST}
RESERVED_INSIDE = {*OUTPUTS, MANIFEST, TABLES, SO_FAR, LOGS}

ENOTSUPP = 524  # an error code internal to Linux, which Cray's DVS file system passes on
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, ENOTSUPP)
ZIP_END, ZIP_END_BYTES = b"PK\x05\x06", 22


class Results:
    """A results folder, which need not exist yet."""

    def __init__(self, root: Path) -> None:
        self.root = expanded(root).absolute()
        self.runs, self.problems = self.root / RUNS, self.root / PROBLEMS
        self.partial, self.damaged = self.root / PARTIAL, self.root / DAMAGED
        # Held by `gc`, and shared while a manifest is written, so that no claim is missed.
        self.collection_lock = self.root / LOCK

    def folder(self, experiment: str) -> Path:
        return self.root / experiment

    def run_path(self, run_id: str) -> Path:
        return Path(self._run_name(run_id))

    def _run_name(self, run_id: str) -> str:
        return f"{self.runs}/{run_id[:2]}/{run_id}{RUN_SUFFIX}"

    def new_run(self, run_id: str, replace: bool) -> AbstractContextManager[IO[bytes]]:
        """A file to write a run in. One that is stored already stays, unless `replace`."""
        return whole_file(self.run_path(run_id), self.partial, replace)

    def checkpoint_folder(self, run_id: str) -> Path:
        return self.partial / run_id

    def free_bytes(self) -> int:
        """The space left on the disk that runs go to."""
        return shutil.disk_usage(nearest_existing(self.runs)).free

    def stamp(self, run_id: str) -> str | None:
        """A run's size and modification time, which show a change. None if it is absent."""
        try:
            status = os.stat(self._run_name(run_id))  # noqa: PTH116, a Path costs more than the call
        except OSError:
            return None
        return f"{status.st_size} {status.st_mtime_ns}"

    def has_runs(self, run_ids: Collection[str]) -> bool:
        """Whether this machine sees all these runs, which another may have just written."""
        for folder in self.root, self.runs, *{self.run_path(run).parent for run in run_ids}:
            with suppress(OSError):
                os.close(os.open(folder, os.O_RDONLY))  # clears NFS's cache of absent files
        return all(map(self.stamp, run_ids))

    def is_complete(self, run_id: str) -> bool:
        """Whether a run's file ends as a zip does, which an empty or truncated one does not."""
        try:
            with open(self._run_name(run_id), "rb", buffering=0) as file:  # noqa: PTH123
                file.seek(-ZIP_END_BYTES, os.SEEK_END)
                return file.read(len(ZIP_END)) == ZIP_END
        except OSError:
            return False

    def set_aside(self, path: Path) -> None:
        """Move a damaged file out of the way, so that it is made again."""
        _move(path, self.damaged)

    def supersede(self, run_id: str) -> None:
        """Move a sound run out of the way, so that it is made again. It stays until `gc`."""
        _move(self.run_path(run_id), self.runs / SUPERSEDED)

    @contextmanager
    def lock(
        self, path: Path, shared: bool = False, waiting: Callable[[], None] = lambda: None
    ) -> Iterator[IO[bytes] | None]:
        """Hold a lock that ends with the process. Yields None on a file system without locks."""
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        with writing(path):
            file = path.open("a+b")
        with file:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                waiting()
                fcntl.flock(file, mode)
            except OSError as error:
                if error.errno not in NO_LOCKS:
                    raise StoreError(f"cannot lock {path}: {error.strerror}") from None
                yield None
                return
            yield file

    def hold(
        self, experiment: str, say: Callable[[str], None]
    ) -> AbstractContextManager[IO[bytes] | None]:
        """The lock that a command holds while it samples or summarises an experiment."""
        message = f"{experiment}: waiting for another command that is running it"
        return self.lock(self.folder(experiment) / LOCK, waiting=lambda: say(message))


def stamp_size(stamp: str) -> int:
    """The bytes of the run that has this `Results.stamp`."""
    return int(stamp.split()[0])


def _move(path: Path, folder: Path) -> None:
    with writing(folder / path.name), suppress(FileNotFoundError):
        path.replace(folder / path.name)
