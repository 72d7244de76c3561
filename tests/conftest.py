import json
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from chainsweep.cli import app

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Call the command line in this process, in `tmp_path`, and return what it says."""

    def call(*arguments, status=0):
        outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert outcome.exit_code == status, outcome.output
        return outcome.output

    monkeypatch.chdir(tmp_path)
    return call


@pytest.fixture(scope="session")
def shared():
    """Outside data, which lives beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session")
def lasso_reference(shared):
    return json.loads((shared / "maths/lasso-reference.json").read_text())


@pytest.fixture(scope="session")
def langevin_reference(shared):
    return json.loads((shared / "maths/langevin-reference.json").read_text())


@pytest.fixture
def write(tmp_path):
    """Write a user's file, with NumPy imported on its first line, and return its path as text."""

    def write(name, source):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("import numpy as np\n" + textwrap.dedent(source).lstrip("\n"))
        return str(file)

    return write
