"""The command line. Imports wait until a command needs them, so that `--help` answers at once."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from chainsweep import __version__
from chainsweep.errors import ChainsweepError, InputError, NewerFormatError
from chainsweep.pipeline.terminal import say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Experiment files.")]
ResultsFolder = Annotated[
    Path, typer.Option("--results", metavar="DIR", help="The results folder.")
]
Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Local workers. Default: one for each CPU.")
]
ClusterFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Run on this cluster.")]
RESULTS = Path("results")


def _finish(command: Callable[[Any], int]) -> None:
    """Call a function of `pipeline.commands`, and turn its outcome into an exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        from chainsweep.pipeline import commands

        status = command(commands)
    except (ChainsweepError, PermissionError) as error:
        say(f"error: {error}")
        status = 2 if isinstance(error, InputError | NewerFormatError) else 1
    except KeyboardInterrupt:
        say("Stopped. Finished runs are kept, and the same command carries on.")
        status = 130
    raise typer.Exit(status)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"chainsweep {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Sweep MCMC samplers over dimension, step and seed.

    Exit status: 0 done, 1 some runs failed, 2 bad input (nothing was started).
    """


@app.command()
def run(
    files: Files,
    results: ResultsFolder = RESULTS,
    workers: Workers = None,
    cluster: ClusterFile = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what would be done.")
    ] = False,
) -> None:
    """Run the cells that are missing, then summarise and report."""
    _finish(
        lambda do: (do.dry_run if dry_run else do.run)(do.Request(files, results, workers, cluster))
    )


@app.command()
def status(
    files: Files,
    results: ResultsFolder = RESULTS,
    summarise: Annotated[
        bool, typer.Option("--summarise", "--summarize", help="Also summarise the runs so far.")
    ] = False,
) -> None:
    """Count done, pending and failed runs. Safe during a sweep."""
    _finish(lambda do: do.status(files, results, summarise))


@app.command()
def verify(files: Files, results: ResultsFolder = RESULTS) -> None:
    """Check every checksum, and set bad runs aside to be made again."""
    _finish(lambda do: do.verify(files, results))


@app.command()
def check(files: Files) -> None:
    """Test gradients and samplers, and time a step, before a long sweep."""
    _finish(lambda do: do.check(files))


@app.command()
def reproduce(
    results: ResultsFolder = RESULTS, workers: Workers = None, cluster: ClusterFile = None
) -> None:
    """Rebuild the figures and numbers of both papers."""
    _finish(lambda do: do.reproduce(results, workers, cluster))


@app.command()
def gc(
    results: ResultsFolder = RESULTS,
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed.")] = False,
) -> None:
    """List the runs that no experiment uses. Safe during a sweep."""
    _finish(lambda do: do.gc(results, delete))


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to start a project.")] = Path(),
) -> None:
    """Write a first experiment, the examples and cluster files into config/."""
    _finish(lambda do: do.init(folder))
