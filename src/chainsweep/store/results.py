"""Where things lie in a results folder."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

from chainsweep.errors import StoreError
from chainsweep.store.files import expanded, writing

ID = "[0-9a-f]{32}"  # a pattern for a run's id, or any other `settings.digest`
RUN_SUFFIX = ".zarr.zip"
MANIFEST, SUMMARY, RUNS_TABLE = "manifest.json", "summary.zarr", "runs.csv"
REPORT, ANSWER = "report.html", "answer.txt"
FIGURES, TABLES, SO_FAR = "figures", "tables", "so_far"
LOGS, REPLACED, LEDGER, LOCK = "logs", "replaced", ".chainsweep", ".lock"
FIGURES_LINK = f"{LEDGER}/{FIGURES}"
FORMS = {FIGURES: ("pdf", "png"), TABLES: ("csv", "tex")}
OUTPUTS = (SUMMARY, RUNS_TABLE, REPORT, ANSWER, FIGURES)
ENOTSUPP = 524  # Linux's inner code, which Cray's DVS lets out
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, ENOTSUPP)
ZIP_END, ZIP_END_BYTES = b"PK\x05\x06", 22


class Results:
    """A results folder, which need not exist yet."""

    def __init__(self, root: Path) -> None:
        self.root = expanded(root).absolute()
        self.runs, self.problems = self.root / "runs", self.root / "problems"
        self.partial, self.damaged = self.root / "partial", self.root / "damaged"

    def folder(self, experiment: str) -> Path:
        return self.root / experiment

    def run_path(self, run_id: str) -> Path:
        return Path(self._run_name(run_id))

    def _run_name(self, run_id: str) -> str:
        return f"{self.runs}/{run_id[:2]}/{run_id}{RUN_SUFFIX}"

    def stamp(self, run_id: str) -> str | None:
        """A run's size and time, which change if it is touched. None if it is absent."""
        try:
            status = os.stat(self._run_name(run_id))  # noqa: PTH116, a Path costs more than the call
        except OSError:
            return None
        return f"{status.st_size} {status.st_mtime_ns}"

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
        with writing(self.damaged / path.name), suppress(FileNotFoundError):
            path.replace(self.damaged / path.name)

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
        """The lock of whoever samples or summarises an experiment."""
        message = f"{experiment}: waiting for another command that is running it"
        return self.lock(self.folder(experiment) / LOCK, waiting=lambda: say(message))

    @property
    def collection_lock(self) -> Path:
        """Held by `gc`, and shared while a manifest is written, so that no claim is missed."""
        return self.root / LOCK
