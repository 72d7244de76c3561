"""Which panels, legend and caption each figure has, from invented summaries."""

import numpy as np
import pytest
from report.drawn import (
    drawn,
    invented,
    line,
    marked,
    put,
    with_ess,
    with_truth,
)
from summary.invented import along

from chainsweep.report.figures import charts
from chainsweep.report.view import View
from chainsweep.summary.aggregate import with_answers

LONG = "a sampler with a long name that says what it does, preconditioned and tuned"
TUNING = ["tuning", "tuning_acceptance", "tuning_esjd"]


def assert_all_text_is_inside(figure):
    box = figure.get_tightbbox()
    assert box.x0 >= 0 and box.y0 >= 0
    assert box.x1 <= figure.get_figwidth() and box.y1 <= figure.get_figheight()


@pytest.fixture(scope="module")
def many_targets():
    """`gibbs` runs on the first target alone, nothing on the last, and each has its dimension."""
    targets = ["normal", "a funnel whose label is rather long", "banana", "void"]
    summary = invented({"target": targets}, sampler=[LONG, "gibbs"], dimension=[2, 50], h=[1, 2])
    for where in (
        {"target": targets[1:], "sampler": "gibbs"},
        {"target": "banana", "dimension": 50},
        {"target": targets[:2], "dimension": 2},
        {"target": "void"},
    ):
        put(summary, where, status="absent")
    summary["acceptance"][...] = along("target", [0.2, 0.4, 0.6, 0.8])
    return View(with_answers(summary))


def test_the_overview_has_every_target_at_its_own_dimension_and_whole_labels(many_targets):
    [chart] = charts.overview(many_targets)
    figure = drawn(chart)
    top = figure.axes[0]
    assert [" ".join(label.get_text().split()) for label in top.get_xticklabels()] == [
        *("normal, d = 50", "a funnel whose label is rather long, d = 50", "banana, d = 2")
    ]
    np.testing.assert_allclose(line(top, LONG).get_ydata(), [0.2, 0.4, 0.6])
    assert line(top, LONG).get_linestyle() == "None"  # targets have no order to join them in
    assert [" ".join(text.get_text().split()) for text in figure.legends[0].texts] == [
        LONG,
        "gibbs",
    ]
    assert (
        "gibbs cannot run on a funnel whose label is rather long, banana and void" in chart.caption
    )
    assert_all_text_is_inside(figure)


def test_a_target_has_a_panel_or_is_named_as_left_out(many_targets):
    chart, *_ = charts.tuning(many_targets)
    figure = drawn(chart)
    assert [ax.get_title().split()[-1] for ax in figure.axes] == ["50", "50", "2"]
    assert chart.caption.endswith("Left out, for want of a choice of h: void.")
    assert_all_text_is_inside(figure)


def test_a_jump_of_zero_is_a_cross_and_the_legend_names_only_what_is_drawn():
    summary = invented({"target": ["t"]}, sampler=["a", "tuned"], h=[1.0, 2, 4])
    put(summary, {"sampler": "a", "h": [2, 4]}, esjd=0)
    put(summary, {"sampler": "tuned"}, runs_once=1)
    [chart] = (at for at in charts.tuning(View(with_answers(summary))) if at.name == "tuning_esjd")
    figure = drawn(chart)
    assert [cross.get_xdata()[0] for cross in marked(figure.axes[0], "zero")] == [2, 4]
    assert [text.get_text() for text in figure.legends[0].texts] == ["a"]
    assert "no seed moved" in chart.caption


def crowd(count=200, **axes):
    """The later a sampler is listed, the more ESS it has."""
    summary = invented(sampler=[f"s{at}" for at in range(count)], **axes)
    return with_ess(summary, along("sampler", 1000 + 10 * np.arange(count)))


def legend(chart):
    return [text.get_text() for text in chart.draw().legends[0].texts]


@pytest.mark.slow
def test_a_crowded_figure_shows_each_problems_leaders_and_says_where_the_rest_are():
    summary = crowd(dimension=[2, 20], h=[1, 2])
    put(summary, {"sampler": "s43", "dimension": 2}, ess=9000, ess_bulk=9000)
    view = View(with_answers(summary))
    for kind in charts.overview, charts.scaling, charts.tuning:
        [chart] = kind(view)
        assert legend(chart) == ["s43", *(f"s{at}" for at in range(189, 200))]
        assert (
            "12 leading samplers are shown; the table `cells` also has the other 188."
            in chart.caption
        )
        assert len({at.get_color() for at in chart.draw().legends[0].legend_handles}) == 12
    [chart] = charts.overview(view.where(sampler=view.samplers[:24]))
    assert len(legend(chart)) == 24 and "leading" not in chart.caption


@pytest.mark.slow
def test_a_crowd_of_settings_hides_no_method_and_figures_of_methods_go_by_their_own_rank():
    summary = with_truth(crowd(60, swept={"target": ["t", "u"]}, cost=[10, 100, 1000, 10_000]))
    summary["method"][30:] = "many"
    summary["squared_error"][...] = along("sampler", 1.05 ** np.arange(60)) / summary["cost"]
    view = View(with_answers(summary))
    [overview], [error] = charts.overview(view), charts.errors(view)
    assert legend(overview) == [*(f"s{at}" for at in range(19, 30)), "s59"]
    assert legend(error) == [f"s{at}" for at in range(12)]
    [comparison] = charts.comparison(view)
    assert len(legend(comparison)) == 12 and "cannot run" not in comparison.caption
    assert "12 leading methods" in comparison.caption and "other 19." in comparison.caption


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ({}, {"tuning": 9, "swept_1": 2}),
        ({"target": ["t", "u"]}, dict.fromkeys([*TUNING, "swept_1"], 2)),
    ],
)
def test_quantities_share_a_figure_only_for_a_single_target(targets, expected):
    summary = invented(targets | {"noise": [1, 2]}, dimension=[2, 4, 8, 16], h=[1, 2])
    summary["sustained_hit"][...] = np.nan
    view = View(with_answers(summary))
    made = [*charts.tuning(view), *charts.swept(view)]
    assert {chart.name: len(chart.draw().axes) for chart in made} == expected
    assert ["Shown for noise = 1." in chart.caption for chart in made] == [
        name in TUNING for name in expected
    ]
