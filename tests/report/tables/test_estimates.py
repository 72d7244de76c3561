"""A model's estimates as they are printed: first, from the pooled draws, with enough digits."""

import re

import numpy as np
import pandas as pd
import pytest
from support import sweep

from chainsweep import open_trace
from chainsweep.report.build import write_report

CLOCK = """
import numpy as np

parameters = {"when": {}, "dose": {}}

def start(rng):
    return {"when": 3.1e9, "dose": 0.0}

def log_density(when, dose):
    return -0.5 * ((when - 3.1e9) / 0.02) ** 2 - 0.5 * (dose / 4) ** 2

def monitor(dose):
    return {"debt": -np.exp(dose), "fixed": 0.125}
"""
PLAIN = """
import numpy as np

def log_density(x, sd=1.0):
    return -0.5 * np.sum((x / sd - 5) ** 2)
"""
SHORT = {"samplers": "nuts", "seeds": 4, "burn_in": 500, "draws": 1000}


def read(text):
    return float(text.replace(",", ""))


def reported(folder, code, **keys):
    (folder / "fit.py").write_text(code)
    sweep(folder, **SHORT | keys)
    write_report(folder := folder / "results/trial")
    return folder, (folder / "answer.txt").read_text(), (folder / "report.html").read_text()


@pytest.mark.slow
def test_a_fit_opens_with_its_pooled_estimates_and_marks_a_heavy_tail(tmp_path):
    folder, answer, page = reported(tmp_path, CLOCK, target="fit.py")
    assert answer.startswith("name ") and re.findall("<h2>(.*)</h2>", page)[0] == "Estimates"
    rows = {line.split()[0]: line for line in answer.splitlines()[1:5]}
    table, trace = pd.read_csv(folder / "tables/estimates.csv", index_col=0), open_trace(folder)
    for name in "when", "dose", "debt":
        ends = np.quantile(trace[f"posterior/{name}"], [0.05, 0.95])
        printed = list(map(read, re.search(r"(\S+) to (\S+)", rows[name]).groups()))
        np.testing.assert_allclose(printed, ends, rtol=0, atol=np.ptp(ends) / 50)
        np.testing.assert_allclose(table.loc[name, ["q05", "q95"]].astype(float), ends, rtol=1e-14)
    assert table["heavy_tailed_mean"].to_dict() == {"when": 0, "dose": 0, "debt": 1, "fixed": 0}
    assert rows["debt"].count("‡") == 2 and "±" not in rows["debt"] and "±" in rows["dose"]
    assert np.isnan(table.loc["debt", "mcse"]) and "0.125 to 0.125" in rows["fixed"]
    assert "Pareto k" in answer and "Pareto k" in page
    assert r"\ddagger" in (folder / "tables/estimates.tex").read_text()
    assert pd.read_csv(folder / "tables/targets.csv")["settings"].tolist() == ["name: fit.py"]
    assert "The density was compiled by chainsweep&#39;s tracer." in page


@pytest.mark.slow
def test_each_swept_value_has_its_estimates_of_x(tmp_path):
    target = {"name": "fit.py", "sd": [1, 100]}
    folder, answer, page = reported(
        tmp_path, PLAIN, target=target, dimension=30, record={"coordinates": 20}
    )
    found = re.findall(r"sd = (\d+):\nname .*\nx\[0\] +(\S+) ±", answer)
    assert answer.startswith("sd = 1:")
    assert [read(mean) / read(sd) for sd, mean in found] == pytest.approx([5, 5], abs=0.2)
    assert answer.count("has 8 more estimates. Of 30 coordinates 20 are stored") == 2
    assert len(pd.read_csv(folder / "tables/estimates.csv")) == 40
    assert "<th>sd (key)</th>" in page and "<th>sd</th>" in page


@pytest.mark.slow
def test_a_comparison_of_samplers_opens_with_its_winner(tmp_path):
    target = {"name": "lasso", "A": [[1, 0], [0, 1], [1, 1]], "y": [1, 2, 3]}
    _, answer, _ = reported(tmp_path, "", target=target, samplers="rwm", h=1, draws=3000)
    assert answer.startswith("name ")
    _, answer, page = reported(
        tmp_path, "", target=target, samplers=["rwm", "gibbs"], h=1, draws=3000
    )
    assert answer.startswith("At dimension 2") and "<h2>Coefficients" in page
