"""A study's archive holds all that is the study's and nothing else, and runs anywhere."""

import io
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import ROOT, SMALL, chainsweep, run_files, write_experiment

from chainsweep import export
from chainsweep.errors import InputError
from chainsweep.pipeline.export.comparison import verdict
from chainsweep.pipeline.export.privacy import refuse_machine_paths, refuse_secret
from chainsweep.pipeline.export.requirements import pins, write_wheel

MODEL = """
import sqlite3
import numpy as np
from helper import square
from shared.shift import SHIFT
SCALE = np.loadtxt("../data/scale.txt")
WEIGHT = sqlite3.connect("weight.db").execute("select w from t").fetchone()[0]
def log_density(x, centre):
    return -0.5 * WEIGHT * square((x - centre - SHIFT) / SCALE)
if __name__ == "__main__":
    print("notes.txt")
"""
FILES = {
    "paper/model.py": MODEL,
    "paper/helper.py": "def square(x): return x @ x\n",
    "paper/truth.csv": "name,mean,sd\nx[0],1.5,1\nx[1],2.5,2\n",
    "data/scale.txt": "1\n2\n",
    "far/centre.csv": "1\n2\n",
    "lib/shared/__init__.py": "",
    "lib/shared/shift.py": "SHIFT = 0.5\n",
}
NEIGHBOURS = ["paper/notes.txt", "paper/.env", "far/other.csv", "lib/shared/unused.py"]
MATCH = "These numbers match the exported ones"


def everything_in(archive):
    """Each entry's name and bytes, with runs and arrays unpacked."""
    with zipfile.ZipFile(archive) as opened:
        for name in opened.namelist():
            yield name.encode() + (content := opened.read(name))
            if content.startswith(b"PK"):
                yield from everything_in(io.BytesIO(content))


@pytest.mark.slow
def test_a_scattered_study_runs_elsewhere_and_says_whether_it_matches(tmp_path, monkeypatch):
    home, paper = tmp_path / "home", tmp_path / "home/paper"
    for name, text in (FILES | dict.fromkeys(NEIGHBOURS, "NOT_FOR_READERS = 1")).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    with closing(sqlite3.connect(paper / "weight.db")) as database, database:
        database.execute("create table t as select 1.0 as w")
    target = {"name": "model.py", "centre": str(home / "far/centre.csv")}
    keys = SMALL | {"target": target, "dimension": 2, "h": 4, "reference": "truth.csv"}
    write_experiment(paper, **keys)
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(home / "lib"))
        assert chainsweep("run", "trial.yaml", "--workers=0", cwd=paper).returncode == 0
        (paper / "results/trial/figures/mine.txt").write_text("NOT_FOR_READERS")
        for name, option in ("bare", "--no-runs"), ("whole", "--runs"):
            done = chainsweep(
                "export", "trial.yaml", f"--output=../../{name}.zip", option, cwd=paper
            )
            assert done.returncode == 0, done.stderr
    shutil.rmtree(home)
    for name in "bare", "whole":
        for content in everything_in(tmp_path / f"{name}.zip"):
            assert b"NOT_FOR_READERS" not in content and str(tmp_path).encode() not in content
        shutil.unpack_archive(tmp_path / f"{name}.zip", tmp_path)

    whole, bare = tmp_path / "whole", tmp_path / "bare"
    done = chainsweep("run", "paper/trial.yaml", "--workers=0", cwd=whole)
    assert "0 runs to do, 2 reused" in done.stderr and MATCH in done.stdout
    assert not run_files(bare / "results")
    snakemake = [sys.executable, "-m", "snakemake", "--cores", "2"]
    done = subprocess.run(snakemake, cwd=bare, capture_output=True, text=True)
    assert done.returncode == 0 and MATCH in done.stdout, done.stderr
    (bare / "data/scale.txt").write_text("1\n2.1\n")
    done = chainsweep("run", "paper/trial.yaml", "--workers=0", cwd=bare)
    assert re.search(r"DIFFER.*posterior_sd", done.stdout, re.S)


