"""What each panel draws, from invented summaries."""

from itertools import pairwise

import numpy as np
import pytest
import xarray as xr
from report.drawn import invented, line, marked, put, upper_bounds, with_ess, with_knobs, with_truth
from summary.invented import along

from chainsweep.errors import InputError
from chainsweep.report import plots
from chainsweep.report.figures import charts
from chainsweep.report.tables import samplers as tables
from chainsweep.report.typesetting.style import journal_style, panels
from chainsweep.report.view import View
from chainsweep.summary.aggregate import with_answers


@pytest.fixture(scope="module")
def slow_at_small_h():
    summary = with_ess(invented(h=[0.01, 0.1, 1, 2], dimension=[10]), along("h", [1.3, 4, 50, 900]))
    summary["esjd"][...] = along("h", [0.01, 0.1, 1, 2])
    put(summary, {"h": 0.01}, mean_lp=-500)
    return with_answers(summary)


def test_an_ess_at_the_floor_is_a_bound_outside_the_line_and_its_band(slow_at_small_h, ax):
    plots.efficiency(slow_at_small_h, ax, against="h", per="step")
    np.testing.assert_allclose(line(ax, "a").get_ydata(), [np.nan, np.nan, 0.005, 0.09])
    np.testing.assert_allclose(upper_bounds(ax), [[0.01, 1.3e-4], [0.1, 4e-4]])
    [band] = ax.collections
    assert min(path.vertices[:, 0].min() for path in band.get_paths()) == 1


def test_a_floored_ess_is_a_bound_against_dimension_too(ax):
    summary = with_ess(invented(dimension=[2, 20, 200]), along("dimension", [900, 50, 1.3]))
    plots.efficiency(with_answers(summary), ax, per="step")
    np.testing.assert_allclose(upper_bounds(ax), [[200, 1.3e-4]])
    assert np.isnan(line(ax, "a").get_ydata()).tolist() == [False, False, True]


def test_jump_distance_is_solid_wherever_it_is_measured_though_ess_is_short(slow_at_small_h, ax):
    assert slow_at_small_h["trusted"].values.ravel().tolist() == [False, False, False, True]
    plots.jump_distance(slow_at_small_h, ax)
    assert line(ax, "a").get_ydata().tolist() == [0.01, 0.1, 1, 2]
    assert list(line(ax, "a").get_markevery()) == [False, True, True, True]


def test_jump_distance_is_fitted_with_no_trusted_cell(ax):
    summary = with_ess(invented(dimension=[10, 100]), 30)
    summary["esjd"][...] = along("dimension", [1, 0.1])
    plots.scaling(with_answers(summary), ax, measure="esjd")
    points, fit = ax.lines
    assert list(points.get_markevery()) == [True, True] and fit.get_label() == "slope −1.00"


@pytest.mark.parametrize("values", [[2, 5, 9], [f"data/table_{n}.csv" for n in range(9)]])
def test_every_value_of_a_key_that_decides_the_dimension_is_drawn(values, ax):
    summary = invented({"size": values}, dimension=range(1, len(values) + 1))
    summary["status"][...] = xr.DataArray(
        np.where(np.eye(len(values)), "ok", "absent"), dims=["size", "dimension"]
    )
    summary["acceptance"][...] = rates = along("size", np.linspace(0.1, 0.9, len(values)))
    plots.acceptance(with_answers(summary), ax, against="size")
    np.testing.assert_allclose(line(ax, "a").get_ydata(), rates)
    labels = [label.get_text().replace("\n", "") for label in ax.get_xticklabels()]
    assert all(label.startswith(str(value)) for label, value in zip(labels, values, strict=True))


def test_a_censored_time_under_a_budget_lies_at_the_usual_runs_end(ax):
    summary = invented()
    summary["draws_made"][...] = along("seed", [500, 600, 700, 10_000])
    summary["sustained_hit"][...] = np.inf
    summary = with_answers(summary)
    assert line(plots.hit_times(summary, ax), "a").get_ydata() == [100 + 600]
    [table] = tables.cells(View(summary))
    assert table.printed()["hit time"].tolist() == ["> 700"]


