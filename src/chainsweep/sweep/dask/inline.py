"""`workers=0`: every call is made by the caller's own thread, where a debugger can stop it."""

import sys
import threading
import traceback
from bdb import BdbQuit
from collections.abc import Callable
from functools import partial
from typing import Any

from chainsweep.errors import DiskFullError
from chainsweep.sweep.dask.calls import AnyPool, Calls, Outcomes
from chainsweep.sweep.dask.heartbeat import CompileNotices, Pulse, on_compiling, reporting
from chainsweep.sweep.dask.tasks import Interrupted, interrupt, raised, timed_out, turn

DEBUGGERS = ("bdb", "_pydevd_bundle")  # pdb and its kin; PyCharm and VS Code


class InlinePool(AnyPool):
    """It takes the items in their order."""

    def __init__(self, timeout: float | None, notify: Callable[[str], None]) -> None:
        self._pulse, self._notify = Pulse(timeout), notify

    def with_timeout(self, seconds: float | None) -> "InlinePool":
        return InlinePool(seconds, self._notify)

    def make(self, calls: Calls) -> Outcomes:
        notices = CompileNotices(self._notify, calls.name)
        for index in range(len(calls.items)):
            announcing = on_compiling(partial(notices.hear, index))
            try:
                with turn(), reporting(self._pulse.hear, 0), announcing:
                    outcome = self._watched(calls, index)
            except Interrupted:
                outcome = timed_out(self._pulse.timeout)
            except DiskFullError:
                raise
            except Exception as error:
                if BdbQuit in (type(error), type(error.__cause__)):
                    raise KeyboardInterrupt from None
                outcome = raised(error)
            yield index, outcome

    def _watched(self, calls: Calls, index: int) -> Any:
        pulse, over, caller = self._pulse, threading.Event(), threading.get_ident()

        def watch() -> None:
            named = False
            while not over.wait(pulse.interval):
                if _in_debugger(caller):
                    pulse.hear(False)
                if pulse.stalled and not named:
                    named = True
                    self._notify(pulse.warning(calls.name(index)))
                if pulse.timed_out:
                    interrupt()
                    if not over.wait(5):
                        self._notify(
                            f"{calls.name(index)} is in a call that only a worker can end."
                        )
                    return

        pulse.hear(False)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            return calls.work(calls.shared, calls.items[index])
        finally:
            over.set()
            watcher.join()


def _in_debugger(thread: int) -> bool:
    frames = traceback.walk_stack(sys._current_frames()[thread])
    return any(frame.f_globals.get("__name__", "").startswith(DEBUGGERS) for frame, _ in frames)
