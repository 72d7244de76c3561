"""A dask-jobqueue cluster that adapts to the work, and notices what becomes of its jobs."""

import math
import os
import re
import time
from pathlib import Path
from typing import Any

from distributed import Adaptive

from chainsweep.errors import ClusterError
from chainsweep.sweep.dask.config import HostOptions
from chainsweep.sweep.dask.private import writing
from chainsweep.sweep.dask.queues import job_class, last_words, list_jobs
from chainsweep.sweep.dask.scripts import cluster_class, job_options, log_folder

TICK_SECONDS = 0.5
IDLE_SECONDS = 20.0  # long enough to carry workers over to the next map
POLL_SECONDS = (2.0, 30.0)  # between questions to the queue: more, the longer nothing changes
UNLISTED_SECONDS = 120.0  # for a new job to appear in a list that the site caches
SUSPENDED_SECONDS = 60.0  # for a preempted job to be resumed
START_SECONDS = 600.0  # for a running job to load its modules and connect
SILENT_SECONDS = 600.0  # for a queue that does not answer to come back
RETRY_SECONDS = 60.0  # before submitting again
MOST_FALSE_STARTS = 3
MOST_SUBMISSIONS = 16  # at once
# Defaults of the user's that would hide our jobs, multiply them, or keep a command from returning.
UNHEEDED = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY_INX")
BUSY = re.compile(r"timed out|unable to contact|temporarily|try again", re.IGNORECASE)


async def queue_cluster(request: HostOptions, scheduler: dict[str, Any], common: dict[str, Any]) -> Any:
    """Start the cluster. This takes over the process's environment and working folder.

    Parameters
    ----------
    request
        What the driver asked for.
    scheduler, common
        Options for Dask's scheduler, and for its cluster.
    """
    queue = request.queue
    assert queue
    per_job = min(queue.cores, request.workers)
    arguments = [f"--folder={request.folder}", f"--log={request.log}", f"--nworkers={per_job}"]
    options = job_options(queue, arguments + [f"--preload={name}" for name in request.preload])
    logs = log_folder(queue, request.folder.parents[1])
    with writing(logs):
        logs.mkdir(parents=True, exist_ok=True)
    os.chdir(logs)
    os.environ.clear()
    os.environ.update({k: v for k, v in request.environment.items() if not k.startswith(UNHEEDED)})
    given = queue.scheduler_options
    host = given.host or queue.host
    place = {"host": host} if host else {"interface": given.interface or queue.interface}
    cluster = await cluster_class(queue)(
        job_cls=job_class(queue, options),
        scheduler_options=scheduler | place | {"port": given.port or 0},
        **common,
    )
    cluster.adapt(
        Fleet,
        maximum_jobs=math.ceil(request.workers / queue.cores),
        interval=TICK_SECONDS,
        wait_count=round(IDLE_SECONDS / TICK_SECONDS),
        request=request,
    )
    return cluster


