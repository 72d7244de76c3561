"""Bare Snakemake: in a checkout, and as a module of a paper's workflow."""

import os
import re
import shutil
import signal
import subprocess

import pytest
import xarray as xr
from pipeline.sweeps import GRID, PATIENCE, ROUNDS, Gate, assert_finished, assert_same_rounds, until
from support import ROOT, SMALL, chainsweep, run_files, write_experiment
from sweep.dask.toys import alive

from chainsweep.pipeline.workflow import ConfiguredExperiments

NOTHING = "Nothing to be done"
ODD = """it's "odd" $HOME; é (1+1) [a]*"""
BLOWS = {  # the sweep in rounds, below, has its whole group killed
    "kill Snakemake": (lambda run: run.kill(), -9),
    "kill the stage": (lambda run: run.family("--keep-going")[0].kill(), 1),
    "Ctrl-C": (lambda run: os.killpg(run.pid, signal.SIGINT), 1),
}


@pytest.fixture
def checkout(tmp_path):
    """The workflow's own files, with GRID as the quickstart."""
    folder = tmp_path / "checkout"
    for name in "workflow", "profiles":
        shutil.copytree(ROOT / name, folder / name)
    for name in "Snakefile", ".gitignore", "config/config.yaml":
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    write_experiment(folder / "config", "quickstart", **GRID)
    return folder


@pytest.fixture
def snakemake(start, checkout):
    return lambda *words, status=0: start(*words, bare=True, cwd=checkout).ends_with(status)


def test_bad_input_exits_2(snakemake, checkout):
    write_experiment(checkout / "config", "quickstart", **SMALL | {"seeds": [1, 1]})
    said = snakemake("--cores=2", status=2)
    assert "error: config/quickstart.yaml: seeds: seed 1 is repeated" in said
    assert not (checkout / "results").exists()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"result": "x"}, "did you mean 'results'"),
        ({"results": 10}, "results: "),
        ({"results": "a{b}"}, "braces"),
        ({"results": "<logs>"}, "has <logs>"),
    ],
)
def test_a_bad_config_exits_2(checkout, monkeypatch, capsys, config, cause):
    monkeypatch.chdir(checkout)
    with pytest.raises(SystemExit, match="2"):
        ConfiguredExperiments(config)
    assert cause in "".join(capsys.readouterr())


@pytest.mark.slow
def test_a_checkout_runs_and_stays_clean(snakemake, checkout, undisturbed):
    def untracked():
        return subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=checkout)

    subprocess.run(["git", "init", "-q"], cwd=checkout, check=True)
    before = untracked()
    assert "Report: " in snakemake("--cores=2")
    assert_finished(checkout / "results", undisturbed, "quickstart")
    assert NOTHING in snakemake("-n")
    assert untracked() == before


@pytest.mark.slow
def test_bare_runs_and_commands_mix(snakemake, start, checkout):
    def times():
        return {path: path.stat().st_mtime_ns for path in run_files(checkout / "results")}

    file = checkout / "config/quickstart.yaml"
    text = "target: gaussian\nsamplers: RWM\ndimension: 010\nh: 1e-1\ndraws: 1e3\nseeds: "
    file.write_text(text + "1")
    start(file, cwd=checkout).ends_with(0)
    assert NOTHING in snakemake("--cores=2")
    first = times()
    run = next(iter(first))
    aside = run.rename(checkout / "aside")  # though Snakemake has no record of the job that made it
    assert "rule sample" in snakemake("-n", "--rerun-triggers", "mtime")
    aside.rename(run)

    file.write_text(text + "2")
    assert "rule sample" in snakemake("--cores=2")
    assert "0 runs to do, 2 reused" in start(file, cwd=checkout).ends_with(0)
    both = times()
    assert first.items() < both.items()

    folder = checkout / "results/quickstart"
    mine = [folder / name for name in ("figures/mine.pdf", "tables/mine.csv", "logs/mine.log")]
    for path in mine:
        path.write_text("mine")
    (folder / "runs.csv").write_text("edited")
    assert "rule sample" in snakemake("--cores=2", "-F")
    assert times() == both
    assert (folder / "replaced/1/runs.csv").read_text() == "edited"
    snakemake("--report", "everything.html")
    everything = (checkout / "everything.html").read_text()
    assert "report.html" in everything and "overview.png" in everything

    (folder / "figures/overview.png").unlink()
    said = snakemake("--cores=2")
    assert "rule report" in said and "rule aggregate" not in said
    assert (folder / "figures/overview.png").exists()
    snakemake("--delete-all-output")
    assert not (folder / "report.html").exists()
    assert [path.read_text() for path in mine] == ["mine"] * 3
    next(iter(both)).unlink()
    snakemake("--cores=2")
    assert times().keys() == both.keys()


