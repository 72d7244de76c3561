"""What a command prints at its end: the answer, and the runs that failed."""

from collections import defaultdict
from pathlib import Path

from chainsweep.errors import StoreError
from chainsweep.pipeline.display.terminal import say
from chainsweep.pipeline.export.comparison import against_export
from chainsweep.store.manifests import describe_place, failed_runs, read_manifest
from chainsweep.store.results import ANSWER, MANIFEST, REPORT


def closing_words(folder: Path, file: Path | None = None) -> str:
    """A folder's answer, where its page is, and whether it matches the export of its `file`."""
    if not (folder / ANSWER).exists():
        raise StoreError(f"{folder} has no report, and none can be written there")
    words = f"{(folder / ANSWER).read_text('utf-8')}\nReport: {folder / REPORT}"
    return f"{words}\n{against_export(file, folder)}".rstrip("\n") if file else words


def say_failures(folder: Path) -> bool:
    """List the failed runs of the experiment in a folder, and return whether there are any."""
    if failures := list_failures(folder):
        say(failures)
    return bool(failures)


def list_failures(folder: Path) -> str:
    """Every failed run under its cause, or nothing if there is none."""
    manifest, by_cause = read_manifest(folder), defaultdict(list)
    for place, failure in failed_runs(manifest):
        by_cause[failure["cause"]].append(describe_place(place))
    if not by_cause:
        return ""
    count = sum(map(len, by_cause.values()))
    lines = [f"{manifest['name']}: {count} of its runs failed. The same command tries them again."]
    for cause, places in by_cause.items():
        lines += [f"  {cause}", *(f"    {place}" for place in places)]
    return "\n".join([*lines, f"Tracebacks are in {folder / MANIFEST}"])
