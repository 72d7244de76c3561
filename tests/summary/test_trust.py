import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from summary.invented import along, answered, flawless

from chainsweep.diagnostics.moments import Measurement, Moments
from chainsweep.summary.aggregate import with_answers

INF, NAN = np.inf, np.nan


def seeds(*values):
    return along("seed", values)


def verdict(summary=None, **changes):
    cell = answered(summary or flawless(), **changes).squeeze(["sampler", "dimension", "h"])
    return cell["trusted"].item(), cell["trust_reason"].item(), cell["trust_remedy"].item()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"ess_bulk": 100, "rhat": 1.049, "rhat_all": 1.099, "sustained_hit": 100},
        {"ess_bulk": [[50, 150], [150, 50]] * 2},
        {"mean_lp": -5 + 3.9 * 0.05, "radial_mean": 0.5 + 3.9 / 48_000**0.5},
        {"mean_lp": -4.7, "exact_lp_se": 0.1},
        dict.fromkeys(
            ["radial_mean", "radial_ess", "sustained_hit", "exact_lp", "exact_mean"], NAN
        ),
    ],
)
def test_a_cell_within_every_limit_that_applies_is_trusted(changes):
    assert verdict(**changes) == (True, "", "")


@pytest.mark.parametrize(
    ("changes", "reason", "remedy"),
    [
        ({"status": "absent"}, "not in the sampler's grid", "add it"),
        ({"status": ["ok", "ok", "ok", "failed"]}, "1 of 4 seeds failed", "`error`"),
        ({"status": ["ok", "ok", "pending", "pending"]}, "2 of 4 seeds pending", "run"),
        ({"status": ["stuck", "ok", "ok", "ok"]}, "1 of 4 seeds stuck", "lower h"),
        ({"sustained_hit": seeds(1, 1, 1, 101)}, "criterion radial", "burn-in to about 200"),
        ({"sustained_hit": INF}, "4 of 4 seeds had not settled", "beyond 10,100"),
        ({"ess_bulk": [1000, 25]}, "ESS over all seeds is 100,", "(80,000), or 32 seeds"),
        ({"ess_lp": 99.9}, "ESS over all seeds is 399,", "2 times"),
        ({"ess_lp": 0}, "ESS over all seeds is 0,", "too slowly for more draws"),
        ({"rhat": 1.05}, "R-hat is 1.050", "more burn-in"),
        ({"rhat": INF}, "R-hat is inf", "too slowly for more draws"),
        ({"rhat": NAN, "rhat_all": NAN}, "not been computed", "run"),
        ({"rhat_all": 1.1, "rhat_all_index": 7}, "at coordinate 7", "draws"),
        ({"rhat_all": NAN}, "split R-hat is nan", "draws"),
        ({"radial_ess": 24}, "undetermined", "draws"),
        ({"radial_ess": seeds(0, 1e6, 1e6, 1e6)}, "undetermined", "draws"),
        ({"radial_mean": 0.5 - 4.1 / 48_000**0.5}, "z = -4.1", "check the kernel"),
        ({"mean_lp": -5 + 4.1 * 0.05}, "lp is 4.1 standard errors", "check the kernel"),
        ({"mean_lp": -4, "mcse_lp": [0.1, 0.1, 0.1, 2]}, "in 3 of the seeds", "check the kernel"),
        ({"mean_lp": 0, "biased": 1}, "standard errors from exact", "biased"),
        ({"posterior_mean": [0, 0.25]}, "mean of x[1] is 5.0", "check the kernel"),
        ({"mean_lp": seeds(-5, -5, -5, 95)}, "seeds differ in mean lp", "check the kernel"),
        ({"radial_mean": seeds(0.1, 0.9, 0.1, 0.9)}, "seeds differ in the radial", "kernel"),
    ],
)
def test_each_fault_is_named_with_its_remedy(changes, reason, remedy):
    trusted, said, advised = verdict(**changes)
    assert not trusted
    assert reason in said
    assert remedy in advised


def test_nine_seeds_in_ten_must_settle_by_each_criterion():
    summary = flawless(seed=range(10), criterion=["first", "{second}"])
    summary["sustained_hit"][..., 0, 0] = summary["sustained_hit"][..., 1, 1] = INF
    assert verdict(summary)[0]
    summary["sustained_hit"][..., 2, 1] = INF
    assert "2 of 10 seeds had not settled within criterion {second}" in verdict(summary)[1]