@pytest.mark.slow
def test_a_sweep_that_finished_itself_is_matched_by_the_wheel_that_it_carries(tmp_path, command):
    write_experiment(tmp_path, **SMALL | {"h": "search", "extend": 3})
    assert "doubling" in command("run", "trial.yaml", "--workers=0")
    for name, option in ("bare", "--no-runs"), ("whole", "--runs"):
        command("export", "trial.yaml", f"--output={name}.zip", option)
        shutil.unpack_archive(tmp_path / f"{name}.zip", tmp_path)
    bare, site = tmp_path / "bare", tmp_path / "site"
    wheel = (bare / "requirements.txt").read_text().split()[0]
    install = ["install", "--no-index", "--no-deps", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], cwd=bare, check=True)
    there = {"env": os.environ | {"PYTHONPATH": str(site)}}
    for words in ["init"], ["report", "--paper=lasso"]:
        assert "came with an exported study" in chainsweep(*words, cwd=bare, **there).stderr
    assert MATCH in chainsweep("run", "trial.yaml", "--workers=0", cwd=bare, **there).stdout
    done = chainsweep("run", "trial.yaml", "--workers=0", cwd=tmp_path / "whole", **there)
    assert ": 0 runs to do" in done.stderr and MATCH in done.stdout


@pytest.mark.slow
def test_stale_results_are_refused_and_nothing_is_overwritten(tmp_path, command):
    def refusal():
        said = command("export", "trial.yaml", status=2)
        assert not (tmp_path / "trial.zip").exists()
        return said

    write_experiment(tmp_path, **SMALL)
    assert "no results" in refusal() and not (tmp_path / "results").exists()
    command("sample", "trial.yaml", "--workers=0")
    assert "summary or report is missing" in refusal()
    command("run", "trial.yaml", "--workers=0")
    write_experiment(tmp_path, **SMALL | {"seeds": 3})
    assert "2 runs are missing" in refusal()
    write_experiment(tmp_path, **SMALL | {"seeds": 1})
    assert "changed since it was run" in refusal()
    write_experiment(tmp_path, **SMALL)
    command("export", "trial.yaml")
    before = (tmp_path / "trial.zip").read_bytes()
    assert "exists" in command("export", "trial.yaml", "--runs", status=2)
    assert (tmp_path / "trial.zip").read_bytes() == before


def test_a_dict_is_refused_with_the_reason(tmp_path):
    with pytest.raises(InputError, match="live in the process"):
        export(SMALL, tmp_path / "study.zip")


@pytest.mark.parametrize(
    "name",
    [
        *(".env", "config/.netrc", "db_password.txt", "api-key.json", "tls.pem", "credentials.py"),
        *("refresh_tokens.json", "staging.env.bak", "clientSecret.json", "secrets/db.ini"),
    ],
)
def test_a_file_named_like_a_secret_is_refused_also_behind_a_link(tmp_path, name):
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    file.write_text("1")
    with pytest.raises(InputError, match="may hold a secret: its name"):
        refuse_secret(Path(name), file)
    (link := tmp_path / "options.txt").symlink_to(file)
    with pytest.raises(InputError, match="may hold a secret: it links to"):
        refuse_secret(Path(link.name), link)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("settings.py", "DB_PASSWORD = 'made-up-value'"),
        ("model.py", "engine = connect('postgresql://lab:made-up-value@db/trial')"),
        ("model.py", "connect(user='lab', password='made-up-value')"),
        ("options.json", '{"username": "lab", "key": "made-up-value"}'),
        ("options.json", '{"accessToken": "made-up-value"}'),
        ("settings.py", "DB_PASS = 'made-up-value'"),
        ("settings.py", "login = os.getenv('LAB_PASSWORD', 'made-up-value')"),
        ("db.ini", "password = made-up-value"),
        ("copy.txt", "API_KEY=made-up-value"),
    ],
)
def test_a_secret_in_a_plainly_named_file_is_refused_and_not_shown(tmp_path, name, line):
    (file := tmp_path / name).write_text(f"\n{line}\n")
    with pytest.raises(InputError, match="line 2 looks like a password") as refusal:
        refuse_secret(Path(name), file)
    assert "made-up" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("secretion.csv", "secretion,token\n0.123456,7"),
        ("env.csv", "site,rainfall"),
        ("tokenizer.py", "token = os.environ['TOKEN']\nsecret = 0.1234567"),
        ("credible.py", "url = f'postgresql://{user}:{password}@db'"),
        ("columns.py", "names = ['token', 'frequency']\nlogin = os.getenv('LAB_PASSWORD', '')"),
        ("counts.json", '{"token": 1234567, "tokens": ["anything"]}'),
    ],
)
def test_ordinary_files_are_packed_even_from_a_hidden_home(tmp_path, name, line):
    (file := tmp_path / ".work" / name).parent.mkdir()
    file.write_text(line)
    assert refuse_secret(Path(name), file) is None


