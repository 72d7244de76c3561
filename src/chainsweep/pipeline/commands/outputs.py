"""`aggregate` and `report`, which load no user's code, and what a finished command prints."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from chainsweep.errors import InputError, NewerFormatError, StoreError
from chainsweep.pipeline import stages
from chainsweep.pipeline.bundle import PAPERS, insist_on_examples
from chainsweep.pipeline.display.terminal import say, show
from chainsweep.pipeline.export.comparison import against_export
from chainsweep.pipeline.folders.names import experiment_name, paper_experiments, paper_folder
from chainsweep.settings import unknown
from chainsweep.store.files import is_writable
from chainsweep.store.ledger import AGGREGATE, damaged_outputs
from chainsweep.store.manifests import Manifest, describe_place, failed_runs, read_manifest
from chainsweep.store.results import ANSWER, MANIFEST, REPORT, SUMMARY, Results

MOST_CAUSES = 5  # of a study's failures, that are printed


def aggregate(files: Sequence[Path], results: Results) -> int:
    """Bring each file's summary up to date. Return 1 if any run had failed."""
    failed = False
    for _, folder in _built(files, results, with_report=False):
        failed |= say_failures(folder)
        show(f"Summary: {folder / SUMMARY}")
    return int(failed)


def report(files: Sequence[Path], papers: Sequence[str], results: Results) -> int:
    """Bring each file's report and each paper's page up to date. Return 1 if a run failed."""
    if not (files or papers):
        raise InputError("give an experiment file, or --paper")
    if wrong := [paper for paper in papers if paper not in PAPERS]:
        raise InputError(f"--paper: {unknown('paper', wrong[0], PAPERS)}")
    if papers:
        insist_on_examples()
    failed = False
    for file, folder in _built(files, results, with_report=True):
        failed |= say_failures(folder)
        show(closing_words(folder, file))
    for paper in papers:
        folder, experiments = paper_folder(paper, results), paper_experiments(paper, results)
        if is_writable(folder):
            if not all(stages.is_current(at, AGGREGATE) for at in experiments):
                raise InputError(f"--paper: {paper} needs its runs; give `chainsweep reproduce`")
            with results.hold(f"papers/{paper}", say):
                stages.report_paper(paper, folder, experiments)
        failed |= sum(map(say_failures, experiments)) > 0
        show(closing_words(folder))
    return int(failed)


def _built(
    files: Sequence[Path], results: Results, with_report: bool
) -> Iterator[tuple[Path, Path]]:
    """Yield each file and folder, locked and up to date. A read-only one must be whole already."""
    manifests = {file: _finished_manifest(file, results) for file in files}
    for file, manifest in manifests.items():
        folder = results.folder(manifest["name"])
        if not is_writable(folder):
            faults = damaged_outputs(folder) if (folder / SUMMARY).exists() else ["has no summary"]
            if fault := next(iter(faults), None):
                raise InputError(f"--results: {folder} is read-only, and {fault}")
            yield file, folder
            continue
        with results.hold(manifest["name"], say):
            _finished_manifest(file, results)  # again: a sweep may have run before we had the lock
            summary = stages.aggregate(folder)
            if with_report:
                stages.report(folder, summary)
            yield file, folder


def _finished_manifest(file: Path, results: Results) -> Manifest:
    name, text = experiment_name(file), file.read_text("utf-8-sig", errors="replace")
    try:
        manifest = read_manifest(folder := results.folder(name))
        if (manifest["name"], manifest["text"]) != (name, text):
            raise StoreError(f"it is not the file that {folder} was sampled from")
        if not manifest["finished"]:
            raise StoreError("its sweep has not finished")
    except NewerFormatError:
        raise
    except StoreError as error:
        raise InputError(f"{file}: {error}. Give `chainsweep sample` first") from None
    return manifest


def closing_words(folder: Path, file: Path | None = None) -> str:
    """A folder's answer, where its page is, and whether it matches the export of its `file`."""
    if not (folder / ANSWER).exists():
        raise StoreError(f"{folder} has no report, and none can be written there")
    words = f"{(folder / ANSWER).read_text('utf-8')}\nReport: {folder / REPORT}"
    return f"{words}\n{against_export(file, folder)}".rstrip("\n") if file else words


def say_failures(folder: Path, tell: Callable[[str], None] = say) -> bool:
    """List an experiment's failed runs under their causes, and return whether there are any."""
    manifest, by_cause = read_manifest(folder), defaultdict(list)
    for place, failure in failed_runs(manifest):
        by_cause[failure["cause"]].append(describe_place(place))
    if by_cause and "study" in manifest:
        _say_failed_fits(manifest, by_cause, tell)
        return True
    if count := sum(map(len, by_cause.values())):
        tell(f"{manifest['name']}: {count} of its runs failed. The same command tries them again.")
        for cause, places in by_cause.items():
            tell("\n    ".join([f"  {cause}", *places]))
        tell(f"Tracebacks are in {folder / MANIFEST}")
    return count > 0


def _say_failed_fits(
    manifest: Manifest, by_cause: dict[str, list[str]], tell: Callable[[str], None]
) -> None:
    cells = [cell["across"] for cell in manifest["cells"] if cell["across"]]
    failed, lost = (sum(each[key] for each in cells) for key in ("failed", "lost"))
    again = f" The same command tries again the {lost:,} that crashed or stalled." * bool(lost)
    tell(f"{manifest['name']}: {failed:,} of its fits failed, and its answer counts them.{again}")
    for cause, places in [*by_cause.items()][:MOST_CAUSES]:
        tell(f"  {cause}\n    such as {places[0]}")
    tell("To see one fail, give `chainsweep.open_trace` its folder, its cell and `replicate=`.")
