"""No command takes a folder that is not its own, or loses a user's file."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipeline.studies import HERE, contents, experiment, put
from support import run_files

from chainsweep.store.ledger import REPORTING, StageFiles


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
            with StageFiles(folder, REPORTING).replacing() as draft:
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
