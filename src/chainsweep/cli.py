"""The command line. Imports wait until a command needs them, so that `--help` answers at once."""

import atexit
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from gc import freeze
from pathlib import Path
from typing import Annotated, Any

import typer

from chainsweep import __version__
from chainsweep.errors import ChainsweepError, InputError, NewerFormatError
from chainsweep.pipeline.display.terminal import say, show
from chainsweep.pipeline.process.collector import seldom_collecting
from chainsweep.pipeline.process.signals import stoppable
from chainsweep.store.files import NO_ROOM, disk_full
from chainsweep.store.results import Results

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

FILES = typer.Argument(metavar="FILE", help="Experiment files, in YAML.")
Files = Annotated[list[Path], FILES]
ResultsFolder = Annotated[
    Path, typer.Option("--results", metavar="DIR", help="The results folder.")
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="Local workers. Default: one for each CPU. 0: this process."
    ),
]
ClusterFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Run on this cluster.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show Dask's log.")]
KeepGoing = Annotated[
    bool, typer.Option("--keep-going", help="Exit with 0 even if some runs failed.")
]
Owner = Annotated[int | None, typer.Option(hidden=True, help="Stop if this process ends.")]
Cores = Annotated[int | None, typer.Option(hidden=True, help="Workers, if any are worth starting.")]
RESULTS = Path("results")


def command(function: Callable[..., int | None]) -> Callable[..., None]:
    """Add a command. Its result is the exit status, and errors and Ctrl-C become a message."""

    @wraps(function)
    def guarded(**options: Any) -> None:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        atexit.register(freeze)  # or Python would search every library for garbage as it ends
        try:
            with seldom_collecting(), stoppable(options.get("owner")):
                raise typer.Exit(function(**options) or 0)
        except (ChainsweepError, PermissionError) as error:
            say(f"error: {error}")
            raise typer.Exit(2 if isinstance(error, InputError | NewerFormatError) else 1) from None
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            say(f"error: {disk_full(error.filename or 'a file')}")
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            with suppress(BrokenPipeError):  # the same signal may have ended whatever reads this
                say("Stopped. Finished runs are kept, and the same command carries on.")
            raise typer.Exit(130) from None

    return app.command()(guarded)


@app.callback(invoke_without_command=True)
def main(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Sweep MCMC samplers over dimension, step size and seed.

    To begin, give `chainsweep init my-study`.

    Exit status: 0 done, 1 some runs failed, 2 bad input (nothing was started).
    """
    if version:
        print(f"chainsweep {__version__}")
        raise typer.Exit


@command
def run(
    files: Files,
    results: ResultsFolder = RESULTS,
    workers: Workers = None,
    cluster: ClusterFile = None,
    verbose: Verbose = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what would be done.")
    ] = False,
) -> int:
    """Sample, aggregate and report, as far as each is out of date."""
    from chainsweep.pipeline.commands import sweeps
    from chainsweep.pipeline.folders import names

    names.refuse_code_and_data(files)
    options = sweeps.Options(Results(results), workers, cluster, verbose)
    return (sweeps.dry_run if dry_run else sweeps.run)(files, options)


@command
def sample(
    files: Files,
    results: ResultsFolder = RESULTS,
    workers: Workers = None,
    cluster: ClusterFile = None,
    verbose: Verbose = False,
    keep_going: KeepGoing = False,
    owner: Owner = None,
    cores: Cores = None,
) -> int:
    """Stage 1: make the missing runs, and write the manifest."""
    from chainsweep.pipeline.commands import sweeps

    options = sweeps.Options(Results(results), workers, cluster, verbose, cores)
    failed = sweeps.sample(files, options)
    return 0 if keep_going else failed


@command
def aggregate(
    files: Files,
    results: ResultsFolder = RESULTS,
    keep_going: KeepGoing = False,
    owner: Owner = None,
) -> int:
    """Stage 2: write summary.zarr and runs.csv from the stored runs."""
    from chainsweep.pipeline.commands import outputs

    failed = outputs.aggregate(files, Results(results))
    return 0 if keep_going else failed


@command
def report(
    files: Annotated[list[Path] | None, FILES] = None,
    results: ResultsFolder = RESULTS,
    paper: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Write this paper's page: lasso or ei_mala."),
    ] = None,
    keep_going: KeepGoing = False,
    owner: Owner = None,
) -> int:
    """Stage 3: write the report, and print the answer."""
    from chainsweep.pipeline.commands import outputs

    failed = outputs.report(files or [], paper or [], Results(results))
    return 0 if keep_going else failed


@command
def status(
    files: Files,
    results: ResultsFolder = RESULTS,
    summarise: Annotated[
        bool, typer.Option("--summarise", "--summarize", help="Also summarise the runs so far.")
    ] = False,
) -> int:
    """Count done, pending and failed runs. Safe during a sweep."""
    from chainsweep.pipeline.commands import upkeep

    return upkeep.status(files, Results(results), summarise)


@command
def verify(files: Files, results: ResultsFolder = RESULTS) -> int:
    """Check the checksums of all results. Bad runs are set aside."""
    from chainsweep.pipeline.commands import upkeep

    return upkeep.verify(files, Results(results))


@command
def check(files: Files) -> int:
    """Test gradients and samplers, and time a step. Use it before a long sweep."""
    from chainsweep.experiment.load import load_experiments
    from chainsweep.pipeline.commands.check import check_experiment
    from chainsweep.pipeline.folders.names import refuse_code_and_data

    refuse_code_and_data(files)
    passed = [check_experiment(experiment, show) for experiment in load_experiments(files)]
    return int(not all(passed))


@command
def reproduce(
    results: ResultsFolder = RESULTS,
    workers: Workers = None,
    cluster: ClusterFile = None,
    verbose: Verbose = False,
) -> int:
    """Rebuild the figures and numbers of both papers."""
    from chainsweep.pipeline import bundle
    from chainsweep.pipeline.commands import sweeps

    bundle.insist_on_examples()
    options = sweeps.Options(Results(results), workers, cluster, verbose)
    return sweeps.reproduce(options)


@command
def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An experiment that has been run.")],
    output: Annotated[
        Path | None, typer.Option(metavar="ZIP", help="A new file. Default: FILE's stem and .zip.")
    ] = None,
    results: ResultsFolder = RESULTS,
    runs: Annotated[
        bool, typer.Option(help="Include the runs, so that none is made again.")
    ] = False,
    include: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Add this file. May be repeated.")
    ] = None,
) -> None:
    """Pack one study for its readers. The zip has its files, versions, summary and report."""
    from chainsweep.pipeline.export import archive

    output = output or Path(f"{file.stem}.zip")
    archive.export(file, Results(results), output, runs, include or [])


@command
def gc(
    results: ResultsFolder = RESULTS,
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed.")] = False,
) -> int:
    """List the runs that no experiment uses. Safe during a sweep."""
    from chainsweep.pipeline.commands import upkeep

    return upkeep.gc(Results(results), delete)


@command
def init(
    folder: Annotated[Path, typer.Argument(help="Where to start a study.")] = Path(),
) -> int:
    """Start a study. It gets a Snakefile, a first experiment, the examples and cluster files."""
    from chainsweep.pipeline.commands import scaffold

    return scaffold.init(folder)