def test_errors_are_standardised_by_the_scatter_of_seeds_where_that_is_larger():
    means = [0.4, 0.8, 1.2, 1.6]
    cell = answered(flawless(), posterior_mean=seeds(*means), exact_sd=[4, NAN]).squeeze()
    np.testing.assert_allclose(cell["mean_z"], 1 / (np.std(means, ddof=1) / 2))
    np.testing.assert_allclose(cell["standardised_error"], [1 / 4, 1 / 2])


def unreferenced(**axes):
    summary = flawless(sampler=["a", "b", "c"], **axes)
    summary["exact_lp"][...] = summary["exact_mean"][...] = NAN
    return summary


@pytest.mark.parametrize(("name", "said"), [("mean_lp", "of lp,"), ("posterior_mean", "of x[")])
def test_without_exact_draws_both_sides_of_a_disagreement_lose(name, said):
    summary = unreferenced(dimension=[2, 3])
    summary[name][2, 1] += 1
    result = answered(summary).squeeze("h")
    assert result["trusted"].values.tolist() == [[True, False]] * 3
    assert "disagrees with c at h = 1" in result["trust_reason"][0, 1].item()
    assert said in result["trust_reason"][2, 1].item()


@pytest.mark.parametrize("flaw", [{"biased": [[0], [0], [1]]}, {"rhat": [[[1]], [[1]], [[2]]]}])
def test_a_biased_or_untrusted_cell_discredits_no_other(flaw):
    result = answered(unreferenced(), mean_lp=along("sampler", [-5, -5, 0]), **flaw)
    assert result["trusted"][:2].all()
    assert not result["trusted"][2].any()


def test_only_the_same_coordinates_are_compared():
    summary = unreferenced()
    summary["posterior_mean"][...] = [1, 2]
    summary["posterior_mean"][2], summary["coordinate_name"][2] = [2, 9], ["x[1]", "lp"]
    assert answered(summary)["trusted"].all()
    summary["posterior_mean"][2] = [1, 9]
    assert not answered(summary)["trusted"].any()


def test_many_honest_cells_raise_no_dispute():
    """The limit grows with the comparisons, so that this fails by chance once in 10,000."""
    summary, rng = (
        unreferenced(h=np.arange(1.0, 301), coordinate=range(50)),
        np.random.default_rng(0),
    )
    summary["posterior_mean"] += rng.normal(0, 0.1, summary["posterior_mean"].shape)
    assert answered(summary)["trusted"].all()


@settings(max_examples=10)
@given(st.lists(st.sampled_from(["ok", "ok", "stuck", "failed"]), min_size=6, max_size=6))
def test_a_bad_cell_never_wins_however_good_it_looks(statuses):
    status = np.reshape(statuses, (3, 2))
    good = (status == "ok").all(1)
    ess = along("h", np.where(good, [300, 400, 500], 1e6))
    result = answered(flawless(h=[1.0, 2.0, 3.0], seed=[0, 1]), status=status, ess_bulk=ess)
    np.testing.assert_equal(result["best_h"].item(), max(np.flatnonzero(good) + 1, default=NAN))
    assert not result["best_ess_per_step"] > 0.05


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"failed_check": "it is not invariant"}, "it is not invariant"),
        ({"divergences": [0, 0, 0, 401]}, "1.0% of the steps diverged"),
        ({"divergences": [0, 0, 0, 1], "ess_lp": 1600}, "E-BFMI is 0.48"),
        ({"nan_lost_moves": 11, "nan_count": 50, "nan_place": "here"}, "200 proposals were NaN"),
        ({"reference_spread_z": 4.7, "reference_spread_index": 1}, "spread of x[1] is 4.7"),
        ({"reference_mean_z": 4.7, "reference_mean_index": 7}, "mean of coordinate 7 is 4.7"),
        ({"score_z": 4.7, "score_index": 0}, "x[0] do not fit the density's gradient"),
        ({"total_ess_unrecorded": 399, "total_ess_unrecorded_index": 5}, "for coordinate 5"),
        ({"nonfinite_draws": [0, 2]}, "`x[1]` is NaN or infinite in 8 draws"),
    ],
)
def test_what_the_recorded_draws_cannot_show_is_named(changes, reason):
    trusted, said, _ = verdict(**changes)
    assert not trusted
    assert reason in said


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"step": 1e100}, "may be improper"),
        ({"widest_over_narrowest": 1e3, "widest_index": 1, "narrowest_index": 0}, "x[1] being"),
        ({"rhat_all": 1e13, "ess": 3}, "hardly moves"),
        ({"posterior_sd": 1e-15, "posterior_mean": 1}, "hardly moves"),
        ({"rhat_all": 3}, "several modes"),
        ({"acceptance": 0.99, "ess": 5}, "raise h"),
        ({"acceptance": 0.01, "ess": 5}, "lower h"),
        ({}, "too slowly"),
    ],
)
def test_a_remedy_names_the_cause_and_no_absurd_length(changes, cause):
    _, _, remedy = verdict(ess_bulk=1, **changes)
    assert cause in remedy
    assert "times the draws" not in remedy


