"""A dask-jobqueue cluster that adapts to the work, and replaces jobs that are gone or useless."""

import math
import os
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Adaptive

from chainsweep.errors import ClusterError
from chainsweep.store.files import writing
from chainsweep.sweep.dask import queues
from chainsweep.sweep.dask.config import CRASHES, UNUSABLE, HostOptions, scheduler_class

TICK_SECONDS = 0.5
IDLE_SECONDS = 20.0  # long enough to carry workers over to the next map
POLL_SECONDS = (2.0, 30.0)  # between questions to the queue: more, the longer nothing changes
UNLISTED_SECONDS = 120.0  # for a new job to appear in a list that the site caches
START_SECONDS = 600.0  # for a running job to load its modules and connect
LOST_SECONDS = 10.0  # for a job whose worker has gone to be listed as ended
EXCLUDED_SECONDS = 600.0  # for which new jobs avoid bad nodes, once no more are found
SILENT_SECONDS = 600.0  # for a queue that does not answer to come back
RETRY_SECONDS = 60.0  # before submitting again
MOST_FALSE_STARTS = 3
MOST_SUBMISSIONS = 16  # at once
# Defaults of the user's that would hide our jobs, multiply them, or keep a command from returning.
UNHEEDED = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY_INX")
BUSY = re.compile(r"timed out|unable to contact|temporarily|try again", re.IGNORECASE)

Say = Callable[[str, str], None]  # sends the driver a "notice" or an "error"


async def queue_cluster(
    request: HostOptions, say: Say, scheduler: dict[str, Any], tls: dict[str, Any]
) -> Any:
    """Start the cluster. This takes over the process's environment and working folder."""
    queue = request.queue
    assert queue
    per_job = min(queue.cores, request.workers)
    arguments = [f"--folder={request.folder}", f"--log={request.log}", f"--nworkers={per_job}"]
    arguments += [f"--preload={name}" for name in request.preload]
    options = queues.job_options(queue, arguments)
    logs = queues.log_folder(queue, request.folder.parents[1])
    with writing(logs):
        logs.mkdir(exist_ok=True)
    os.chdir(logs)
    os.environ.clear()
    os.environ.update({k: v for k, v in request.environment.items() if not k.startswith(UNHEEDED)})
    given = queue.scheduler_options
    host = given.host or queue.host
    place: dict[str, Any]
    place = {"host": host} if host else {"interface": given.interface or queue.interface}
    place |= {"port": given.port or 0, "worker_ttl": queue.death_timeout}
    excluded: set[str] = set()  # bad nodes
    cluster = await queues.cluster_class(queue)(
        job_cls=queues.job_class(queue, options, excluded),
        scheduler_cls=scheduler_class(),
        scheduler_options=scheduler | place,
        asynchronous=True,
        silence_logs=False,
        **tls,
    )
    cluster.adapt(
        partial(Fleet, request=request, per_job=per_job, say=say, excluded=excluded),
        maximum_jobs=math.ceil(request.workers / queue.cores),
        interval=TICK_SECONDS,
        wait_count=round(IDLE_SECONDS / TICK_SECONDS),
    )
    return cluster


