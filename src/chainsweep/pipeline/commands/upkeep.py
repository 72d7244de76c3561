"""The commands that look after a results folder. Each returns its exit status."""

from collections.abc import Sequence
from pathlib import Path

from chainsweep.pipeline.commands.outputs import say_failures
from chainsweep.pipeline.display.terminal import exact_size, readable_size, show
from chainsweep.pipeline.folders.planning import plan_files
from chainsweep.store.garbage import collect_garbage
from chainsweep.store.ledger import AGGREGATE, StageFiles, damaged_outputs
from chainsweep.store.manifests import describe_place, placed_runs
from chainsweep.store.results import LOCK, MANIFEST, SO_FAR, Results
from chainsweep.store.runs import damaged_runs
from chainsweep.sweep.plan import Plan


def status(files: Sequence[Path], results: Results, summarise: bool) -> int:
    """Count each file's runs, and with `summarise` also give the answer so far."""
    for plan in plan_files(files, results):
        census, name = plan.census(), plan.experiment.name
        show(
            f"{name}: {census.done} done, {census.pending} pending, {census.failed} failed;"
            f" {exact_size(census.stored_bytes)} stored"
        )
        if census.failed or (plan.experiment.grid.study and plan.is_sampled):
            say_failures(plan.folder, show)
        if summarise:
            _summarise_so_far(plan)
    return 0


def _summarise_so_far(plan: Plan) -> None:
    """Summarise the finished runs into a separate folder, which a running sweep never touches."""
    from chainsweep.report.terminal import plain_answer
    from chainsweep.summary.aggregate import save, summarise

    plan.describe_setups()
    plan.manifest["failures"] = plan.known_failures
    summary = summarise(plan.manifest, plan.results)
    folder = plan.folder / SO_FAR
    show(plain_answer(summary))
    if plan.is_read_only:
        show(f"Not saved, since {plan.folder} is read-only")
        return
    with plan.results.lock(folder / LOCK), StageFiles(folder, AGGREGATE).replacing() as draft:
        save(summary, draft)
    show(f"Summary so far: {folder}")


def verify(files: Sequence[Path], results: Results) -> int:
    """Check each file's runs, summary and report. Return 1 if any is damaged."""
    bad = 0
    for plan in plan_files(files, results):
        places = dict(placed_runs(plan.manifest))
        damaged = dict(damaged_runs(results, places))
        for run, problem in damaged.items():
            show(f"{describe_place(places[run])}: {problem}")
        outputs = list(damaged_outputs(plan.folder))
        if (plan.folder / MANIFEST).exists() and not plan.previous:
            outputs.append(f"{plan.folder / MANIFEST} is damaged")
        for problem in outputs:
            show(problem)

        whole = sum(run not in damaged for run, stamp in plan.stamps.items() if stamp)
        noun = "blocks of fits" if plan.experiment.grid.study else "runs"
        counts = f"{plan.experiment.name}: {whole} {noun} whole, {len(damaged)} damaged"
        if damaged and not plan.is_read_only:
            counts += f"; set aside in {results.damaged}, to be made again by `chainsweep run`"
        if outputs:
            counts += f"; {len(outputs)} other files for `chainsweep run` to rebuild"
        show(counts)
        bad += len(damaged) + len(outputs)
    return int(bad > 0)


def gc(results: Results, delete: bool) -> int:
    """List the files that no experiment uses, and with `delete` remove them."""
    sizes = collect_garbage(results, delete)
    for path in sizes:
        show(str(path))
    outcome = "deleted" if delete else "used by no experiment"
    if sizes and not delete:
        outcome += "; --delete removes them"
    show(f"{len(sizes)} files ({readable_size(sum(sizes.values()))}) {outcome}")
    return 0