class Fleet(Adaptive):
    """Dask's adaptive scaling, counted in jobs. Alone, it would wait for ever on a dead job."""

    cluster: Any

    def __init__(self, cluster: Any, request: HostOptions, **options: Any) -> None:
        super().__init__(cluster, **options)
        assert request.queue
        self.queue, self.say = request.queue, request.news.write
        self.per_job = min(self.queue.cores, request.workers)
        self.false_starts, self.accepted = 0, False
        self.retry_at = self.last_poll = self.last_change = time.monotonic()
        self.silent_since = self.refused_since = math.inf
        self.seen: object = None
        self.announced: dict[str, str] = {}

    @property
    def observed(self) -> set[Any]:
        return self._jobs_of(self.cluster.scheduler.workers.values())

    def _idle(self) -> set[Any]:
        workers = self.cluster.scheduler.workers.values()
        return self.observed - self._jobs_of(worker for worker in workers if worker.processing)

    def _jobs_of(self, workers: Any) -> set[Any]:
        names = {worker.name.rpartition("-")[0] for worker in workers}
        return {key for key, job in self.cluster.workers.items() if job.name in names}

    async def workers_to_close(self, target: int) -> list[Any]:
        return sorted(self._idle())[: max(len(self.observed) - target, 0)]

    async def target(self) -> int:
        await self.cluster  # so that every submission has had its answer
        jobs, now = self.cluster.workers, time.monotonic()
        self.accepted = self.accepted or any(job.job_id for job in jobs.values())
        if refused := {key: job.refusal for key, job in jobs.items() if job.refusal}:
            await self.cluster.scale_down(list(refused))
            self._refused(refused.popitem()[1], now)
        elif jobs:
            self.refused_since = math.inf
        for key in self.observed:
            if not jobs[key].connected:
                jobs[key].connected, self.false_starts = True, 0
        if self.seen != (seen := (set(jobs), self.observed, self._idle())):
            self.seen, self.last_change = seen, now
        pause = min(max((now - self.last_change) / 3, POLL_SECONDS[0]), POLL_SECONDS[1])
        if jobs and now - self.last_poll > pause:
            await self._review()
            self.last_poll = time.monotonic()
        wanted = math.ceil(len(self.cluster.scheduler.tasks) / self.per_job)
        more = (now >= self.retry_at) * (MOST_SUBMISSIONS if self.accepted else 1)
        return min(wanted, len(jobs) + more)

    async def _review(self) -> None:
        """Drop the jobs that will not work, so that Dask replaces them, and say which wait."""
        jobs, connected = self.cluster.workers, self.observed
        try:
            lists = {s: await list_jobs(self.queue, s) for s in {job.site for job in jobs.values()}}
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
            if key in connected | self.observed and state != "suspended":
                state = "running"
            if state != job.state:
                job.state, job.since = state, now
            hung = state == "running" and not job.connected and now - job.since > START_SECONDS
            preempted = state == "suspended" and (
                self._idle() - {key} or now - job.since > SUSPENDED_SECONDS
            )
            if preempted:
                self.say("notice", f"Job {job.job_id} is suspended, so its runs go elsewhere.")
            if hung or preempted or state == "ended":
                await self.cluster.scale_down([key])
                if not (job.connected or preempted):
                    self._false_start(job.job_id, now)
        waiting = [job for job in jobs.values() if job.state == "waiting"]
        if not waiting or now - self.last_change > 3:  # a shorter wait is not worth a message
            reasons = ", ".join(sorted({job.reason for job in waiting} - {"", "None"}))
            self._announce(
                "Waiting in the queue: {}.", waiting and f"{len(waiting)} of {len(jobs)} jobs"
            )
            self._announce("The queue's reason: {}.", reasons)

    def _announce(self, message: str, news: Any) -> None:
        if news and news != self.announced.get(message):
            self.say("notice", message.format(news))
        self.announced[message] = news

    def _refused(self, reason: str, now: float) -> None:
        self.refused_since = min(self.refused_since, now)
        busy = bool(BUSY.search(reason)) and now - self.refused_since < SILENT_SECONDS
        self._hold_back(reason, bool(self.cluster.workers) or busy, now)
        if busy and not self.cluster.workers:  # nothing is being done meanwhile
            self.retry_at = now + min(now - self.refused_since + 5, RETRY_SECONDS)

    def _false_start(self, job_id: str, now: float) -> None:
        self.false_starts += 1
        if self.false_starts >= MOST_FALSE_STARTS:
            problem = (
                f"{self.false_starts} jobs in a row ended before any of their workers connected"
            )
            self._hold_back(
                f"{problem}. {last_words(job_id, Path.cwd())}", bool(self.observed), now
            )

    def _hold_back(self, problem: str, may_go_on: bool, now: float) -> None:
        """Submit nothing for a while. A quota or one bad node should not end a sweep."""
        if not may_go_on:
            return self._stop(problem)
        if now >= self.retry_at:
            self.say("notice", f"Going on with fewer jobs: {problem}")
        self.retry_at = max(self.retry_at, now + RETRY_SECONDS)
        return None

    def _stop(self, problem: str) -> None:
        self.say("error", problem)
        self.retry_at = math.inf