def test_this_machines_paths_are_refused(tmp_path):
    file = tmp_path / "a.txt"
    with pytest.raises(InputError, match=r"line 2: .* is a path on this machine"):
        refuse_machine_paths(file, f"x = 1\n# from {tmp_path}/gone.csv")
    refuse_machine_paths(file, "#!/usr/bin/env python\ny = (a)/tmp/b # https://a.org/tmp/b")


def test_pins_are_versions_alone_and_cover_what_the_code_imports(tmp_path):
    (file := tmp_path / "model.py").write_text("import os\ndef f():\n from sklearn import svm")
    wheel, *lines = pins([file], "exported/chainsweep.whl").splitlines()
    assert wheel == "./exported/chainsweep.whl"
    assert all(re.fullmatch(r"[a-z0-9-]+==[\w.!+]+", line) for line in lines)
    names = {line.partition("==")[0] for line in lines}
    assert {"snakemake", "llvmlite", "scikit-learn", "joblib"} <= names
    assert not {"pytest", "chainsweep"} & names


@pytest.mark.parametrize(("installer", "is_asked_for"), [("pip", False), ("conda", True)])
def test_a_package_from_a_folder_is_not_asked_for_by_name(
    tmp_path, monkeypatch, installer, is_asked_for
):
    (info := tmp_path / "site/our_lab-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: our-lab\nVersion: 1.0\n")
    (info / "top_level.txt").write_text("our_lab")
    (info / "direct_url.json").write_text('{"url": "file:///lab", "dir_info": {}}')
    (info / "INSTALLER").write_text(f"{installer}\n")
    monkeypatch.syspath_prepend(info.parent)
    (file := tmp_path / "model.py").write_text("import our_lab")
    [line] = (line for line in pins([file], "a.whl").splitlines() if "our-lab==1.0" in line)
    assert line.startswith("#") != is_asked_for


def test_the_wheel_has_the_code_and_the_workflow_and_nothing_of_this_machine(tmp_path):
    wheel = write_wheel(tmp_path)
    with zipfile.ZipFile(wheel) as opened:
        names = set(opened.namelist())
    code = {file.relative_to(ROOT / "src").as_posix() for file in (ROOT / "src").rglob("*.py")}
    others = "report/typesetting/page.html", "bundle/Snakefile", "bundle/workflow/rules/sample.smk"
    assert code | {f"chainsweep/{name}" for name in others} <= names
    assert not [name for name in names if re.search("pycache|bundle/config|direct_url", name)]
    assert not any(f"{ROOT}/".encode() in content for content in everything_in(wheel))


def test_a_verdict_forgives_timings_and_rounding_alone():
    def summary(h=(1.0, np.nan), numpy="2", **values):
        values = {"status": ["ok", "ok"], "ess": [np.inf, np.nan], "seconds": [1.0, 2.0]} | values
        attributes = {"versions": f'{{"numpy": "{numpy}"}}'}
        return xr.Dataset({at: ("h", row) for at, row in values.items()}, {"h": [*h]}, attributes)

    carried = summary(q=[1.0, 2.0])
    assert MATCH in verdict(summary(q=[1.0, 2 + 1e-14], seconds=[5.0, 6.0]), carried)
    said = verdict(summary(q=[1.001, 2.0], numpy="3"), carried)
    assert "q: 1 of 2 values, such as 1.001 for 1.0 at h=1.0" in said and "numpy is 3" in said
    assert "ess: 1 of 2" in verdict(summary(q=[1.0, 2.0], ess=[np.inf, 1.0]), carried)
    assert "status: 1 of 2" in verdict(summary(q=[1.0, 2.0], status=["ok", "failed"]), carried)
    assert "q: it is missing" in verdict(summary(), carried)
    assert "the grid's h" in verdict(summary(h=(1.0, 2.0), q=[1.0, 2.0]), carried)
