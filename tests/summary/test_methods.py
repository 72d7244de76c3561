import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from summary.invented import along, answered, flawless, on_targets

from chainsweep.diagnostics.error import COSTS
from chainsweep.summary.best import places
from chainsweep.summary.methods import overall

NAN, INF = np.nan, np.inf
COST = along("cost", COSTS[:61])  # up to 10,000


def with_knobs(settings=2, **axes):
    """`malt` at several settings, and then `nuts`."""
    labels = [f"malt(steps={steps})" for steps in range(settings)]
    summary = flawless(sampler=[*labels, "nuts"], **axes)
    summary["method"][:-1] = "malt"
    summary["knobs"][:-1] = [json.dumps({"steps": steps}) for steps in range(settings)]
    return summary


def low_after(calls):
    """Errors that fall as 1/cost, and are low from just before so many calls."""
    return {"squared_error": 0.00999 * calls / COST, "truth": "exact moments"}


def grid(rows):
    return xr.DataArray(np.array(rows), dims=["sampler", "target"])


def test_methods_are_ranked_each_at_its_best_knobs_and_h():
    ess = xr.DataArray([[500, 600], [900, 700], [800, 400]], dims=["sampler", "h"])
    result = answered(with_knobs(h=[1.0, 2.0]), ess_bulk=ess).squeeze()
    assert result["method_name"].values.tolist() == ["malt", "nuts"]
    assert result["method_sampler"].values.tolist() == ["malt(steps=1)", "nuts"]
    assert result["is_best_setting"].values.tolist() == [False, True, True]
    assert result["method_h"].values.tolist() == [1, 1]
    assert result["method_rank"].values.tolist() == result["overall_rank"].values.tolist() == [1, 2]
    np.testing.assert_allclose(result["method_ratio"], [9 / 8, 1])


@pytest.mark.slow
def test_many_knobs_bring_no_luck_and_the_errors_are_honest():
    """All settings are equally good. Each mean of 400 is 4 standard errors out once in 15,000.

    Student's 95% interval must hold the truth in 91% of 400 trials, as it fails to once in 2,000.
    """
    summary = with_knobs(6, dimension=range(1, 401), h=[1.0, 2], seed=range(8), coordinate=[0])
    ess = np.random.default_rng(0).normal(1000, 100, summary["ess_bulk"].shape)
    result = answered(summary, ess_bulk=ess)
    malt = result.sel(method_name="malt")
    lucky = result["best_ess_per_call"][:-1].max("sampler")
    error = malt["method_ess_per_call"].std() / 20
    assert abs(malt["method_ess_per_call"].mean() - 0.1) < 4 * error < lucky.mean() - 0.1
    for name, truth in ("method_ess_per_call", 0.1), ("method_ratio", 1):
        assert (abs(malt[name] - truth) < 2.365 * malt[f"{name}_se"]).mean() > 0.91


@pytest.mark.slow
def test_many_knobs_bring_no_luck_by_error_either():
    """The median of 9 seeds is 1,000 calls, so half of 200 fall each side, give or take 4 × 7."""
    axes = {"dimension": range(1, 201), "seed": range(9), "cost": COST.values}
    summary = with_knobs(8, coordinate=[0], **axes)
    luck = np.random.default_rng(0).lognormal(0, 0.5, summary["status"].shape)
    result = answered(summary, **low_after(summary["step"].copy(data=1000 * luck)))
    malt = result.sel(method_name="malt")
    assert abs((malt["method_calls_to_low_error"] <= 1000).sum() - 100) < 28
    assert (result["best_calls_to_low_error"][:-1].min("sampler") <= 1000).sum() > 180
    low, high = (malt[f"method_calls_to_low_error_{end}"] for end in ("low", "high"))
    assert ((low <= 1000) & (high >= 1000)).mean() > 0.9


