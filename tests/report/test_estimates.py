"""A model's estimates as they are printed: first, from the pooled draws, with enough digits."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import sweep

from chainsweep import open_trace
from chainsweep.report.build import write_report
from chainsweep.report.formatting import estimate, resolved
from chainsweep.report.typesetting.style import value_ticks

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


@given(st.floats(-1, 1), st.integers(-200, 200), st.floats(-12, 3))
def test_digits_show_the_spread_and_the_error_at_any_offset_and_scale(mantissa, power, ratio):
    value, spread = mantissa * 10.0**power, 10.0 ** (power + ratio)
    assert abs(read(resolved(value, spread)) - value) <= 0.06 * spread
    mean, error = map(read, (text := estimate(value, spread)).split(" ± "))
    assert abs(mean - value) <= 0.06 * spread and abs(error - spread) <= 0.06 * spread
    assert len(text) < 45


@pytest.mark.parametrize("centre", [0, 4e3, -5.2e5, 1.7e9, 3e-12, 2e30])
@pytest.mark.parametrize("share", [1, 1e-2, 1e-4, 1e-10])
def test_ticks_give_their_values(ax, centre, share):
    spread = abs(centre or 1) * share
    ax.plot([centre - spread, centre + 0.7 * spread])
    _, *shift = value_ticks(ax.yaxis, "y").split()
    base = read(shift[1]) * (1 if shift[0] == "−" else -1) if shift else 0
    for tick, label in zip(ax.get_yticks(), ax.get_yticklabels(), strict=True):
        text = label.get_text().translate(str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789"))
        if label.get_text() != text:
            text = text.replace("·10", "e") if "·" in text else f"1e{text[2:]}"
        assert base + float(text) == pytest.approx(tick, rel=0, abs=0.01 * spread)
        assert len(text) <= 10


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
    assert "The target's are name: fit.py." in page.replace("&#39;", "'")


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
