"""`workers=0`: every call is made by the caller's own thread, where a debugger can stop it."""

import threading
from bdb import BdbQuit
from collections.abc import Callable
from functools import partial

from chainsweep.errors import DiskFullError
from chainsweep.sweep.dask.calls import COMPILING, AnyPool, Calls, Outcomes, raised, timed_out
from chainsweep.sweep.dask.heartbeat import if_compiling, reporting
from chainsweep.usercode.calling.hangs import Interrupted, Watchdog, interrupting, trial_timeout

_one_at_a_time = threading.Lock()  # since runs share their target's buffers


class InlinePool(AnyPool):
    """It takes the items in their order."""

    def __init__(self, timeout: float | None, notify: Callable[[str], None]) -> None:
        self.timeout, self._notify = timeout, notify

    def make(self, calls: Calls) -> Outcomes:
        for index, item in enumerate(calls.items):
            announce = partial(calls.announce, self._notify, index)
            watchdog = Watchdog(self.timeout, announce)
            try:
                with (
                    _one_at_a_time,
                    trial_timeout(0),  # a run is judged by its beats, however long one call is
                    reporting(watchdog.reset, 0),
                    if_compiling(announce, COMPILING),
                    interrupting(watchdog, lambda _: "{}"),
                ):
                    outcome = calls.work(calls.shared, item)
            except Interrupted:
                announce("{} has timed out.")
                outcome = timed_out(watchdog.timeout)
            except DiskFullError:
                raise
            except Exception as error:
                if BdbQuit in (type(error), type(error.__cause__)):
                    raise KeyboardInterrupt from None
                outcome = raised(error)
            yield index, outcome