@pytest.mark.slow
@pytest.mark.parametrize("blow", BLOWS)
def test_bare_snakemake_resumes_after_a_kill(snakemake, start, checkout, undisturbed, blow):
    (strike, status), results = BLOWS[blow], checkout / "results"
    gate = Gate(checkout / "config/quickstart.yaml", results)
    run = start("--cores=2", "--config", "workers=2", bare=True, cwd=checkout)
    run.reaches(lambda: run_files(results))
    family = run.family()
    strike(run)
    assert run.wait(PATIENCE) == status, run.said
    until(lambda: not any(map(alive, family)))
    assert not (results / "quickstart/summary.zarr").exists()

    gate.open()
    kept = {path: path.stat().st_mtime_ns for path in run_files(results)}
    assert chainsweep("gc", "--delete", cwd=checkout).stdout.startswith("0 files")
    assert f"{len(kept)} reused" in snakemake("--cores=2")
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert_finished(results, undisturbed, "quickstart")


@pytest.mark.slow
def test_a_sweep_in_rounds_resumes_after_a_kill(snakemake, start, checkout, tmp_path):
    write_experiment(checkout / "config", "quickstart", **ROUNDS)
    run = start("--cores=2", "--config", "workers=2", bare=True, cwd=checkout)
    run.reaches(lambda: "doubling" in run.said)
    family = run.family()
    os.killpg(run.pid, signal.SIGKILL)
    run.wait(PATIENCE)
    until(lambda: not any(map(alive, family)))
    snakemake("--cores=2")
    assert_same_rounds(checkout / "results/quickstart", tmp_path / "alone")
    assert NOTHING in snakemake("-n")


@pytest.mark.slow
@pytest.mark.parametrize("bare", [False, True])
def test_odd_names_stay_text(start, checkout, tmp_path, bare):
    (tmp_path / "elsewhere").mkdir()
    results = checkout / (ODD + "{braces}" * (not bare))
    results.symlink_to(tmp_path / "elsewhere")
    sampler = {"name": "rwm", "label": f"{ODD} {{x}} $a_$"}
    files = [write_experiment(checkout, ODD, **SMALL | {"samplers": sampler})]
    files += [write_experiment(checkout, **SMALL, name="010/no")]
    if bare:
        config = write_experiment(checkout, "odd", experiments=list(map(str, files)), results=ODD)
        start("--cores=2", "--configfile", config, bare=True, cwd=checkout).ends_with(0)
    else:
        start(*files, "--results", results, cwd=checkout).ends_with(0)
    summary = xr.open_zarr(tmp_path / "elsewhere" / ODD / "summary.zarr")
    assert summary["sampler"].item() == sampler["label"]
    assert (results / "010/no/report.html").exists()


