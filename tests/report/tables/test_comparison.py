"""The table of methods by targets, from invented summaries."""

import numpy as np
import pytest
from rich.cells import cell_len
from summary.invented import along, answered, flawless, on_targets
from summary.test_methods import COST, grid, low_after, with_knobs
from typesetting import typeset

from chainsweep.report.sentences.answer import diagnostics, findings
from chainsweep.report.tables import comparison, samplers
from chainsweep.report.terminal import plain_answer
from chainsweep.report.view import View

TARGETS = ["easy", "θ-funnel", "rough"]
NOISE = along("seed", [0.9, 1.1, 1, 1])


def said(summary):
    return " ".join(plain_answer(summary).split())


def shown(summary):
    view = View(summary)
    tables = *comparison.in_answer(view), *samplers.absent(view), *samplers.rankings(view)
    return {table.name: table for table in tables}


def lines(table):
    return [" | ".join(row) for row in table.printed().to_numpy()]


@pytest.fixture(scope="module")
def study():
    """`nuts` fails on the funnel, where `malt` is absent at one setting and censored at another."""
    summary = on_targets(with_knobs(cost=COST.values), TARGETS)
    changes = low_after(grid([[400, 1e6, 100], [200, 1e6, 100], [800, 5000, 900]]))
    summary["squared_error"][...] = changes["squared_error"]
    at = {"sampler": "malt(steps=0)", "target": "θ-funnel"}
    summary["status"].loc[at], summary["absent_reason"].loc[at] = "absent", "it needs <luck>"
    summary["squared_error"].loc[at] = np.nan
    return answered(
        summary,
        ess_bulk=NOISE * grid([[500, 500, 500], [2000, 500, 400], [1000, 900, 1000]]),
        rhat=grid([[1, 1, 1], [1, 1, 1], [1, 2, 1]]),
        truth="reference",
        truth_error=along("target", [0, 0, 0.1]),
        budget=10_000,
    )


def test_the_table_by_ess(study):
    table = shown(study)["comparison"]
    assert list(table.printed().columns[3:]) == [f"{target}, d=10" for target in TARGETS]
    assert lines(table) == [
        "malt | 1 (1.33) | ESS/1000 calls | 200.0 ± 8.2 | 50.0 ± 2.0 | 50.0 ± 2.0",
        " |  | vs nuts | 2.00 ± 0.12 | – | 0.500 ± 0.029",
        " |  | best steps | 1 | 1 | 0",
        "nuts | 2 (1.67) | ESS/1000 calls | 100.0 ± 4.1 | untrusted | 100.0 ± 4.1",
    ]
    np.testing.assert_equal(table.data["method_ratio"].to_numpy(), [2, np.nan, 0.5, 1, np.nan, 1])


def test_the_table_by_error_leads_under_a_budget(study):
    assert list(shown(study))[:4] == ["headline", "error", "comparison", "absent"]
    assert lines(shown(study)["error"])[:6] == [
        "nuts | 1 (1.50) | calls | 800 | 5,000 | 900?",
        " |  | interval | 800–800 | 5,000–5,000 | 900–900",
        " |  | tuning | 100 | 100 | 100",
        "malt | 2 (1.50) | calls | 200 | > 10,000 | 100?",
        " |  | interval | 200–200 |  | 100–100",
        " |  | last error |  | 1.0 | ",
    ]
    assert "vs nuts | 4.0 | < 0.50 | " in lines(shown(study)["error"])[7]
    assert lines(shown(study)["absent"]) == ["malt(steps=0) | θ-funnel | 10 | it needs <luck>"]


def test_the_sentences(study):
    text = " ".join(findings(View(study)) + diagnostics(View(study)))
    assert text.startswith("By calls to a low error, nuts ranks first over 2 problems.")
    for phrase in (
        "By effective draws per call, malt ranks first over 3 problems.",
        "its knobs and h chosen together on other seeds",
        "“rough, d=10” is too rough to judge",
        "malt(steps=0) is absent at target = θ-funnel, dimension = 10: it needs <luck>.",
        "0 failed",
    ):
        assert phrase in text


def test_a_baseline_that_fails_and_a_problem_that_all_fail_are_named():
    summary = on_targets(flawless(sampler=["nuts", "mine"]), ["a", "b", "c"])
    text = said(answered(summary, rhat=grid([[1, 2, 2], [1, 1, 2]])))
    assert "mine ranks first over 3 problems" in text and "no result: nuts on 1." in text
    assert "The baseline, nuts, has no result on “b, d=10”." in text
    assert "No method has a result on “c, d=10”." in text


def test_a_large_comparison_keeps_its_costs_apart_from_its_errors():
    targets = [f"narrow(first_scale={at}.0)" for at in range(7)]
    summary = on_targets(flawless(sampler=["nuts", "b", "c"], cost=COST.values), targets)
    summary["squared_error"][...] = low_after(along("sampler", [800, 200, 1e6]))["squared_error"]
    summary["squared_error"][2], summary["shared_start"][..., :2] = 0.25, 1
    summary = answered(summary, budget=10_000, truth="exact draws")
    assert len(plain_answer(summary).splitlines()) <= 15 + 3 * len(targets)
    lines = "*200 (×4.0) 800 > 10,000 200–200 800–800 error 0.25"
    assert f"{targets[3]}, d=10 {lines}" in said(summary)
    assert f"On {targets[0]} and {targets[1]}, all seeds shared one start" in said(summary)
    assert "=3.0" not in shown(summary)["error"].latex()


def test_a_method_does_not_beat_itself():
    text = said(answered(with_knobs(), ess_bulk=NOISE * along("sampler", [1900, 2000, 500])))
    assert text.startswith("At d=10, malt leads, with") and "at steps = 1, h = 1." in text
    assert "4.0 times as good as the next, nuts" in text and "malt(" not in text


@pytest.mark.slow
def test_many_methods_and_targets_fit_the_terminal_and_the_paper(tmp_path):
    samplers = [f"{'日本語 sampler ' * (at % 5)}{at}" for at in range(14)]
    targets = [f"{'β' * 5 * at}target {at}" for at in range(9)]
    summary = on_targets(flawless(sampler=samplers, cost=COST.values), targets)
    summary = answered(summary, ess_bulk=1000 * NOISE, **low_after(1000 * NOISE))
    assert max(map(cell_len, plain_answer(summary).splitlines())) <= 100
    assert typeset(tmp_path, [table.latex() for table in shown(summary).values()])[0] == []


def test_runs_of_unequal_cost_are_not_ranked_by_error_beside_the_answer(summary):
    assert "error" not in shown(summary)
    [table] = comparison.beside_answer(View(summary))
    assert list(table.printed().columns) == ["method", "", "d=4", "d=16"]
    assert "rank" not in table.caption
