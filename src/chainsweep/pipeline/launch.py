"""Check everything, then drive the packaged Snakemake workflow for the experiments that need it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NamedTuple

from chainsweep import errors
from chainsweep.cluster.settings import choose_cluster
from chainsweep.experiment.load import load_experiments
from chainsweep.pipeline.bundle import bundled
from chainsweep.pipeline.outcome import list_failures
from chainsweep.pipeline.owner import ERROR_MARK, LAUNCHER
from chainsweep.pipeline.terminal import say
from chainsweep.store.files import disk_full
from chainsweep.store.results import Results
from chainsweep.sweep.plan import Plan, check_room

STOP_SECONDS = 30


class Request(NamedTuple):
    files: Sequence[Path]
    results: Path
    workers: int | None = None
    cluster: Path | None = None


def prepare(request: Request) -> list[Plan]:
    """Refuse bad input, and find what there is to do. Nothing is written."""
    choose_cluster(request.cluster, request.workers)
    results = Results(request.results)
    plans = [Plan(experiment, results).look() for experiment in load_experiments(request.files)]
    check_room(plans, results)
    return plans


def launch(request: Request, target: str = "reports") -> list[Plan]:
    """Bring the experiments up to date. `target` is a rule of the workflow."""
    plans, results = prepare(request), Results(request.results)
    stale = sorted((plan for plan in plans if not plan.is_current), key=lambda p: p.experiment.name)
    for plan in plans:
        census = plan.census()
        say(
            f"{plan.experiment.name}: {census.pending + census.failed} runs to do, {census.done} reused"
        )
    if stale or target != "reports":
        with ExitStack() as held:
            locks = [held.enter_context(results.hold(plan.experiment.name, say)) for plan in stale]
            config = {
                "planned": {
                    plan.experiment.name: str(plan.experiment.file.absolute()) for plan in plans
                },
                "stale": [plan.experiment.name for plan in stale],
                "results": ".",
                "workers": request.workers,
                "cluster": request.cluster and str(request.cluster.absolute()),
            }
            _run_snakemake(config, target, results, [lock for lock in locks if lock])
    for plan in stale:
        if failures := list_failures(plan.folder):
            say(failures)
    return plans


def _run_snakemake(config: object, target: str, results: Results, locks: list[IO[bytes]]) -> None:
    with tempfile.TemporaryDirectory(prefix="chainsweep-") as scratch:
        config_file, log_file = Path(scratch, "config.json"), Path(scratch, "log")
        config_file.write_text(json.dumps(config))  # Snakemake's YAML would retype 010 and no
        command = [
            sys.executable,
            "-Pm",
            "snakemake",
            target,
            "--snakefile",
            str(bundled("Snakefile")),
        ]
        command += ["--directory", str(results.root), "--configfile", str(config_file)]
        # Our own locks end with their process, so nothing ever needs unlocking.
        command += ["--nolock", "--rerun-incomplete", "--rerun-triggers", "mtime", "--keep-going"]
        command += ["--cores", "2", "--scheduler", "greedy", "--profile", "none"]
        command += ["--workflow-profile", "none"]
        environment = os.environ | {LAUNCHER: str(os.getpid())}
        with log_file.open("wb") as log:
            # The steps speak through standard output; Snakemake's own log is kept from the user.
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                stderr=log,
                env=environment,
                pass_fds=[lock.fileno() for lock in locks],
            )
        try:
            child.wait()
        finally:
            _stop(child)
        if child.returncode:
            raise _cause(log_file.read_text(errors="replace"), results)


def _stop(snakemake: subprocess.Popen[bytes]) -> None:
    """A step ends, and releases its workers, once it finds its Snakemake gone."""
    if snakemake.poll() is None:
        import psutil

        steps = []
        with suppress(psutil.Error):
            steps = psutil.Process(snakemake.pid).children(recursive=True)
        snakemake.send_signal(signal.SIGKILL)
        snakemake.wait()
        psutil.wait_procs(steps, timeout=STOP_SECONDS)


def _cause(log: str, results: Results) -> Exception:
    for line in log.splitlines():
        if line.startswith(ERROR_MARK):
            kind, message = json.loads(line.removeprefix(ERROR_MARK))
            return getattr(errors, kind)(message)
    if "No space left on device" in log or "Disk quota exceeded" in log:
        return disk_full(results.root)
    ending = "\n".join(log.splitlines()[-25:])
    return errors.ChainsweepError(f"the workflow stopped early. Finished runs are kept.\n{ending}")