@pytest.mark.slow
def test_paths_that_snakemake_would_expand(snakemake, checkout):
    """`{x}` is a wildcard and `<x>` a path variable, whether or not one of that name exists."""

    def write(stem, **keys):
        target = {"name": model.name, "data": data.name}
        return write_experiment(folder, stem, **SMALL | {"target": target} | keys)

    (folder := checkout / "-{name} <logs>, a=b").mkdir()
    model, data = folder / "m<d>{.py", folder / f"c{{d}} {ODD}.csv"
    model.write_text("def log_density(x, y):\n    return -0.5 * ((x - y) ** 2).sum()\n")
    data.write_text("y\n1\n2\n3\n")
    odd = f"<d> {{name}} {ODD}"
    files = [write(odd), write("e{d}", name="plain", h=2)]
    names = [str(file.relative_to(checkout)) for file in files]
    words = "--cores=2", "--configfile", write_experiment(checkout, experiments=names, workers=0)
    assert snakemake(*words).count("Report: ") == 2
    assert (checkout / "results" / odd / "report.html").exists()
    assert NOTHING in snakemake(*words, "-n")

    write("e{d}", name="plain", h=2, samplers={"name": "rwm", "label": "renamed"})
    said = snakemake(*words, "-n")
    assert "rule sample" in said and "rule aliased" not in said
    write("e{d}", name="plain", h=2)
    data.write_text("y\n1\n2\n4\n")
    said = snakemake(*words, "-n")
    assert "rule sample" in said and "rule aliased" in said


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "paper/"])
def test_the_documented_module_runs(start, tmp_path, prefix):
    page = (ROOT / "docs/workflow.md").read_text()
    snakefile = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    if prefix:
        snakefile = snakefile.replace('"results/steps', f'"{prefix}results/steps')
        snakefile = snakefile.replace(
            "    config:", f'    prefix:\n        "{prefix}"\n    config:'
        )
    (tmp_path / "Snakefile").write_text(snakefile)
    write_experiment(tmp_path, "steps", **SMALL)
    start("--cores=2", bare=True).ends_with(0)
    assert len((tmp_path / "table.csv").read_text().splitlines()) == 3
    assert NOTHING in start("-n", bare=True).ends_with(0)
    assert (tmp_path / "results").exists() == (not prefix)
    if not prefix:  # the rest is the harder with one
        return

    run_files(tmp_path / prefix / "results")[0].unlink()
    said = start("--cores=2", "table.csv", "chainsweep_all", bare=True).ends_with(0)
    assert all(words in said for words in ("1 runs to do, 3 reused", "rule table", "Report: "))
    assert not (tmp_path / "results").exists()


@pytest.mark.slow
def test_a_study_from_init_runs_bare_and_follows_its_code(start, tmp_path):
    def snakemake(*words):
        return start(*words, bare=True, cwd=study, env=environment).ends_with(0)

    study = tmp_path / "my {study}"
    environment = os.environ | {"PATH": os.defpath}  # with no chainsweep on it
    assert chainsweep("init", study, cwd=tmp_path).returncode == 0
    profile = "profiles/default/config.yaml"
    assert (study / profile).read_text() == (ROOT / profile).read_text()
    code = study / "config/normal.py"
    code.write_text("def log_density(x):\n    return -0.5 * (x * x).sum()\n")
    write_experiment(study / "config", "quickstart", **SMALL | {"target": "normal.py"})
    assert "config/normal.py" in snakemake("-n")
    assert not (study / "results").exists()
    assert "good condition" in snakemake("--lint")
    assert "Report: " in snakemake("--cores=2")
    assert "4 runs to do" in (study / "results/quickstart/logs/sample.log").read_text()
    assert NOTHING in snakemake("-n", "--cores=1")
    code.write_text(code.read_text().replace("0.5", "0.25"))
    assert "4 runs to do" in snakemake("--cores=2", "--until", "sample")


def test_a_folder_of_the_users_is_refused_before_any_job(snakemake, checkout):
    (page := checkout / "results/quickstart/report.html").parent.mkdir(parents=True)
    page.write_text("mine")
    assert "not a folder that chainsweep made" in snakemake("--cores=2", "-F", status=2)
    assert list(page.parent.iterdir()) == [page]
