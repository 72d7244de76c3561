import textwrap

import pytest

import chainsweep
from chainsweep.models.stan import loading


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Write a Stan file in the current folder, and return its name."""

    def write(code, name="m.stan"):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_text(textwrap.dedent(code).lstrip("\n"))
        return name

    monkeypatch.chdir(tmp_path)
    return write


@pytest.fixture
def untraced(monkeypatch):
    """Leave every program to stanli."""
    monkeypatch.setattr(loading, "_recorded", lambda program: "it is not translated")


@pytest.fixture
def fit(program, untraced):
    """The draws of a short chain of nuts, by name."""

    def draws(code, target=(), **keys):
        keys = {"sampler": "nuts", "burn_in": 200, "draws": 50} | keys
        tree = chainsweep.sample(target={"name": program(code), **dict(target)}, **keys)
        return {name: values.values[0] for name, values in tree.posterior.items()}

    return draws