@pytest.mark.parametrize(
    ("samplers", "named", "expected"),
    [(["a", "nuts", "b"], "b", "b"), (["a", "nuts"], "", "nuts"), (["b", "a"], "", "b")],
)
def test_the_baseline(samplers, named, expected):
    result = answered(flawless(sampler=samplers).assign_attrs(baseline=named))
    assert result["method_name"][result["is_baseline"]].values.tolist() == [expected]


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        ({"mine": "mine.py", "NUTS": "nuts"}, "NUTS"),
        ({"nuts": "hmc", "Stan's": "nuts"}, "Stan's"),
        ({"shallow": "nuts", "nuts": "nuts"}, "nuts"),
    ],
)
def test_the_default_baseline_follows_the_sampler_and_not_its_label(titles, expected):
    summary = flawless(sampler=list(titles))
    result = answered(summary, sampler_title=along("sampler", list(titles.values())))
    assert result["method_name"][result["is_baseline"]].values.tolist() == [expected]


def test_each_kind_of_missing_result_is_told_apart():
    names = ["nuts", "sound", "failed", "pending", "absent", "biased", "gibbs"]
    summary = flawless(sampler=names)
    summary["rhat"][0], summary["biased"][5], summary["density_calls"][6] = 2, 1, 0
    summary["status"][2:5] = along("sampler", names[2:5])
    summary["absent_reason"][4] = "it needs a gradient"
    result = answered(summary).squeeze()
    assert result["method_outcome"].values.tolist() == ["untrusted", "ok", *names[2:6], "no calls"]
    assert result["method_reason"][4] == "absent: it needs a gradient"
    assert result["failed_seeds"][4] == 0 and result["method_ratio"].isnull().all()
    np.testing.assert_equal(result["overall_rank"].values, [2, 1, 2, 2, 2, NAN, NAN])


def test_a_biased_sampler_competes_by_error_and_censoring_is_last():
    summary = on_targets(flawless(sampler=["nuts", "ula", "rwm"], cost=COST.values), ["a", "b"])
    summary["biased"][1] = 1
    calls = grid([[1000, 2000], [100, 500], [400, 1e6]])
    result = answered(summary, budget=10_000, **low_after(calls)).squeeze()
    np.testing.assert_equal(
        result["method_calls_to_low_error"].values, calls.where(calls < 1e6, INF)
    )
    np.testing.assert_equal(result["method_error_ratio"].values, [[1, 1], [10, 4], [2.5, NAN]])
    np.testing.assert_equal(result["overall_error_mean_place"].values, [2.5, 1, 2.5])
    assert result["overall_error_rank"].values.tolist() == [2, 1, 3]
    assert result["ranked_by_error"].all() and result["overall_rank"][1].isnull()


def test_a_rough_reference_ranks_nobody():
    summary = on_targets(flawless(sampler=["a", "b"], cost=COST.values), ["fine", "rough"])
    changes = low_after(grid([[100, 900], [200, 100]])) | {"truth": "reference"}
    result = answered(summary, truth_error=along("target", [1e-4, 0.1]), **changes).squeeze()
    np.testing.assert_equal(result["method_error_rank"].values, [[1, NAN], [2, NAN]])
    assert result["overall_error_mean_place"].values.tolist() == [1, 2]


def test_the_censored_are_placed_by_their_last_errors_if_all_had_one_budget():
    summary = flawless(sampler=["far", "near", "low", "failed"], cost=COST.values)
    summary["squared_error"][...] = along("sampler", [5, 0.02, 0.001, NAN])
    summary["status"][3] = "failed"
    for budget, wanted in [
        (10_000, [3, 2, 1, 4]),
        (NAN, [4, 4, 1, 4]),
        (along("sampler", [5000, 10_000, 10_000, 10_000]), [4, 4, 1, 4]),
    ]:
        result = answered(summary, budget=budget, truth="exact draws")
        assert result["overall_error_mean_place"].values.tolist() == wanted


def test_among_censored_settings_the_least_error_is_best_and_a_lost_seed_disqualifies():
    summary = flawless(h=[1.0, 2, 3], cost=COST.values)
    summary["squared_error"][...] = low_after(along("h", [9e5, 1e5, 100]))["squared_error"]
    summary["status"][0, 0, 2, 0], summary["squared_error"][0, 0, 2, 0] = "failed", NAN
    result = answered(summary, truth="exact draws").squeeze()
    assert (result["best_error_h"], result["best_calls_to_low_error"]) == (2, INF)
    assert (result["method_error_outcome"], result["method_run_calls"]) == ("censored", 10_000)


