"""The commands on results that are damaged, read-only, copied or in format 1."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest
from pipeline.studies import HERE, contents, experiment, put
from support import COMMAND, ROOT, run_files

import chainsweep
from chainsweep.store.summaries import read_summary


def flip(path):
    content = bytearray(path.read_bytes())
    at = len(content) // 2
    if zipfile.is_zipfile(path):  # whose middle may be a header's date, which harms nothing
        with zipfile.ZipFile(path) as archive:
            largest = max(archive.infolist(), key=lambda entry: entry.compress_size)
        at = largest.header_offset + len(largest.FileHeader()) + largest.compress_size // 2
    content[at] ^= 1
    path.write_bytes(content)


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("summary.zarr/ess/c/0/0/0/0", os.remove),
        ("runs.csv", halve),
        pytest.param("summary.zarr/zarr.json", flip, marks=pytest.mark.slow),
        pytest.param("report.html", halve, marks=pytest.mark.slow),
        pytest.param("answer.txt", flip, marks=pytest.mark.slow),
        pytest.param("figures/overview.pdf", os.remove, marks=pytest.mark.slow),
        pytest.param("tables/cells.csv", flip, marks=pytest.mark.slow),
        pytest.param("manifest.json", halve, marks=pytest.mark.slow),
    ],
)
def test_a_damaged_output_is_noticed_and_rebuilt(command, study, file, damage):
    whole, runs = (study / file).read_bytes(), contents("results/runs")
    damage(study / file)
    assert file.split("/")[0] in command("verify", "study.yaml", status=1)
    assert "0 runs to do" in command("run", "study.yaml", HERE)
    assert (study / file).read_bytes() == whole
    assert contents("results/runs") == runs
    command("verify", "study.yaml")


@pytest.mark.parametrize("size", [0, 5000])
def test_an_empty_or_truncated_run_is_not_done(command, study, size):
    os.truncate(run_files("results")[0], size)
    assert "1 done, 1 pending" in command("status", "study.yaml")
    assert "1 runs to do" in command("sample", "study.yaml", HERE)
    assert "2 runs whole, 0 damaged" in command("verify", "study.yaml")


@pytest.fixture
def first_format(tmp_path):
    """With a page and figures as that release named them, and one figure of the user's."""
    shutil.unpack_archive(ROOT / "tests/store/format-1.zip", tmp_path)
    folder = tmp_path / "results/first"
    put(folder / "report.html", "<code>figures/swept_1.pdf</code></html>")
    for name in "answer.txt", "figures/mine.pdf", "figures/mine.png":
        put(folder / name)
    put(folder / "figures/swept_1.pdf", "%%EOF")
    put(folder / "figures/swept_1.png", "IEND")
    return folder


@pytest.mark.parametrize("words", ["run --workers=0", "report"])
@pytest.mark.slow
def test_a_folder_in_format_1_is_adopted(command, first_format, words):
    old = read_summary(first_format)
    command(*words.split(), "first.yaml")
    assert read_summary(first_format)["acceptance"].equals(old["acceptance"])
    assert read_summary(first_format / "replaced/1").equals(old)
    assert (first_format / "figures/mine.pdf").read_text() == "mine"
    assert not (first_format / "figures/swept_1.pdf").exists()
    command("verify", "first.yaml")


def test_damage_in_format_1_is_noticed(command, first_format):
    command("verify", "first.yaml")
    (first_format / "figures/swept_1.png").unlink()
    assert "1 other files" in command("verify", "first.yaml", status=1)


def test_a_stranger_cannot_drop_the_runs_of_format_1(command, first_format):
    runs = run_files("results")
    command("sample", experiment("b", "first"), HERE)
    command("gc", "--delete")
    assert all(path.exists() for path in runs)
    assert json.loads((first_format / "replaced/1/manifest.json").read_text())["name"] == "first"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["study", "first"])
def test_every_command_reads_a_read_only_copy(tmp_path, study, first_format, name):
    def call(*words, status=0):
        script = 'mount --bind copy copy && mount -o remount,bind,ro copy && exec "$@"'
        inside = ["unshare", "-rm", "sh", "-c", script, "sh", *words]
        done = subprocess.run(inside, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    def command(words, status=0):
        return call(*COMMAND, *words.split(), "--results=copy", status=status)

    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("mounting is not allowed")
    shutil.copytree(tmp_path / "results", tmp_path / "copy", copy_function=shutil.copy)
    answer = (tmp_path / "copy" / name / "answer.txt").read_text()
    for words in "run", "report":
        assert answer in command(f"{words} {name}.yaml")
    for words in "run --dry-run", "sample", "aggregate", "verify":
        command(f"{words} {name}.yaml")
    assert "2 done, 0 pending" in command(f"status --summarise {name}.yaml")
    assert "exact-1.npz\n1 files" in command("gc")  # an obsolete entry of the cache
    assert "read-only" in command("gc --delete", status=2)
    script = f"import chainsweep; print(chainsweep.run('{name}.yaml', 'copy').ess.size)"
    assert call(COMMAND[0], "-c", script).startswith("2\n")

    for path in run_files(tmp_path / "copy"):
        flip(path)
    assert "2 damaged" in command(f"verify {name}.yaml", status=1)
    experiment(tmp_path, name, seeds=5)
    assert "read-only" in command(f"run {name}.yaml", status=2)


def test_python_gets_the_summary_of_a_copied_study(tmp_path, study):
    summary = chainsweep.run(tmp_path / "study.yaml", tmp_path / "results", workers=0)
    assert summary["status"].values.ravel().tolist() == ["ok", "ok"]
