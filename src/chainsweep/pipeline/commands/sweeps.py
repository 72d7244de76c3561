"""The commands that may sample: `run`, `sample` and `reproduce`. Each returns its exit status."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from chainsweep.experiment.load import Source, remember
from chainsweep.mcmc.checks.agreement import users_parts
from chainsweep.pipeline import stages
from chainsweep.pipeline.bundle import PAPERS, paper_files
from chainsweep.pipeline.commands.outputs import closing_words, report, say_failures
from chainsweep.pipeline.display.terminal import Progress, exact_size, say, show
from chainsweep.pipeline.folders.names import paper_folder
from chainsweep.pipeline.folders.planning import check_can_run, claim_folder, plan_files
from chainsweep.store.results import Results
from chainsweep.sweep.dask.settings import Queue, choose_cluster
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.workers import Workers

if TYPE_CHECKING:
    from distributed import Client


class Options(NamedTuple):
    """Where results go and where runs are made, as the options of `chainsweep run` say."""

    results: Results
    workers: int | None = None
    cluster: "Path | Client | None" = None
    verbose: bool = False
    cores: int | None = None  # Snakemake's `--cores`, used in place of the machine's count


def update(files: Sequence[Source], options: Options, only_sample: bool = False) -> Iterator[Path]:
    """Bring experiments up to date, and yield each one's folder while its lock is held.

    All the files are checked before any is started. A read-only folder is left as it is.
    """
    cluster = choose_cluster(options.cluster, options.cores or options.workers)
    check_can_run(plans := plan_files(files, options.results), options.results)
    for plan in plans:
        for part in users_parts(*plan.experiment.grid.setups):
            if part.user and options.workers != 0:
                part.user.refuse_unsendable()
        say(_to_do(plan))
    to_sample = [plan for plan in plans if not (plan.is_read_only or plan.is_settled)]
    workers = Workers(
        cluster,
        optional=options.cluster is None and options.workers is None,
        most=max((plan.most_tasks() for plan in to_sample), default=sys.maxsize),
        meanwhile=tuple if only_sample else stages.import_later_stages,
    )
    with workers:
        for plan in plans:
            name, is_last = plan.experiment.name, plan is (to_sample or plans)[-1]
            if plan.is_read_only:
                yield plan.folder
                continue
            with options.results.hold(name, say):
                plan = plan.refreshed()
                claim_folder(plan)
                remember(plan.folder, plan.experiment)
                stages.sample(plan, workers, Progress(name, options.verbose))
                if is_last:
                    workers.close()  # idle jobs cost money, and the summary needs the memory
                if not only_sample:
                    stages.report(plan.folder, stages.aggregate(plan.folder))
                yield plan.folder


def _to_do(plan: Plan) -> str:
    name, census = plan.experiment.name, plan.census()
    reused = f"{census.done} reused"
    if plan.is_read_only:
        return f"{name}: 0 {plan.noun} to do, {reused}; read-only, so shown as it was stored"
    line = f"{name}: {census.to_do} {plan.noun} to do, {reused}"
    if census.to_do and plan.experiment.grid.finishes_itself:
        line += ", and then any that their results call for"
    return line


def run(files: Sequence[Path], options: Options) -> int:
    """All three stages for each file, and then its answer."""
    failed = False
    for folder, file in zip(update(files, options), files, strict=True):
        failed |= say_failures(folder)
        show(closing_words(folder, file))
    return int(failed)


def sample(files: Sequence[Path], options: Options) -> int:
    """The first stage alone."""
    return int(sum(map(say_failures, update(files, options, only_sample=True))) > 0)


def reproduce(options: Options) -> int:
    """All three stages for the papers' experiments, and then each paper's page."""
    for paper in PAPERS:
        paper_folder(paper, options.results)  # if it is taken, say so before any run is made
    list(update([file for paper in PAPERS for file in paper_files(paper)], options))
    return report([], PAPERS, options.results)


def dry_run(files: Sequence[Path], options: Options) -> int:
    """Say what `run` would do, and show the job that it would submit."""
    cluster = choose_cluster(options.cluster, options.workers)
    check_can_run(plans := plan_files(files, options.results), options.results)
    for plan in plans:
        needed = 0 if plan.is_read_only else plan.census().needed_bytes
        show(f"{_to_do(plan)}; up to {exact_size(needed)} to store")
    if isinstance(cluster, Queue):
        from chainsweep.sweep.dask.queues import job_script, log_folder

        say(f"Jobs start in {log_folder(cluster, options.results.root)}, and leave logs there.")
        show(job_script(cluster, options.results.root))
    return 0
