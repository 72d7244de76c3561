"""`gc` deletes no file of another tool, and no run that something needs."""

import shutil
import zipfile
from pathlib import Path

import pytest
from pipeline.studies import HERE, experiment, put
from support import run_files

from chainsweep.sweep import driver

HEX = "ab" * 16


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
