"""posteriordb by name, and the answer over its many targets."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from report.drawn import line
from support import ROOT, sweep, sweep_file, write_experiment

from chainsweep import export, plots
from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.report.build import write_report
from chainsweep.report.figures import sheets
from chainsweep.report.terminal import plain_answer
from chainsweep.store.manifests import read_manifest
from chainsweep.store.results import Results
from chainsweep.store.summaries import read_summary
from chainsweep.summary import assemble
from chainsweep.summary.aggregate import save, summarise

PROGRAM = "data { int K; real c; } parameters { vector[K] v; } model { v ~ normal(c, 1); }"
SOUND = [f"d{at}-normal" for at in range(10)]
JUDGED = SOUND[:3]  # the last by draws of another posterior
FAULTS = {
    "no-program": ({"model_name": "lost"}, "there is no file models/stan/lost.stan"),
    "no-data": ({"data_name": None}, "posteriors/no-data.json has no `data_name`"),
    "odd-data": ({"data_name": "odd"}, "normal.stan, line 1: K: it is 0.5"),
}


def write_json(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".json":
        return file.write_text(json.dumps(value))
    with zipfile.ZipFile(file, "w") as archive:
        return archive.writestr(file.stem, json.dumps(value))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds `clone`, which is laid out as posteriordb is."""
    folder, rng = tmp_path_factory.mktemp("database"), np.random.default_rng(0)
    root = folder / "clone/posterior_database"
    (root / "models/stan").mkdir(parents=True)
    (root / "models/stan/normal.stan").write_text(PROGRAM)
    for at, name in enumerate(SOUND):
        entry = {"model_name": "normal", "data_name": f"d{at}", "reference_posterior_name": name}
        write_json(root / f"posteriors/{name}.json", entry)
        write_json(root / f"data/data/d{at}.json.zip", {"K": (size := 1 + at % 4), "c": at})
        if name in JUDGED:
            draws = rng.normal(min(at, 1), 1, (4, size, 2500)).round(3).tolist()
            chains = [{f"v[{k}]": row for k, row in enumerate(chain, 1)} for chain in draws]
            write_json(root / f"reference_posteriors/draws/draws/{name}.json.zip", chains)
    write_json(root / "data/data/odd.json", {"K": 0.5, "c": 0})
    for name, (fault, _) in FAULTS.items():
        write_json(
            root / f"posteriors/{name}.json", {"model_name": "normal", "data_name": "d0"} | fault
        )
    return folder


def database(**keys):
    return {"name": "posteriordb", "folder": "clone"} | keys


def grid_of(folder, target, **keys):
    return build_grid({"target": target, "samplers": "nuts", **keys}, folder)


def test_by_default_it_is_those_that_have_reference_draws(folder):
    for path in "clone", "clone/posterior_database":
        grid = grid_of(folder, database(folder=path))
        assert grid.axes["target"] == JUDGED
        assert grid.references[1].names == ("v[1]", "v[2]")


def test_it_may_stand_in_a_list(folder):
    grid = grid_of(folder, ["gaussian", database(posteriors=[SOUND[5], SOUND[0]])], dimension=7)
    assert [*grid.axes["target"]] == ["gaussian", SOUND[5], SOUND[0]]
    assert [setup.target.dimension for setup in grid.setups] == [7, 2, 1]


def test_a_posterior_that_cannot_be_loaded_is_absent_with_its_reason(folder):
    grid = grid_of(folder, database(posteriors=[*FAULTS, SOUND[0]]))
    assert len(grid.setups) == 1
    for (place, reason), (name, (_, expected)) in zip(grid.absent, FAULTS.items(), strict=True):
        assert place["target"] == name
        assert reason.startswith(f"it cannot be loaded: {expected}")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"posteriors": ["d1-norml"]}, "unknown posterior 'd1-norml'.*d1-normal"),
        ({"posteriors": [SOUND[0]] * 2}, SOUND[0]),
        ({"posteriors": []}, "posteriors"),
        ({"posteriors": "no-program"}, "no-program: it cannot be loaded"),
        ({"folder": "elsewhere"}, "elsewhere has no posteriors/NAME.json"),
        ({"posterior": "all"}, "unknown key 'posterior'"),
    ],
)
def test_keys_that_name_nothing_to_run_are_refused(folder, keys, said):
    with pytest.raises(InputError, match=said):
        grid_of(folder, database(**keys))


@pytest.fixture(scope="module")
def summary(folder):
    keys = {"samplers": ["nuts", {"name": "rwm", "h": "auto"}], "seeds": 2, "burn_in": 500}
    return sweep(folder, target=database(posteriors="all"), budget={"calls": 20_000}, **keys)


def rates(summary):
    """ESS per call, with a row for each sound target and a column for each method."""
    return summary["method_ess_per_call"].max("dimension").sel(target=SOUND).to_pandas().T


@pytest.mark.slow
def test_reference_draws_are_the_truth(summary):
    trusted = summary["trusted"].any(["dimension", "h"]).sel(sampler="nuts", target=SOUND)
    assert [*trusted["target"][~trusted]] == JUDGED[-1:]


