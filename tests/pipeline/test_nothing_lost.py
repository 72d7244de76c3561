"""No command loses a user's file or a run that something needs, and damage never passes."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, ROOT, SMALL, run_files, write_experiment
from typer.testing import CliRunner

import chainsweep
from chainsweep.cli import app
from chainsweep.store.ledger import REPORTING, Record
from chainsweep.store.summaries import read_summary
from chainsweep.sweep import driver

HERE = "--workers=0"
TINY = SMALL | {"h": 1, "criteria": []}
HEX = "ab" * 16


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def put(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def experiment(folder, stem="study", **keys):
    Path(folder).mkdir(exist_ok=True)
    return write_experiment(folder, stem, **TINY | keys)


@pytest.fixture(scope="module")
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


@pytest.mark.parametrize(
    "file", ["figures/plot.pdf", "report.html", "manifest.json", "logs/mine.log", "so_far/notes"]
)
def test_a_folder_of_the_users_is_never_taken(command, tmp_path, file):
    put(f"paper/{file}", '{"format_version": 2, "header": {"name": "another tool"}}')
    experiment(tmp_path, "paper")
    before = contents(tmp_path)
    for words in "run", "sample", "status --summarise":
        said = command(*words.split(), "paper.yaml", "--results", ".", status=2)
        assert f"not a folder that chainsweep made: it holds {file}" in said
    assert contents(tmp_path) == before


def test_nor_is_one_that_has_a_papers_name(command):
    put("papers/lasso/figures/draft.pdf")
    assert "not a folder that chainsweep made" in command("reproduce", "--results=.", status=2)


def test_a_folder_that_holds_only_ours_is_free(command, tmp_path):
    command("sample", experiment(tmp_path, "inner", name="outer/inner"), HERE)
    command("status", outer := experiment(tmp_path, "outer"), "--summarise")
    command("sample", outer, HERE)


def test_a_rebuild_keeps_the_users_files(command, tmp_path, study):
    names = "figures/mine.pdf", "tables/mine.csv", "so_far/notes", "logs/a", "x.0123abcd.tmp"
    mine = [put(study / name) for name in (*names, "figures/tuning.pdf")]
    put(study / "tables/cells.tex", "edited")
    command("run", experiment(tmp_path, h=[1, 2]), HERE)
    command("status", "study.yaml", "--summarise")
    assert {path.read_text() for path in mine} == {"mine"}
    assert (study / "figures/tuning-2.pdf").read_bytes().startswith(b"%PDF")
    assert "figures/tuning-2.pdf" in (study / "report.html").read_text()
    assert list(contents(study / "replaced").values()) == [b"edited"]


@given(st.lists(st.tuples(st.booleans(), st.sets(st.sampled_from("abc"), min_size=1)), max_size=8))
def test_whatever_the_order_only_our_own_bytes_are_deleted(tmp_path_factory, turns):
    folder, users = tmp_path_factory.mktemp("ledger"), {}
    for turn, (by_user, names) in enumerate(turns):
        if by_user:
            for name in names:
                path = folder / "figures" / name
                users.pop(path.read_text() if path.exists() else "", None)
                users[put(path, f"user {turn} {name}").read_text()] = name
        else:
            with Record(folder, REPORTING).replacing() as draft:
                for name in names:
                    put(draft / "figures" / name, f"ours {turn}")
        texts = [content.decode() for content in contents(folder).values()]
        assert users.keys() <= set(texts)
        assert len({text for text in texts if text.startswith("ours")}) <= 1


def test_two_files_cannot_share_a_name(command, tmp_path):
    command("sample", experiment("a"), HERE)
    before = contents("results")
    said = command("run", experiment("b", h=2), status=2)
    assert f"also the name of {tmp_path / 'a/study.yaml'}" in said
    assert contents("results") == before
    assert "0 runs to do" in command("sample", experiment("copy"), HERE)
    command("run", experiment("copy", h=2), status=2)


def test_the_same_text_beside_other_data_is_another_study(command):
    for folder, precision in ("a", "1\n2\n3\n"), ("b", "3\n2\n1\n"):
        put(f"{folder}/v.txt", precision)
        experiment(folder, target={"name": "gaussian", "precision": "v.txt"})
    command("sample", "a/study.yaml", HERE)
    assert "also the name of" in command("sample", "b/study.yaml", status=2)


def test_a_study_may_move_and_its_runs_outlast_a_stranger(command):
    command("sample", experiment("a"), HERE)
    Path("a").rename("moved")
    assert "replaced" not in command("sample", experiment("moved", seeds=3), HERE)
    runs = run_files("results")
    command("sample", experiment("b", h=2), status=2)

    Path("moved").rename("away")
    assert "3 other runs" in command("sample", "b/study.yaml", HERE)
    command("gc", "--delete")
    assert all(path.exists() for path in runs)
    shutil.rmtree("results/study/replaced")
    assert "3 files" in command("gc", "--delete")


def test_gc_deletes_no_file_of_another_tool(command, study):
    names = [f"runs/0/{HEX}/model.pkl", f"runs/ab/{HEX}.csv", f"runs/0/{HEX}.zarr.zip"]
    names += [f"partial/{HEX}/model.pkl", f"partial/{HEX}.txt", f"damaged/{HEX}.jpg"]
    theirs = [put(f"results/{name}") for name in names]
    theirs += [put("results/site/manifest.json", "{}"), Path(f"results/runs/ab/{HEX}.zarr.zip")]
    with zipfile.ZipFile(theirs[-1], "w") as archive:
        archive.writestr("zarr.json", '{"attributes": {}}')
    checkpoint = put(f"results/partial/{HEX}/state.npz")
    assert "1 files" in command("gc", "--delete")
    assert all(path.exists() for path in theirs) and not checkpoint.exists()


@pytest.mark.parametrize("store", ["first/results/runs", "disk"])
def test_gc_honours_every_folder_that_shares_the_runs(command, store):
    Path(store).mkdir(parents=True)
    for folder, h in ("first", 1), ("second", 2):
        if not (runs := Path(folder, "results/runs")).exists():
            runs.parent.mkdir(parents=True)
            runs.symlink_to(Path(store).absolute())
        command("sample", experiment(folder, h=h), HERE, f"--results={folder}/results")
    for folder in "first", "second":
        assert "0 files" in command("gc", "--delete", f"--results={folder}/results")

    Path("second").rename("unmounted")
    assert "cannot be found" in command("gc", "--delete", "--results=first/results", status=1)
    Path("unmounted").rename("second")
    shutil.rmtree("second/results/study")
    assert "2 files" in command("gc", "--delete", "--results=first/results")


def test_gc_finds_a_neighbour_that_was_linked_after_it_ran(command):
    for folder, h in ("first", 1), ("second", 2):
        command("sample", experiment(folder, h=h), HERE, f"--results={folder}/results")
    shutil.copytree("second/results/runs", "first/results/runs", dirs_exist_ok=True)
    shutil.rmtree("second/results/runs")
    Path("second/results/runs").symlink_to("../../first/results/runs")
    for folder in "first", "second":
        assert "0 files" in command("gc", "--delete", f"--results={folder}/results")


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_gc_stops_at_a_link_to_an_absent_disk(command, tmp_path, study, mount_point_stays):
    study.rename(disk := tmp_path / "disk")
    study.symlink_to(disk)
    assert "0 files" in command("gc", "--delete")
    disk.rename("unmounted")
    if mount_point_stays:
        disk.mkdir()
    assert "mount its disk" in command("gc", "--delete", status=1)
    assert len(run_files("results")) == 2


@pytest.mark.parametrize("has_ledger", [True, False])
def test_gc_keeps_the_runs_behind_the_report(command, tmp_path, study, monkeypatch, has_ledger):
    def stop(*arguments):
        raise KeyboardInterrupt

    runs = run_files("results")
    with monkeypatch.context() as patch:
        patch.setattr(driver, "retire_outputs", stop)
        command("sample", experiment(tmp_path, h=2), HERE, status=130)
    if not has_ledger:
        shutil.rmtree(study / ".chainsweep")
    assert "0 files" in command("gc", "--delete")
    if has_ledger:
        command("sample", "study.yaml", HERE)
        command("gc", "--delete")
        assert not any(path.exists() for path in runs)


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
    if words == "report":  # as the manual said to, for a new one
        (first_format / "report.html").unlink()
    command(*words.split(), "first.yaml")
    assert read_summary(first_format)["acceptance"].equals(old["acceptance"])
    assert read_summary(first_format / "replaced/1").equals(old)
    assert (first_format / "figures/mine.pdf").read_text() == "mine"
    assert not (first_format / "figures/swept_1.pdf").exists()
    command("verify", "first.yaml")


def test_damage_in_format_1_is_noticed(command, first_format):
    command("verify", "first.yaml")
    (first_format / "summary.zarr/ess/c/0/0/0/0").unlink()
    (first_format / "figures/swept_1.png").unlink()
    assert "2 other files" in command("verify", "first.yaml", status=1)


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
    assert "0 files" in command("gc")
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
