"""The pipeline: sample, aggregate, report.

Each stage does nothing if its files are current, and its caller holds the experiment's lock.
Heavy modules are imported only when there is work, since imports dominate a short command.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from chainsweep.errors import DamagedRunError
from chainsweep.pipeline.display.terminal import Progress, if_slow, say
from chainsweep.store.ledger import AGGREGATE, REPORTING, StageFiles, output_records
from chainsweep.store.manifests import manifests_checksum, read_manifest, results_around, run_ids
from chainsweep.store.results import REPLACED
from chainsweep.store.runs import damaged_runs

if TYPE_CHECKING:
    import xarray as xr

    from chainsweep.experiment.grid import Cell
    from chainsweep.sweep.plan import Plan
    from chainsweep.sweep.workers import Workers


def sample(plan: "Plan", workers: "Workers", display: Progress) -> None:
    """Make an experiment's missing runs and write its manifest, in a folder claimed for it."""
    plan.claim_runs()
    changed = changed_outputs(plan.folder)
    if not plan.is_settled:
        from chainsweep.sweep.driver import run_sweep
        from chainsweep.sweep.study.plan import StudyPlan

        parts = (part for at in plan.experiment.grid.setups for part in (at.target, at.sampler))
        for notice in filter(None, dict.fromkeys(part.notice() for part in parts)):
            display.notify(notice)
        if isinstance(plan, StudyPlan):
            import_module("chainsweep.sweep.study.driver").run_study(plan, workers, display)
        else:
            run_sweep(plan, workers, display, choose_cells)
    if changed:
        # Save edited outputs now, since Snakemake deletes a rule's outputs before it runs the rule.
        for record in output_records(plan.folder):
            record.set_aside_changed()
        _say_replaced(plan.folder, changed)


def choose_cells(plan: "Plan") -> list["Cell"]:
    """In a sweep that finishes itself, the next round's cells, chosen from the results so far."""
    from chainsweep.summary.aggregate import summarise
    from chainsweep.summary.next_cells import next_cells

    return next_cells(plan.experiment.grid, plan.manifest, summarise(plan.manifest, plan.results))


def import_later_stages() -> None:
    """Import what the summary and the report need, while the driver waits for workers."""
    for module in "chainsweep.summary.aggregate", "chainsweep.report.build":
        import_module(module)


def aggregate(folder: Path) -> "xr.Dataset | None":
    """Write `summary.zarr` and `runs.csv` in an experiment's folder, from its runs' statistics.

    Return the summary, unless it was there already.
    """
    record, made_from = StageFiles(folder, AGGREGATE), manifests_checksum([folder])
    if record.is_current(made_from):
        return None
    from chainsweep.summary.aggregate import save, summarise

    manifest = read_manifest(folder)
    results = results_around(folder, manifest)
    try:
        with if_slow(f"{manifest['name']}: summarising its runs"):
            summary = summarise(manifest, results)
    except DamagedRunError:
        # Set the damaged runs aside. A plan compares only sizes and times, and could miss them.
        list(damaged_runs(results, run_ids(manifest)))
        raise
    _say_replaced(folder, record.changed())
    with if_slow(f"{manifest['name']}: writing its summary"), record.replacing() as draft:
        save(summary, draft)
    record.certify(made_from, run_ids(manifest))
    return summary


def report(folder: Path, summary: "xr.Dataset | None" = None) -> None:
    """Write the page, figures, tables and answer in an experiment's folder, from its summary.

    Without `summary`, it is read from the folder.
    """
    if is_current(folder, REPORTING):
        return
    from chainsweep.report.build import write_report

    _say_replaced(folder, StageFiles(folder, REPORTING).changed())
    with if_slow(f"{folder.name}: drawing its report"):
        write_report(folder, summary)
    _certify_page(folder, [folder])


def report_paper(paper: str, folder: Path, experiments: Sequence[Path]) -> None:
    """Write a paper's page in its folder, from the summaries in its experiments' folders."""
    if is_current(folder, REPORTING, experiments):
        return
    from chainsweep.papers.build import write_paper

    _say_replaced(folder, StageFiles(folder, REPORTING).changed())
    with if_slow(f"{paper}: drawing the paper's page"):
        write_paper(paper, folder)
    _certify_page(folder, experiments)


def is_current(folder: Path, stage: str, experiments: Sequence[Path] = ()) -> bool:
    """Whether a stage's files are whole, and made from the manifest now in the folder.

    A paper's page is made from the manifests of its `experiments`.
    """
    return StageFiles(folder, stage).is_current(manifests_checksum(experiments or [folder]))


def changed_outputs(folder: Path) -> list[str]:
    """The files of the summary and the report that were edited or damaged since we wrote them."""
    return [name for record in output_records(folder) for name in record.changed()]


def _say_replaced(folder: Path, names: list[str]) -> None:
    if names:
        some = ", ".join(names[:3]) + ", ..." * (len(names) > 3)
        say(f"Kept in {folder / REPLACED}, as damaged, edited or of an earlier release: {some}")


def _certify_page(folder: Path, experiments: Sequence[Path]) -> None:
    """Record which manifests a page was made from, and which runs `gc` must keep for it."""
    runs = {run for at in experiments for run in StageFiles(at, AGGREGATE).runs}
    StageFiles(folder, REPORTING).certify(manifests_checksum(experiments), runs)