class Fleet(Adaptive):
    """Dask's adaptive scaling, counted in jobs. Alone, it would wait for ever on a dead job.

    A *false start* is a job that never had a usable worker, on a node not known to be bad. A few
    in a row, with no job left that might do better, show that the fault is not one node's.
    """

    cluster: Any

    def __init__(
        self, cluster: Any, request: Any, per_job: int, say: Say, excluded: set[str], **options: Any
    ) -> None:
        super().__init__(cluster, **options)
        self.request, self.per_job, self.say, self.excluded = request, per_job, say, excluded
        self.false_starts: list[str] = []  # the cause of each
        self.accepted = False  # whether the queue has taken any job
        self.retry_at = self.last_poll = self.last_change = time.monotonic()
        self.silent_since = self.refused_since = self.excluded_at = math.inf
        self.seen: object = None
        self.announced: dict[str, str] = {}

    @property
    def observed(self) -> set[Any]:
        return self._jobs_of(self.cluster.scheduler.workers.values())

    def _jobs_of(self, workers: Any) -> set[Any]:
        names = {worker.name for worker in workers}
        return {key for key, job in self.cluster.workers.items() if job.name in names}

    async def workers_to_close(self, target: int) -> list[Any]:
        workers = self.cluster.scheduler.workers.values()
        idle = self._jobs_of(worker for worker in workers if not worker.processing)
        return sorted(idle)[: max(len(workers) - target, 0)]

    async def scale_down(self, workers: Any) -> None:
        """Dask calls this to release idle jobs, which ends any series of false starts."""
        self.false_starts.clear()
        await self.cluster.scale_down(workers)

    async def target(self) -> int:
        await self.cluster  # so that every submission has had its answer
        jobs, scheduler, now = self.cluster.workers, self.cluster.scheduler, time.monotonic()
        await scheduler.check_worker_ttl()  # which Dask itself does only once in each such time
        if self.excluded and now - self.excluded_at > EXCLUDED_SECONDS:
            self._forgive()
        self.accepted = self.accepted or any(job.job_id for job in jobs.values())
        if refused := {key: job for key, job in jobs.items() if job.refusal}:
            await self.cluster.scale_down(list(refused))
            self._refused(refused.popitem()[1], now)
        elif jobs:
            self.refused_since = math.inf
        for key in self.observed:
            jobs[key].connected = True
        unusable = dict(event for _, event in scheduler.get_events(UNUSABLE))
        if self.seen != (seen := (set(jobs), self.observed, unusable)):
            self.seen, self.last_change = seen, now
        pause = min(max((now - self.last_change) / 3, POLL_SECONDS[0]), POLL_SECONDS[1])
        if jobs and now - self.last_poll > pause:
            await self._review(unusable)
            self.last_poll = time.monotonic()
        more = (now >= self.retry_at) * (MOST_SUBMISSIONS if self.accepted else 1)
        if len(self.false_starts) >= MOST_FALSE_STARTS and not self.observed:
            more = 0  # the jobs that are left will settle it
            if not jobs:
                count, cause = len(self.false_starts), self.false_starts[-1]
                self._stop(f"{count} jobs in a row could not work. The last was {cause}")
        return min(math.ceil(len(scheduler.tasks) / self.per_job), len(jobs) + more)

    async def _review(self, unusable: dict[str, str]) -> None:
        """Drop the jobs that will not work, so that Dask replaces them, and say which wait."""
        jobs = self.cluster.workers
        sites = {job.site for job in jobs.values()}
        try:
            lists = {site: await queues.list_jobs(self.request.queue, site) for site in sites}
        except ClusterError as error:
            self.silent_since = min(self.silent_since, time.monotonic())
            if not self.observed and time.monotonic() - self.silent_since > SILENT_SECONDS:
                self._stop(str(error))
            return
        self.silent_since, now = math.inf, time.monotonic()
        for key, job in list(jobs.items()):
            state, job.reason = job.look_up(lists[job.site], "")
            job.listed = job.listed or bool(state)
            new = not (job.listed or job.connected) and now - job.since < UNLISTED_SECONDS
            state = state or ("waiting" if new else "ended")
            if key in self.observed:
                state, job.connected = "working", True
            if state != job.state:
                job.state, job.since = state, now
            if self._is_useless(job, unusable.get(job.name), now):
                await self.cluster.scale_down([key])
        waiting = [job for job in jobs.values() if job.state == "waiting"]
        if not waiting or now - self.last_change > 3:  # a shorter wait is not worth a message
            reasons = ", ".join(sorted({job.reason for job in waiting} - {"", "None"}))
            count = waiting and f"{len(waiting)} of {len(jobs)} jobs"
            self._announce("Waiting in the queue: {}.", count)
            self._announce("The queue's reason: {}.", reasons)

    def _is_useless(self, job: Any, fault: str | None, now: float) -> bool:
        """Judge a job, and blame its node if that may be at fault."""
        limit = LOST_SECONDS if job.connected else START_SECONDS
        overdue = job.state == "running" and now - job.since > limit
        if fault or job.node in job.excluded & self.excluded:
            self._false_start(job, fault or "", now)
        elif job.state == "suspended":
            self.say("notice", f"Job {job.job_id} is suspended, so its runs go elsewhere.")
        elif not job.connected and (overdue or job.state == "ended"):
            log = job.last_words(Path.cwd())
            self._false_start(job, f"its workers never connected. {log}", now)
        elif job.connected and (overdue or job.state in ("ended", "waiting")):
            self.false_starts.clear()
            if overdue:
                self._exclude(job, "it has stopped answering, so its runs go elsewhere.", now)
        else:
            return False
        return True

    def _false_start(self, job: Any, fault: str, now: float) -> None:
        if unheeded := job.node in job.excluded & self.excluded:  # PBS cannot exclude a node
            self._announce("Replacing the jobs that start on node {}.", job.node)
        elif job.node not in self.excluded:
            cause = self._exclude(job, fault, now)
            if fault != CRASHES or not job.node:  # the runs may be at fault, and `pool` counts them
                self.false_starts.append(cause)
        if unheeded or len(self.false_starts) >= MOST_FALSE_STARTS:
            self.retry_at = max(self.retry_at, now + RETRY_SECONDS)

    def _exclude(self, job: Any, fault: str, now: float) -> str:
        cause = f"job {job.job_id}{job.node and f', on node {job.node}'}: {fault}"
        self.say("notice", f"Going on without {cause}")
        if job.node:
            self.excluded.add(job.node)
            self.excluded_at = now
        return cause

    def _forgive(self) -> None:
        self.excluded.clear()
        for marker in self.request.folder.glob("*.crashes"):
            marker.unlink()

    def _announce(self, message: str, news: Any) -> None:
        if news and news != self.announced.get(message):
            self.say("notice", message.format(news))
        self.announced[message] = news

    def _refused(self, job: Any, now: float) -> None:
        """A quota or a busy controller should not end a sweep, so submit again later."""
        self.refused_since = min(self.refused_since, now)
        waited = now - self.refused_since
        if job.excluded:  # perhaps no other node can take it
            self._forgive()
        elif self.cluster.workers or (BUSY.search(job.refusal) and waited < SILENT_SECONDS):
            if now >= self.retry_at:
                self.say("notice", f"Going on with fewer jobs: {job.refusal}")
            pause = RETRY_SECONDS if self.cluster.workers else min(waited + 5, RETRY_SECONDS)
            self.retry_at = max(self.retry_at, now + pause)
        else:
            self._stop(job.refusal)

    def _stop(self, problem: str) -> None:
        self.say("error", problem)
        self.stop()