def test_exact_answers_too_rough_to_judge_do_not_excuse_a_disagreement():
    summary = flawless(sampler=["a", "b"])
    result = answered(summary, mean_lp=along("sampler", [-5.3, -4.7]), exact_lp_se=1)
    assert not result["trusted"].any()


def test_unrecorded_spreads_are_compared_between_samplers():
    def read_moments(run_ids):
        variances = np.ones(10)
        variances[7] = 1.5 if run_ids[0] == "c" else 1
        errors = np.full(10, 0.01)
        return Moments(Measurement(np.zeros(10), errors), Measurement(variances, errors))

    summary = unreferenced()
    summary["run_id"][...] = summary["sampler"]
    reasons = with_answers(summary, read_moments)["trust_reason"].values.ravel()
    assert "disagrees with c at h = 1 on the spread of coordinate 7" in reasons[0]
    assert all(reasons)


@pytest.mark.parametrize("unit", [1e-250, 1e200])
def test_a_monitor_of_any_size_is_compared_fairly(unit):
    means, errors = along("sampler", [0, 0.1, 0.2]) * unit, 0.1 * unit
    assert answered(unreferenced(), posterior_mean=means, mcse=errors)["trusted"].all()
    assert not answered(unreferenced(), posterior_mean=9 * means, mcse=errors)["trusted"].any()


def test_only_another_samplers_code_is_an_outside_judge():
    def judges(**changes):
        result = answered(unreferenced(), radial_mean=NAN, radial_ess=NAN, **changes)
        return set(result["judged_by"].values.flat)

    assert judges() == {"other samplers"}
    assert judges(sampler_title="same.py") == {""}
    assert judges(sampler_title="same.py", score_z=1) == {"the gradient"}


def test_under_a_budget_the_remedy_is_a_larger_budget():
    remedy = answered(flawless(), ess_bulk=50, budget=20_000)["trust_remedy"].item()
    assert "4 times the `budget`," in remedy and "draws" not in remedy


NUTS = {"runs_once": 1, "sampler_options": '{"preconditioned": "auto", "target_acceptance": 0.8}'}
NO_H = {"runs_once": 1, "step": NAN, "sampler_options": "{}"}
UNEVEN = {"ess_bulk": 1, "widest_over_narrowest": 1e3, "widest_index": 1, "narrowest_index": 0}


@pytest.mark.parametrize("sampler", [NUTS, NO_H])
@pytest.mark.parametrize(
    "fault",
    [
        UNEVEN,
        {"status": "stuck"},
        {"divergences": 500},
        {"divergences": 5000, "edge_share": 0.1},
        {"mean_lp": 0, "biased": 1},
        {"ess_bulk": 1},
        {"ess_bulk": 1, "ess": 5, "acceptance": 0.01},
        {"ess_bulk": 1, "ess": 5, "acceptance": 0.99},
        {"ess": 3, "rhat_all": 1e13},
    ],
)
def test_a_remedy_advises_nothing_that_is_set_or_that_the_sampler_lacks(fault, sampler):
    trusted, _, remedy = verdict(**fault, **sampler)
    assert remedy
    assert not trusted
    assert not re.search(r"\bh\b|step size|preconditioned", remedy)
    assert sampler is NUTS or "target_acceptance" not in remedy


def diverging(count, **changes):
    """With the spread in lp of a normal law, so that E-BFMI is 1."""
    return verdict(divergences=count, ess_lp=500, **changes)


def test_a_remedy_advises_what_can_be_changed():
    assert "use `preconditioned: auto`" in verdict(**UNEVEN)[2]
    assert "lower h" in diverging(500)[2]
    assert "`target_acceptance: 0.9`" in diverging(500, **NUTS)[2]
    assert "`target_acceptance: 0.99`" in diverging(500, acceptance=0.95, **NUTS)[2]
    assert "target_acceptance" not in diverging(500, acceptance=0.99, **NUTS)[2]
    assert "logarithm" in verdict(wall_place="p is so near 0 that it rounds to it")[2]


