"""One command's workers: started when first worth having, and shared by its experiments."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from chainsweep.mcmc.checks.agreement import users_parts
from chainsweep.store.results import DASK_LOG
from chainsweep.sweep.dask.calls import AnyPool, Calls, Outcomes
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.inline import InlinePool
from chainsweep.sweep.dask.settings import Cluster, Local
from chainsweep.usercode.calling.hangs import trial_timeout

if TYPE_CHECKING:
    from chainsweep.sweep.plan import Plan

WARM = "chainsweep.sweep.warm"
START_SECONDS = 2.0  # what starting workers costs, and so the most work that is done without them


class Display(Protocol):
    """Where a sweep shows what it is doing."""

    verbose: bool

    def notify(self, message: str) -> None: ...

    def track(self, outcomes: Iterator[Any], total: int, what: str) -> Iterator[Any]: ...


class Workers(ExitStack):
    """Leaving its block, or `close`, ends all that it has started.

    `optional` says that the user left the choice to us, so a little work may be done in this
    process. At most `most` workers are started, and `meanwhile` is called while they start.
    """

    def __init__(
        self,
        cluster: Cluster,
        optional: bool = False,
        most: int = sys.maxsize,
        meanwhile: Callable[[], object] = tuple,
    ) -> None:
        super().__init__()
        self.cluster, self._most, self._meanwhile = cluster, most, meanwhile
        self.allowance = START_SECONDS * optional  # seconds of work that may yet be done here
        self.are_local = isinstance(cluster, Local)
        self._pool: AnyPool | None = None
        self._display: Display

    @contextmanager
    def serving(self, plan: "Plan", display: Display) -> Iterator[AnyPool]:
        """Give a pool with one experiment's `timeout`, whose messages go to its display."""
        self._display = display
        # Users' code may crash or hang, and only a process of its own can be ended.
        is_safe = not users_parts(*plan.experiment.grid.setups)

        def started() -> AnyPool:
            if not self._pool:
                self.allowance = 0.0
                pool = open_pool(
                    self.cluster,
                    plan.results.root,
                    notify=self.notify,
                    log=plan.folder / DASK_LOG,
                    verbose=display.verbose,
                    preload=[WARM],
                    most_workers=self._most,
                    meanwhile=self._meanwhile,
                )
                self._pool = self.enter_context(pool)
                self.callback(setattr, self, "_pool", None)
            return self._pool

        with trial_timeout(plan.experiment.timeout):
            yield _Deferred(self, started, is_safe, plan.experiment.timeout)

    def notify(self, message: str) -> None:
        self._display.notify(message)


@dataclass
class _Deferred(AnyPool):
    """It starts a pool at the first work that needs one."""

    workers: Workers
    started: Callable[[], AnyPool]
    is_safe: bool
    timeout: float | None = None

    def make(self, calls: Calls) -> Outcomes:
        """The costs are guesses, so CPU time spent here is counted."""
        workers, costs, done = self.workers, calls.costs, 0
        here = InlinePool(None, workers.notify).make(calls)
        may_stay = self.is_safe and not self.timeout
        while may_stay and done < len(costs) and costs[done:].sum() < workers.allowance:
            began, outcome = time.thread_time(), next(here)
            workers.allowance -= time.thread_time() - began
            done += 1
            yield outcome
        if done < len(costs):
            rest = replace(calls, items=calls.items[done:], costs=costs[done:])
            for index, outcome in self.started().with_timeout(self.timeout).make(rest):
                yield done + index, outcome
