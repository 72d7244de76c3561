"""A whole experiment from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xarray as xr

from chainsweep.errors import InputError
from chainsweep.pipeline.commands.outputs import closing_words, say_failures
from chainsweep.pipeline.commands.sweeps import Options, update
from chainsweep.pipeline.display import notebook
from chainsweep.pipeline.display.terminal import say, show
from chainsweep.pipeline.export.comparison import against_export
from chainsweep.pipeline.folders.names import refuse_code_and_data
from chainsweep.pipeline.process.collector import seldom_collecting
from chainsweep.store.files import given_path
from chainsweep.store.results import REPORT, Results
from chainsweep.store.summaries import read_summary

if TYPE_CHECKING:
    from distributed import Client


@seldom_collecting()
def run(
    experiment: str | Path | Mapping[str, Any],
    results: str | Path = "results",
    workers: int | None = None,
    cluster: "str | Path | Client | None" = None,
    verbose: bool = False,
) -> xr.Dataset:
    """Do what `chainsweep run` does for one experiment, and return its summary.

    In Jupyter it also shows the answer and the report.

    Parameters
    ----------
    experiment : str, Path or dict
        The experiment file, or its keys. In a dict, a function, or a dict of a file's members and
        keys, may stand for a `.py` file; and an array, a dict of them or a DataFrame for a data
        file. Paths are relative to the current folder.
    results : str or Path
        The results folder.
    workers : int, optional
        How many local worker processes; by default one for each CPU, or none for a second or two
        of built-in work. With 0 the chains run in this process, where a debugger can reach them.
    cluster : str, Path or distributed.Client, optional
        A cluster file, or a client of your own, which is left open.
    verbose : bool
        Whether to show Dask's log, which is always kept in the experiment's `logs/`.

    Returns
    -------
    xarray.Dataset
        The summary. Failed runs do not raise: they are listed, and its `status` marks them.
        `attrs["experiment"]` names its folder inside `results`.

    Raises
    ------
    chainsweep.errors.InputError
        If a file or an argument cannot be used.
    """
    if isinstance(cluster, str | os.PathLike):
        cluster = Path(cluster) if cluster else None
    is_dict = isinstance(experiment, Mapping)
    file = None if is_dict else given_path("experiment", experiment, "a file or a dict")
    refuse_code_and_data([file] if file else [])
    options = Options(Results(given_path("results", results)), workers, cluster, verbose)
    for folder in update([file or experiment], options):  # type: ignore[list-item]
        say_failures(folder)
        summary = read_summary(folder)
        if notebook.is_in_kernel():
            show(closing_words(folder, file))
            notebook.show_page((folder / REPORT).read_text("utf-8"), str(folder / REPORT))
        elif file and (verdict := against_export(file, folder)):
            say(verdict)
    return summary


def export(
    experiment: str | Path,
    output: str | Path,
    results: str | Path = "results",
    runs: bool = False,
    include: Sequence[str | Path] = (),
) -> None:
    """Do what `chainsweep export` does: write one study whole, as a zip file.

    Parameters
    ----------
    experiment : str or Path
        An experiment file whose results are current. A dict cannot be exported.
    output : str or Path
        The archive, which must not exist yet.
    results : str or Path
        The results folder.
    runs : bool
        Whether to include the runs.
    include : list of str or Path
        Further files to include.

    Raises
    ------
    chainsweep.errors.InputError
        If the results are missing or stale, or the study would not work in another folder.
    """
    from chainsweep.pipeline.export import archive

    if isinstance(experiment, Mapping):
        raise InputError(archive.NOT_A_FILE)
    several = include if isinstance(include, list | tuple | set) else [include]
    archive.export(
        given_path("experiment", experiment),
        Results(given_path("results", results)),
        given_path("output", output),
        runs,
        [given_path("include", file) for file in several],
    )