@pytest.mark.parametrize("symptom", [{"divergences": 500}, {"rhat": 1.5}])
@pytest.mark.parametrize(
    ("means", "said"),
    [
        ((0, 0.1, 40, 0), "seed 2 sits apart, at x[0] = 40 against 0"),
        ((1e167, 1, 1e20, 1), "x[0] runs away to 1e+167"),
        ((1e14, 1, 1, 1), "x[0] runs away to 1e+14"),
    ],
)
def test_a_seed_apart_or_a_runaway_scale_is_named_and_not_called_a_funnel(symptom, means, said):
    remedy = verdict(posterior_mean=seeds(*means), **symptom)[2]
    assert said in remedy
    assert "funnel" not in remedy


def test_no_funnel_is_claimed_of_seeds_that_have_not_met_or_of_one_coordinate():
    remedy = verdict(funnel_slope=5, funnel_index=1, ess=5, ess_bulk=1, rhat_all=1.9)[2]
    assert "start nearer" in remedy and "has a funnel" not in remedy
    assert "funnel" not in verdict(flawless(dimension=[1]), divergences=500, **NUTS)[2]


def test_a_miss_of_a_reference_also_casts_doubt_on_the_reference():
    _, reason, remedy = verdict(truth="reference", reference_mean_z=9, reference_mean_index=0)
    assert "from the reference's" in reason and "the `reference` is" in remedy


def test_divergences_count_against_a_funnel_but_hardly_against_an_edge():
    funnel = {"funnel_slope": 5, "funnel_index": 1}
    assert diverging(1)[0] and verdict(**funnel)[0]
    assert "funnel in x[1]" in diverging(1, **funnel)[2]
    assert diverging(300, edge_share=0.05)[0]
    assert not diverging(300, edge_share=0.05, **funnel)[0]
    assert not diverging(2000, edge_share=0.5)[0]


def test_a_plateau_is_named_before_what_it_causes_and_a_wall_is_not_cured_by_a_guard():
    _, reason, _ = verdict(plateau_seeds=3, plateau_lp=-1e10, status="stuck", divergences=500)
    assert reason.startswith("3 of 4 seeds sit on a plateau, where the log density is -1e+10, far")
    _, reason, _ = verdict(plateau_seeds=3, plateau_lp=-1e10, plateau_place=" (a.py, line 2)")
    assert reason.endswith("plateau of penalty, where the log density is -1e+10 (a.py, line 2)")
    for fault in {"wall_place": "here"}, {"nan_lost_moves": 99, "nan_place": "here"}:
        _, reason, remedy = verdict(**fault)
        assert reason.endswith("cutting off mass: here")
        assert "inf" not in remedy


def test_a_run_too_short_for_a_window_has_settled_if_no_draw_fails():
    assert verdict(sustained_hit=INF, last_exit=100)[0]
    assert not verdict(sustained_hit=INF, last_exit=101)[0]


def test_many_short_seeds_are_judged_by_their_pooled_ess():
    many = flawless(seed=range(100))
    many["status"][..., 0], many["radial_ess"][..., 0] = "stuck", 0
    many["radial_mean"][...] = np.linspace(0.4, 0.6, 100)
    short = {"draws": 20, "ess": 5, "ess_bulk": 5}
    assert verdict(many, rhat=1.3, **short)[0]
    assert not verdict(many, rhat=1.4, **short)[0]
    assert "seed 9 sits" in verdict(many, posterior_mean=seeds(*30 * np.eye(100)[9]), **short)[2]
    assert "forget their starts" in verdict(many, draws=20, rhat=1.3, ess_bulk=0.1)[2]
    assert "stuck" in verdict(many, draws=500)[1]


def test_the_detectable_bias_is_that_of_the_sharpest_judge():
    def bias(summary, **changes):
        return answered(summary, **changes)["detectable_bias"].values.ravel()

    own = {"moment_resolution": along("sampler", [0.03, 0.04, 0.4])}
    assert bias(flawless(), moment_resolution=0.03) == pytest.approx([0.03])
    assert bias(flawless(), moment_resolution=0.03, truth_error=0.01) > 0.4
    assert np.isnan(bias(flawless(), moment_resolution=0.03, rhat=2))
    assert bias(unreferenced(), **own) == pytest.approx([0.05, 0.05, np.hypot(0.4, 0.03)])
    assert bias(unreferenced(), score_z=1, score_resolution=0.1, **own)[0] == pytest.approx(0.05)
    assert np.isnan(bias(unreferenced(), sampler_title="same", **own)).all()


def test_undeclared_discrete_states_are_named_and_the_sampler_is_not_blamed():
    for fault in (
        {"failed_check": "nothing can be checked; write `discrete = True`"},
        {"score_z": 50, "score_index": 0, "pooled_q05": -1},
    ):
        remedy = verdict(**fault)[2]
        assert "`discrete = True`" in remedy
        assert "mend" not in remedy
