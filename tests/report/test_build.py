import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import chainsweep
from chainsweep.report.build import write_report
from chainsweep.store.manifests import read_manifest, results_around
from chainsweep.store.summaries import read_summary, write_summary
from chainsweep.summary.aggregate import summarise


def words(folder):
    page = (folder / "report.html").read_text()
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.split("</style>")[1])).split())


def headings(folder):
    return re.findall("<h2>(.*)</h2>", (folder / "report.html").read_text())


def table(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv")


def test_every_figure_and_table_is_saved_in_both_forms(any_report):
    named = re.findall(r"<code>(\w+/\w+)\.", (any_report / "report.html").read_text())
    kinds = {"figures": ("pdf", "png"), "tables": ("csv", "tex")}
    expected = {
        any_report / f"{name}.{kind}" for name in named for kind in kinds[name.split("/")[0]]
    }
    assert expected == {path for name in kinds for path in (any_report / name).iterdir()}
    pdf = (any_report / "figures/overview.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert not re.search(r"\b(nan|None)\b", words(any_report))


def test_the_answer_comes_first_and_then_what_is_wrong(reported):
    folder = reported("usual")
    assert headings(folder) == [
        *("The answer", "What needs attention", "Error against the truth"),
        *("Scaling with dimension", "Choice of step size"),
        *("Hit times", "Inside the best cells", "All cells", "Methods and settings"),
    ]
    assert "best h of mala (dimension 4 and 16) lies at the grid's edge" in words(folder)
    assert "add h = 1.2 and 2.4" in words(folder)
    untrusted = table(folder, "untrusted")
    assert untrusted[["h", "trust_reason"]].values.tolist() == [[4000, "4 of 4 seeds stuck"]] * 2


def test_the_tables_hold_the_summarys_numbers(reported, summary):
    ranking, criteria = (table(reported("usual"), name) for name in ("ranking", "criteria"))
    assert ranking[["dimension", "rank"]].values.tolist() == [[16, 1], [16, 2], [4, 1], [4, 2]]
    for row in ranking.itertuples():
        setup = summary.sel(sampler=row.sampler, dimension=row.dimension)
        assert row.h == setup["best_h"]
        assert row.best_ess_per_call == pytest.approx(setup["best_ess_per_call"].item())
    for row in criteria.itertuples():
        cell = summary.sel(sampler=row.sampler, dimension=row.dimension, h=row.h)
        assert row.violation_rate == pytest.approx(cell["violation_rate"].values.mean())
        assert row.sustained_hit == np.quantile(cell["sustained_hit"], 0.5, method="inverted_cdf")
        assert row.violation_bound == pytest.approx(0.001, rel=1e-4)


def test_the_methods_claim_only_what_was_done(reported):
    usual, lone = words(reported("usual")), words(reported("lone"))
    for claim in "bootstrap over seeds", "cross-validated", "held for 100 steps in a row":
        assert claim in usual and claim not in lone
    assert "far from the mode" in usual
    assert "300 steps of burn-in and then 6,000 more" in lone
    assert "hit time" not in lone.lower() and "Scaling" not in lone
    assert "edge" not in lone  # its single h was meant


def test_stuck_and_failed_sweeps_have_no_winner(reported):
    assert "No cell is trusted, so no sampler is ranked" in words(reported("stuck"))
    assert table(reported("stuck"), "ranking")["rank"].isna().all()
    failed = reported("failed")
    assert "No run has finished" in words(failed) and "<b>100% $bad_" in words(failed)
    assert table(failed, "failures")["seed"].tolist() == [0, 1]


def test_rebuilding_from_a_summary_at_hand_touches_no_run_and_gives_the_same_files(reported):
    folder = reported("lone")
    runs = {path: path.stat().st_mtime_ns for path in folder.parent.glob("runs/*/*")}
    before = {
        path: path.read_bytes() for path in [folder / "report.html", *folder.glob("figures/*")]
    }
    manifest = read_manifest(folder)
    write_report(folder, summarise(manifest, results_around(folder, manifest)))
    assert runs == {path: path.stat().st_mtime_ns for path in folder.parent.glob("runs/*/*")}
    assert before == {path: path.read_bytes() for path in before}


@pytest.mark.slow
def test_odd_labels_stay_text(reported, odd_labels):
    folder = reported("odd")
    assert all(label[:30] in words(folder) for label in odd_labels)
    guarded = {f"'{label}" if label[0] == "=" else label for label in odd_labels}
    assert set(table(folder, "ranking")["sampler"]) == guarded | {"mala"}
    assert "≥ marks a lower bound" in words(folder)


@pytest.mark.slow
def test_coefficients_are_pooled_over_seeds(reported):
    folder = reported("table")
    rows = table(folder, "coefficients").query("penalty == 4")
    assert rows["coefficient"].tolist() == ["age", "'=1+1", "<i>$b_"]
    tree = chainsweep.open_trace(folder, sampler=rows["sampler"].iloc[0], penalty=4)
    draws = tree["posterior/x"].values.reshape(-1, 3)
    assert np.allclose(rows["posterior_mean"], draws.mean(axis=0))
    assert np.allclose(rows["posterior_sd"], draws.std(axis=0, ddof=1))
    assert np.allclose(rows[["q05", "q95"]].T, np.quantile(draws, [0.05, 0.95], axis=0))


@pytest.mark.slow
def test_biased_samplers_stand_apart_and_gibbs_goes_by_seconds(reported):
    folder = reported("table")
    assert set(table(folder, "biased")["sampler"]) == {"myula"}
    assert set(table(folder, "ranking")["sampler"]) == {"gibbs", "rwm"}
    assert re.search(r"gibbs 0.5 3 \d by seconds", words(folder))
    assert "Swept parameters" in headings(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("holed", ["gave NaN and were rejected", "ran uncompiled", "†", "tuned during burn-in"]),
        ("holed", ["The density was run as plain Python."]),
        ("proved", ["1.23 1.60 inside", "sharper range only", "outside", "M2", "only sufficient"]),
        ("meeting", ["(total variation 0.25) is at most", "censored pairs"]),
        ("censored", ["no bound on the mixing time", "pairs did not meet", "∞"]),
        ("contracting", ["shrinks at a rate per step of", "contraction rate"]),
    ],
)
def test_what_is_particular_to_an_experiment_is_said(reported, name, phrases):
    assert [phrase for phrase in phrases if phrase not in words(reported(name))] == []


@pytest.mark.slow
def test_every_target_is_drawn_or_named_though_one_fails_and_runs_differ_in_length(reported):
    folder = reported("targets")
    assert len(np.unique(read_summary(folder)["draws_made"].sel(sampler="nuts"))) > 4
    figures = {path.stem for path in folder.glob("figures/*.pdf")}
    assert {"comparison", "error", "knobs_1", "chains_1", "chains_2", "dimension"} <= figures
    assert "Left out, for want of a known truth: raising." in words(folder)


@pytest.mark.slow
def test_the_page_of_100_000_runs_can_be_mailed(swept, tmp_path):
    folder = shutil.copytree(swept("usual").parent, tmp_path / "results") / "trial"
    summary = read_summary(folder).drop_encoding().isel(h=[2, 4] * 6250, sampler=[0])
    write_summary(folder, summary.assign_coords(h=np.arange(1.0, 12_501)))
    write_report(folder)
    assert len(table(folder, "cells")) * summary.sizes["seed"] == 100_000
    assert (folder / "report.html").stat().st_size < 6_000_000
    assert len((folder / "answer.txt").read_text().splitlines()) < 20


@pytest.mark.slow
def test_the_methods_say_how_step_sizes_and_lengths_were_chosen(reported):
    searched, usual = words(reported("searched")), words(reported("usual"))
    for phrase in "among the powers of √2", "had its length doubled":
        assert phrase in searched and phrase not in usual
    assert not re.search(r"0\.7071|1\.4142", searched)