def squares(ax):
    return {text.get_position(): text.get_text() for text in ax.texts}


def test_a_heat_map_frames_the_best_trusted_setting_and_hatches_the_untrusted(ax):
    summary = with_knobs([{"steps": n, "friction": g} for n in (8, 4) for g in (0.3, 1)])
    with_ess(summary, along("sampler", [9000, 2000, 500, 2]))
    summary["rhat"][0] = 2
    plots.knobs(with_answers(summary), ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("steps", "friction")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["4", "8"]
    assert squares(ax) == {(1, 0): "0.9", (1, 1): "0.2", (0, 0): "0.05", (0, 1): "≤2·10⁻⁴"}
    assert {frame.get_center()[0] + 10 * frame.get_center()[1] for frame in marked(ax, "best")} == {
        11
    }
    assert sorted(tuple(at.get_center()) for at in marked(ax, "untrusted")) == [(0, 1), (1, 0)]


def test_h_is_a_knob_and_one_knob_is_a_curve(ax):
    summary = with_knobs([{"steps": 4}, {"steps": 8}], h=[1, 2])
    summary = with_answers(with_ess(summary, along("sampler", [1000, 3000]) * along("h", [1, 2])))
    assert squares(plots.knobs(summary, ax)) == {
        (0, 0): "0.1", (0, 1): "0.2", (1, 0): "0.3", (1, 1): "0.6",
    }  # fmt: skip
    ax.clear()
    np.testing.assert_allclose(
        line(plots.knobs(summary, ax, over="steps"), "m").get_xydata(), [[4, 0.2], [8, 0.6]]
    )
    assert marked(ax, "best")[0].get_xdata() == [8]
    with pytest.raises(InputError, match="over: expected one of steps, h"):
        plots.knobs(summary, ax, over="friction")


def test_a_third_knob_is_held_at_its_best_value_and_gets_figures_of_its_own(ax):
    summary = with_knobs([{"a": a, "b": b, "c": c} for a in (1, 2) for b in (1, 2) for c in "xy"])
    summary = with_answers(with_ess(summary, along("sampler", np.arange(1, 9) * 1000)))
    assert sorted(squares(plots.knobs(summary, ax)).values()) == ["0.2", "0.4", "0.6", "0.8"]
    assert "c = y" in ax.get_title()
    captions = [chart.caption.split(".")[0] for chart in charts.settings(View(summary))]
    assert captions == ["m over a and b", "m over a and c", "m over b and c"]


def test_error_is_drawn_for_each_method_at_its_best_with_tunings_cost_and_the_floor(ax):
    costs = np.array([10, 100, 1000, 10_000])
    summary = with_truth(invented(sampler=["m(1)", "m(2)", "u"], cost=costs, seed=range(5)), 0.003)
    summary["method"][:], summary["biased"][2] = ["m", "m", "u"], 1
    scale = along("sampler", [50, 2, 9]) * along("seed", [0.5, 0.8, 1, 1.5, 9])
    summary["squared_error"][...] = scale / along("cost", costs)
    summary["burn_in_calls"][...] = along("sampler", [7, 30_000, 0])
    plots.error(with_answers(summary), ax)
    np.testing.assert_allclose(line(ax, "m").get_xydata().T, [costs, 2 / costs])
    assert (line(ax, "m").get_linestyle(), line(ax, "u (biased)").get_linestyle()) == ("-", "--")
    x, y = ax.collections[0].get_paths()[0].vertices.T
    np.testing.assert_allclose(sorted(set(y[x == 10])), [0.16, 0.3])
    assert [list(at.get_xdata()) for at in marked(ax, "tuning")] == [[30_000]]
    assert ax.get_xlim()[1] > 30_000 and ax.get_xscale() == ax.get_yscale() == "log"
    assert any(list(at.get_ydata()) == [0.01, 0.01] for at in ax.lines)
    [floor] = marked(ax, "floor")
    assert floor.get_y() + floor.get_height() == pytest.approx(0.003)
    assert [text.get_text() for text in ax.texts] == ["the truth is too rough"]


def test_noise_the_truths_own_error_and_a_start_are_not_passed_off_as_bias(ax):
    summary = with_truth(invented(h=[1, 2, 3, 4, 5]), truth_error=1e-3)
    with_ess(summary, along("h", [900, 900, 900, 900, 20]))
    summary["step"][...] = along("h", [1, 2, 3, 4, 5])
    size, error = along("h", [0.05, 0.02, 0.2, 0.4, 1]), along("h", [0.03, 0.001, 0.01, 0.01, 0])
    summary["squared_bias"][...] = size**2
    summary["squared_bias_se"][...] = (size + error) ** 2 - size**2
    plots.bias(with_answers(summary), ax)
    np.testing.assert_allclose(line(ax, "a").get_ydata(), [np.nan, np.nan, 0.04, 0.16, np.nan])
    student = 3.182446  # 97.5% with 3 degrees of freedom
    expected = [[1, (0.05 + student * 0.03) ** 2], [2, 1e-3], [5, 1]]
    np.testing.assert_allclose(upper_bounds(ax), expected, rtol=1e-5)


def test_error_needs_a_truth(slow_at_small_h, ax):
    with pytest.raises(InputError, match="exact moments, exact draws or a `reference`"):
        plots.error(slow_at_small_h, ax)
    assert not list(charts.errors(View(slow_at_small_h)))


def test_methods_are_drawn_over_the_baseline_and_a_censored_cost_bounds_the_ratio(ax):
    costs, targets = np.array([10, 100, 1000, 10_000]), ["easy", "hard"]
    summary = with_truth(
        invented({"target": targets}, sampler=["nuts", "mine", "gibbs"], cost=costs)
    )
    with_ess(summary, along("sampler", [1000, 3000, 500]))
    scales = xr.DataArray([[5, 5], [0.5, 500], [5, 5]], dims=["sampler", "target"])
    summary["squared_error"][...] = scales / along("cost", costs)
    put(summary, {"sampler": "gibbs", "target": "hard"}, status="absent", squared_error=np.nan)
    summary = with_answers(summary)
    np.testing.assert_allclose(
        line(plots.comparison(summary, ax, measure="ess"), "mine").get_ydata(), [3, 3]
    )
    assert [round(cross.get_xdata()[0]) for cross in marked(ax, "no result")] == [1]
    ax.clear()
    plots.comparison(summary, ax, measure="error")
    np.testing.assert_allclose(line(ax, "mine").get_ydata(), [1000 / 100, np.nan])
    assert upper_bounds(ax) == [[1, 1000 / 10_000]]


def test_a_label_with_keys_stands_under_its_slot(ax):
    plots.acceptance(
        with_answers(invented({"target": ["a(b_c=1.0)", "d_e"]})), ax, against="target"
    )
    assert [at.get_text() for at in ax.get_xticklabels()] == ["a(b_c=1), d = 10", "d_e, d = 10"]


def test_an_error_above_the_panel_is_marked(ax):
    summary = invented(sampler=["near", "far"], cost=[10, 100, 1000])
    summary["squared_error"][...], summary["truth"][...] = along("sampler", [1, 1e6]), "exact draws"
    plots.error(with_answers(summary), ax)
    assert {mark.get_color() for mark in marked(ax, "above")} == {line(ax, "far").get_color()}


@pytest.mark.parametrize("lowest", [-14, -8, 0, 30])
def test_the_labels_of_searched_step_sizes_stay_apart(lowest):
    summary = with_answers(invented(h=[2 ** (rung / 2) for rung in range(lowest, lowest + 5)]))
    with journal_style():
        figure, (ax, *_) = panels(3)
        plots.efficiency(summary, ax, against="h")
        figure.draw_without_rendering()
        low, high = ax.get_xlim()
        shown = (at for at in ax.get_xticklabels() if low <= at.get_position()[0] <= high)
        boxes = [label.get_window_extent() for label in shown]
    assert len(boxes) > 1 and all(left.x1 < right.x0 for left, right in pairwise(boxes))