def test_a_target_weighs_the_same_however_many_dimensions_it_has():
    summary = on_targets(flawless(sampler=["a", "b"], dimension=[2, 4, 8]), ["many", "one"])
    summary["status"].loc[{"target": "one", "dimension": [2, 4]}] = "absent"
    result = answered(summary, ess_bulk=grid([[900, 500], [500, 900]]))
    assert result["overall_mean_place"].values.tolist() == [1.5, 1.5]
    assert result["overall_failures"].values.tolist() == [0, 0]
    assert "dimension 2" not in result["scaling_reason"].sel(sampler="a", target="one").item()


def overall_rank(values, counts):
    values = xr.Variable(["method_name", "dimension", "target"], values)
    outcomes = xr.full_like(values, "failed", object)
    counts = xr.Variable(values.dims[1:], counts)
    return overall(places(values, "method_name"), outcomes, counts)["rank"].fillna(INF).values


def mean_where_it_worked(values, counts):
    values = xr.Variable(["method", "dimension", "target"], np.where(counts, values, NAN))
    return places(-places(values, "method").mean(["dimension", "target"]), "method").values


def a_failure_helps(rank, seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([NAN, 1, 2, 3, 4], rng.integers([2, 1, 1], [6, 3, 5]))
    counts, at = rng.random(values.shape[1:]) < 0.8, tuple(rng.integers(values.shape))
    before = rank(values, counts)[at[0]]
    values[at] = NAN
    return rank(values, counts)[at[0]] < before


@settings(max_examples=60, deadline=None)
@given(st.integers(0, 2**32))
def test_no_failure_improves_a_rank(seed):
    assert not a_failure_helps(overall_rank, seed)


def test_a_rank_that_skipped_failures_would_be_caught():
    assert any(a_failure_helps(mean_where_it_worked, seed) for seed in range(60))


@pytest.mark.slow
@pytest.mark.parametrize("failure", ["untrusted", "failed", "absent", "censored"])
def test_no_kind_of_failure_improves_either_overall_rank(failure):
    """From the runs up: `malt` loses its result on every third of many random targets."""
    rng, targets = np.random.default_rng(0), list(range(300))
    summary = on_targets(with_knobs(cost=COST.values, seed=range(2), coordinate=[0]), targets)
    summary = summary.isel(sampler=[0, 1, 2, 2]).assign_coords(sampler=list("abcd")).copy(deep=True)
    summary["method"][3] = "other"
    summary["ess_bulk"][...] = grid(rng.choice([100, 500, 700, 900], (4, 300)))
    summary["squared_error"][...] = low_after(grid(rng.choice([100, 900, 1e6], (4, 300))))[
        "squared_error"
    ]
    summary["truth"][...], summary["budget"][...] = "exact draws", 10_000
    before, at = answered(summary), {"sampler": ["a", "b"], "target": targets[::3]}
    if failure == "untrusted":
        summary["rhat"].loc[at] = 2
    elif failure == "censored":
        summary["squared_error"].loc[at] = 1e9
    else:
        summary["status"].loc[at], summary["squared_error"].loc[at] = failure, NAN
    after = answered(summary)
    infix = {"untrusted": [""], "censored": ["error_"]}.get(failure, ["", "error_"])
    for by in infix:
        assert (after[f"method_{by}outcome"][0, 0, ::3] == failure).all()
        assert after[f"overall_{by}mean_place"][0] > before[f"overall_{by}mean_place"][0]
        assert (after[f"overall_{by}mean_place"][1:] <= before[f"overall_{by}mean_place"][1:]).all()
        assert after[f"overall_{by}rank"][0] >= before[f"overall_{by}rank"][0]


def test_a_curve_that_begins_late_is_placed_by_its_true_end():
    summary = flawless(sampler=["late", "early"], cost=[10, 100, 1000, 10_000])
    curves = xr.DataArray(
        [[np.nan, 0.5, 0.02, np.nan], [1, 0.5, 0.03, np.nan]], dims=["sampler", "cost"]
    )
    keys = {"budget": 1000, "truth": "exact moments", "truth_error": 0}
    found = answered(summary, squared_error=curves, **keys).squeeze()
    assert found["method_last_error"].values.tolist() == [0.02, 0.03]
    assert answered(summary)["method_last_error"].isnull().all()
    assert found["method_error_rank"].values.tolist() == [1, 2]
