import numpy as np
import pytest
from rich.cells import cell_len
from support import write_experiment

from chainsweep.experiment.load import load_experiment
from chainsweep.report.terminal import plain_answer
from chainsweep.store.results import Results
from chainsweep.summary.aggregate import summarise
from chainsweep.sweep.plan import Plan

LARGEST = {"dimension": 16}


def said(summary):
    return " ".join(plain_answer(summary).split())


def test_the_winner_its_step_and_the_troubles_are_named(summary):
    text, rates = said(summary), summary["best_ess_per_call"].sel(LARGEST).values
    assert text.startswith("At dimension 16, mala is the most efficient")
    assert (
        "at h = 0.6 and" in text
        and f"{rates[1] / rates[0]:.1f} times as many as the next, rwm" in text
    )
    assert "Trusted: 8 of 10 cells. Of 40 runs: 0 failed, 8 stuck." in text
    assert "best h acceptance ESS R-hat ESS/call ESS/s hit time trusted mala 16" in text


def test_a_lead_within_the_noise_is_not_claimed(summary):
    summary["best_ess_per_call_se"][:] = 1
    assert "order is not settled" in said(summary) and "times as many" not in said(summary)


def test_a_rival_known_only_by_a_lower_bound_may_be_better(summary):
    summary["best_is_lower_bound"].loc[{"sampler": "rwm"}] = True
    text = said(summary)
    assert "ESS of rwm, which may be better" in text and "times as many" not in text
    assert "≥ marks a lower bound" in text


def test_a_biased_sampler_never_wins_and_is_always_marked(summary):
    summary["biased"].loc[{"sampler": "mala"}] = 1
    for name in "rank", "rank_by_seconds":
        summary[name][:] = [[1], [np.nan]]
    text = said(summary)
    assert text.startswith("At dimension 16, rwm gives")
    assert "mala" not in text.replace("mala (biased)", "").replace("never ranked by ESS: mala", "")


def test_long_labels_are_wrapped_and_never_cut(summary):
    names = [
        f"a sampler with a very long name and the number {at} in the midst of it" for at in "12"
    ]
    text = plain_answer(summary.assign_coords(sampler=names).assign(method=("sampler", names)))
    assert "…" not in text and all(name in " ".join(text.split()) for name in names)
    assert max(map(cell_len, text.splitlines())) <= 100


def test_a_hit_as_an_unseen_burn_in_ends_is_an_upper_bound(summary):
    summary["sustained_hit"][:] = 1000
    assert "≤" not in said(summary)
    summary["compiled"][:] = 0
    assert "≤ 1,000 yes" in said(summary)


def test_a_sweep_that_has_not_begun_is_pending(tmp_path):
    keys = {"target": "gaussian", "dimension": 3, "samplers": "rwm", "h": [1, 2], "seeds": 2}
    plan = Plan(load_experiment(write_experiment(tmp_path, **keys)), Results(tmp_path))
    plan.describe_setups()
    text = said(summarise(plan.manifest, plan.results))
    assert text.startswith("No run has finished") and "0 stuck, 4 pending" in text


@pytest.mark.slow
def test_the_text_fits_a_terminal(any_report):
    lines = (any_report / "answer.txt").read_text().splitlines()
    assert len(lines) <= 45 and max(map(cell_len, lines)) <= 100


def test_what_no_check_could_see_is_said(summary):
    warnings = "Nothing outside", "shared one start", "one kind of CPU", "only one seed"
    assert not any(warning in said(summary) for warning in warnings)
    summary["judged_by"][:], summary["shared_start"][:] = "", 1
    summary["rank_by_seconds"][:] = np.nan
    assert all(warning in said(summary) for warning in warnings[:3])
    assert warnings[3] in said(summary.isel(seed=[0]))


def test_a_skipped_check_stands_beside_the_count_of_trusted_cells(summary):
    summary["skipped_check"].loc[{"sampler": "rwm"}] = "The invariance of rwm was not checked."
    assert "of 10 cells. The invariance of rwm was not checked. Of 40" in said(summary)
    assert "checked" not in said(summary.drop_vars("skipped_check"))


def test_a_pass_says_how_small_an_error_it_could_have_seen(summary):
    summary["detectable_bias"] = (0.081 * summary["trusted"]).where(summary["trusted"])
    assert "could have seen an error of 0.081 sd" in said(summary)
