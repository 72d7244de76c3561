"""Installed elsewhere, with no checkout to lean on. The dependencies are this environment's."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, SMALL, write_experiment

pytestmark = pytest.mark.slow


def call(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the project's files, with an ignored one among them."""
    folder = tmp_path / "source"
    for name in "src", "workflow", "config":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "Snakefile", "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    (folder / "config/examples/data").mkdir(parents=True, exist_ok=True)
    (folder / "config/examples/data/private.csv").write_text("1")
    for words in "init", "add .", "-c user.name=test -c user.email=test@invalid commit -m all":
        call("git", *words.split(), cwd=folder)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_init_and_run(source, tmp_path, route):
    pip, site, project = [sys.executable, "-m", "pip"], tmp_path / "site", tmp_path / "project"
    options = ["--no-deps", "--disable-pip-version-check"]
    if route == "wheel":
        call(*pip, "wheel", *options, "--wheel-dir", tmp_path, source)
    package = next(tmp_path.glob("*.whl"), f"git+{source.as_uri()}")
    call(*pip, "install", *options, "--target", site, package)
    shutil.rmtree(source)
    assert not list(site.rglob("private.csv"))

    project.mkdir()
    there = {"cwd": project, "env": os.environ | {"PYTHONPATH": str(site)}}
    show = "import chainsweep.pipeline.bundle as bundle; print(bundle.SNAKEFILE)"
    assert call(sys.executable, "-c", show, **there).startswith(str(site))
    command = site / "bin/chainsweep"
    call(command, "init", **there)
    assert "runs to do" in call(command, "run", "config/quickstart.yaml", "--dry-run", **there)
    if route == "wheel":  # pip builds the same wheel from git, so one sweep will do
        assert "Report: " in call(command, "run", write_experiment(project, **SMALL), **there)
