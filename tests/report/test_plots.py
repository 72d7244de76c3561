import numpy as np
import pytest
from matplotlib.figure import Figure
from report.drawn import line

import chainsweep
from chainsweep.errors import InputError, StoreError
from chainsweep.report import plots
from chainsweep.report.panels import chains
from chainsweep.report.panels.chains import Chains, correlations
from chainsweep.report.view import View
from chainsweep.store.summaries import read_summary


def test_a_plot_makes_its_own_axis_if_given_none(summary):
    from matplotlib import pyplot

    ax = chainsweep.plots.acceptance(summary)
    pyplot.close(ax.figure)
    assert np.allclose(line(ax, "mala").get_ydata(), summary["best_acceptance"].sel(sampler="mala"))


def test_efficiency_is_the_held_out_one_against_dimension(summary, ax):
    assert plots.efficiency(summary, ax, per="step") is ax
    expected = summary["best_ess_per_step"].sel(sampler="rwm")
    assert line(ax, "rwm").get_xydata().T.tolist() == [[4, 16], expected.values.tolist()]


def test_untrusted_cells_are_hollow_and_censored_times_lie_at_the_end(summary, ax):
    plots.hit_times(summary, ax, against="h", sampler="rwm", dimension=16)
    assert line(ax, "rwm").get_xdata().tolist() == [2, 6, 4000]
    assert list(line(ax, "rwm").get_markevery()) == [True, True, False]
    _, hollow, arrow = ax.lines
    assert hollow.get_markerfacecolor() == "w"
    assert hollow.get_xydata().tolist() == arrow.get_xydata().tolist() == [[4000, 21_000]]


def test_a_fitted_line_is_the_least_squares_one(summary, ax):
    plots.scaling(summary, ax, sampler="mala")
    points, fit = ax.lines
    assert np.allclose(fit.get_xydata(), points.get_xydata())  # two points decide it
    assert (
        fit.get_label() == f"slope −{-summary['scaling_exponent'].sel(sampler='mala').item():.2f}"
    )


def test_a_choice_of_samplers_changes_no_colour(summary, ax):
    alone = plots.acceptance(summary, Figure().add_subplot(), sampler="mala")
    assert (
        line(alone, "mala").get_color() == line(plots.acceptance(summary, ax), "mala").get_color()
    )


def test_a_summary_may_be_cut_down_first(summary, ax):
    plots.efficiency(summary.sel(sampler="mala", dimension=4), ax, against="h")
    expected = summary["mean_ess_per_call"].sel(sampler="mala", dimension=4, h=[0.2, 0.6])
    assert np.array_equal(line(ax, "mala").get_ydata(), expected)


def test_odd_labels_reach_the_legend(summary, ax):
    plots.acceptance(summary.assign_coords(sampler=["_low", "$x^$"]), ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["_low", r"\$x^\$"]
    ax.figure.draw_without_rendering()


def test_a_trace_shows_the_stored_draws_of_the_slowest_coordinate(summary, swept, ax):
    cell, folder = {"sampler": "mala", "dimension": 4, "h": 0.2}, swept("usual")
    plots.trace(summary.sel(seed=[2]), ax, results=folder.parent, **cell)
    slowest = int(summary["ess_bulk"].sel(**cell, seed=2).argmin("coordinate"))
    draws = chainsweep.open_trace(folder, **cell, seed=2)["posterior/x"].values[0, :, slowest]
    steps, shown = ax.lines[0].get_data()
    assert np.array_equal(shown, draws[steps - 1])


def test_correlations_agree_with_the_diagnostics():
    draws = (
        np.random.default_rng(0).normal(size=(3, 500)).cumsum(axis=1) * [[1], [1e200], [0]] + 0.1
    )
    expected = [chainsweep.diagnostics.autocorrelation(chain, 50) for chain in draws]
    assert np.allclose([correlations(row, np.arange(51)) for row in draws], expected)


def test_a_median_time_keeps_censored_seeds_and_skips_failed_ones(summary):
    cell = {"sampler": "mala", "dimension": 4, "h": 0.2}
    summary["sustained_hit"].loc[cell] = [[7], [np.inf], [np.nan], [np.inf]]
    [row] = View(summary).where(**cell).cells.to_dict("records")
    assert (row["hit low"], row["sustained_hit"], row["censored share"]) == (7, np.inf, 2 / 3)


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        (plots.efficiency, {"per": "hour"}, "per: expected one of step, call, second"),
        (plots.efficiency, {"against": "seed"}, "against: expected one of h"),
        (plots.acceptance, {"dimensoin": 4}, "dimension"),
        (plots.acceptance, {"dimension": 5}, "choose among 4 and 16"),
        (plots.acceptance, {"sampler": "mala", "h": 6}, "no cell"),
        (plots.convergence, {}, "needs an experiment with `coupling`"),
    ],
)
def test_a_wrong_choice_is_named(summary, ax, plot, options, message):
    with pytest.raises(InputError, match=message):
        plot(summary, ax, **options)


def test_missing_runs_are_named(summary, ax, tmp_path):
    with pytest.raises(StoreError, match="is not stored"):
        plots.ranks(summary, ax, results=tmp_path)


@pytest.mark.slow
def test_a_swept_key_can_be_an_axis_or_a_choice(swept, ax):
    summary = read_summary(swept("table"))
    expected = summary["best_ess_per_second"].sel(sampler="gibbs", dimension=3)
    plots.efficiency(summary, ax, against="penalty")
    assert np.array_equal(line(ax, "gibbs").get_ydata(), expected)
    assert line(ax, "myula (biased)").get_linestyle() == "--"
    ax.clear()
    assert line(plots.efficiency(summary, ax, penalty=4), "gibbs").get_ydata() == [expected[1]]


@pytest.mark.slow
def test_coupled_curves_are_the_summarys(swept, ax):
    summary = read_summary(swept("meeting"))
    cell = summary.sel(dimension=6).squeeze(["sampler", "h"])
    assert np.array_equal(
        line(plots.convergence(summary, ax), "mala").get_ydata(), cell["tv_bound"]
    )
    ax.clear()
    time, apart = line(plots.meeting_times(summary, ax), "mala").get_xydata()[-1]
    assert (time, apart) == ((cell["meeting_time"] - cell["lag"]).max(), 0)


def test_runs_of_different_lengths_are_each_drawn_whole(ax):
    rng = np.random.default_rng(0)
    runs = Chains("x", [rng.normal(size=300), rng.normal(size=100)], 1, 1, np.empty(0), "black")
    chains.trace(runs, ax)
    assert [each.get_xdata()[-1] for each in ax.lines] == [100, 300]
    ax.clear()
    chains.ranks(runs._replace(draws=[np.arange(300.0), 300 + np.arange(100.0)]), ax)
    assert ax.lines[0].get_ydata()[:10].tolist() == pytest.approx([0] * 7 + [2, 4, 4])
    ax.clear()
    chains.autocorrelation(runs, ax)
    assert ax.get_xlim() == (0, 10)


def test_an_ensembles_autocorrelation_spans_the_memory_of_one_walker(summary, swept):
    """Its ESS is that of all its walkers, so each of 8 needs 8 times the steps for one draw."""

    def last_lag():
        ax = plots.autocorrelation(summary, Figure().add_subplot(), results=swept("usual").parent)
        return ax.get_xlim()[1]

    alone = last_lag()
    summary["walkers"][...] = 8
    assert last_lag() == pytest.approx(8 * alone, abs=5)
