import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from pipeline.studies import HERE, experiment
from pipeline.sweeps import GRID, Command, outcome
from support import COMMAND, sweep, write_experiment
from typer.testing import CliRunner

from chainsweep.cli import app


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """What every sweep of GRID must end with."""
    folder = tmp_path_factory.mktemp("undisturbed")
    sweep(folder, **GRID)
    return outcome(folder / "results")


@pytest.fixture
def start(tmp_path):
    """Start `chainsweep run` or a bare `snakemake`, as a shell would, beside GRID's trial.yaml."""
    commands = []

    def start(*arguments, bare=False, inside=(), **options):
        program = [sys.executable, "-m", "snakemake"] if bare else [*COMMAND, "run"]
        log = tmp_path / f"command-{len(commands)}.log"
        with log.open("wb") as file:
            command = Command(
                ["env", "--default-signal=INT", *inside, *program, *map(str, arguments)],
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **{"cwd": tmp_path} | options,
            )
        command.log = log
        commands.append(command)
        return command

    write_experiment(tmp_path, **GRID)
    yield start
    for command in commands:
        if command.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)
            command.wait()


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    words = ["run", str(experiment(folder)), HERE, f"--results={folder / 'results'}"]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    return folder


@pytest.fixture
def study(original, tmp_path):
    """The folder of a finished `study.yaml`, copied with its results while the original stays."""
    shutil.copytree(original, tmp_path, symlinks=True, dirs_exist_ok=True)
    return tmp_path / "results/study"