@pytest.mark.slow
def test_the_answer_leads_with_the_spread_of_ratios(summary):
    ratios = (rates(summary)["rwm"] / rates(summary)["nuts"]).dropna()
    answer = " ".join((text := plain_answer(summary)).split())
    assert answer.startswith(
        f"By effective draws per call, rwm is {ratios.median():.2g} times as good as nuts in the"
        f" median of 9 problems, and better on {(ratios > 1).sum()}."
    )
    assert "ranks first over 10 problems" in answer
    assert "no-data is absent, since it cannot be loaded" in answer
    assert len(text.splitlines()) < 30


@pytest.mark.slow
def test_the_profile_gives_the_share_of_problems_within_each_factor(summary):
    table = rates(summary).dropna()
    factors = table.max(axis=1) / table["rwm"]
    x, shares = line(plots.profile(summary, Figure().add_subplot()), "rwm").get_data()
    assert shares == pytest.approx([(factors <= at * (1 + 1e-12)).mean() for at in x])
    ratios = line(plots.spread(summary, Figure().add_subplot()), "rwm").get_ydata()
    assert ratios == pytest.approx(sorted(table["rwm"] / table["nuts"]))


@pytest.mark.slow
def test_the_report_pictures_a_few_targets_and_tabulates_all(summary, folder, monkeypatch):
    monkeypatch.setattr(sheets, "MOST_PICTURED", 9)
    monkeypatch.setattr(sheets, "MOST_TARGETS", 2)
    write_report(results := folder / "results/trial")
    page = (results / "report.html").read_text()
    assert page.index("spread.csv") < page.index("profile.pdf") < page.index("headline.csv")
    assert len([*results.glob("figures/chains*.png")]) == 2
    for name, targets in dict.fromkeys(
        ["comparison", "error", "cells", "estimates"], SOUND
    ).items():
        assert {*pd.read_csv(results / f"tables/{name}.csv")["target"]} == {*targets}
    assert {*pd.read_csv(results / "tables/absent.csv")["target"]} == {*FAULTS}
    assert all(f"{name}, d=" in page for name in SOUND)
    spread = pd.read_csv(results / "tables/spread.csv").set_index(["measure", "method"])
    ratios = (rates(summary)["rwm"] / rates(summary)["nuts"]).dropna()
    row = spread.loc["effective draws per call", "rwm"]["least":"most"]
    assert [*row] == pytest.approx([*ratios.quantile([0, 0.25, 0.5, 0.75, 1])])


@pytest.mark.slow
def test_packing_the_dimensions_changes_no_answer_and_no_row(summary, folder, monkeypatch):
    whole, packed = folder / "results/trial", folder / "packed"
    monkeypatch.setattr(assemble, "MOST_UNPACKED_PROBLEMS", 0)
    save(summarise(read_manifest(whole), Results(whole.parent)), packed)
    assert xr.open_zarr(packed / "summary.zarr").sizes["dimension_position"] == 2
    expected, found = read_summary(whole), read_summary(packed)
    xr.testing.assert_identical(found.drop_vars("own_dimension"), expected)
    assert plain_answer(found) == plain_answer(expected)
    rows = [sorted((each / "runs.csv").read_text().splitlines()) for each in (packed, whole)]
    assert rows[0] == rows[1]


@pytest.mark.slow
def test_an_export_holds_only_the_posteriors_that_ran(folder, tmp_path, command):
    target = database(folder=str(folder / "clone"), posteriors=SOUND[0])
    write_experiment(tmp_path, target=target, samplers="nuts", seeds=1, burn_in=200, draws=200)
    command("run", "trial.yaml", "--workers=0")
    export("trial.yaml", "sent.zip", runs=True)
    shutil.unpack_archive("sent.zip")
    [root] = Path("sent").rglob("posterior_database")
    files = {file.name for file in root.rglob("*.*")}
    assert files == {"d0-normal.json", "d0-normal.json.zip", "d0.json.zip", "normal.stan"}
    assert "1 reused" in command("run", "sent/trial.yaml", "--results=sent/results", "--workers=0")


@pytest.mark.slow
def test_the_example_sets_a_sampler_against_nuts(shared, tmp_path):
    """On two of its posteriors. Trust holds both samplers to posteriordb's own draws."""
    shutil.copy(ROOT / "config/examples/tamed_mala.py", tmp_path)
    (tmp_path / "posteriordb").symlink_to(shared / "posterior_database")
    text = (ROOT / "config/examples/posteriordb.yaml").read_text()
    chosen = "folder: posteriordb, posteriors: [sblrc-blr, kidiq-kidscore_interaction]"
    (file := tmp_path / "two.yaml").write_text(text.replace("folder: posteriordb", chosen))
    summary = sweep_file(file, tmp_path / "results")
    assert summary["trusted"].sum() == (summary["method_calls_to_low_error"] < np.inf).sum() == 4
