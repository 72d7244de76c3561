import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.papers.claims import (
    AGREES,
    CONTRADICTED,
    NOT_REPRODUCED,
    Claim,
    at_least,
    at_most,
    claims_table,
    estimate,
    exact,
    mean_of,
    one_more_of,
    printed,
    span,
)


def verdict(paper, ours, derived=False):
    return Claim("name", "statement", paper, ours, derived).verdict


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("0.6200", 0.62004, 0.62006),
        ("0.62", 0.624, 0.626),
        ("8e5", 8.4e5, 8.6e5),
        ("-3", -3.4, -3.6),
    ],
)
def test_a_printed_number_stands_for_all_that_round_to_it(text, inside, outside):
    assert verdict(printed(text), exact(inside)) == AGREES
    assert verdict(printed(text), exact(outside)) == NOT_REPRODUCED


def test_only_a_derivation_contradicts():
    assert verdict(printed("2.2"), at_least(6.3), derived=True) == CONTRADICTED
    assert verdict(printed("2.2"), span([10, 17])) == NOT_REPRODUCED


def test_an_inequality_needs_the_whole_interval():
    assert verdict(at_most(0), estimate(-1, 0.1)) == AGREES
    assert verdict(at_most(0), estimate(-1, 1), derived=True) == NOT_REPRODUCED
    assert verdict(at_most(0), estimate(1, 0.1), derived=True) == CONTRADICTED


@pytest.mark.parametrize("paper", [printed("1"), at_most(2), at_least(0)])
@pytest.mark.parametrize(
    "ours", [exact(math.nan), span([1, math.nan]), estimate(1, math.inf), estimate(1, math.nan)]
)
def test_missing_evidence_neither_confirms_nor_contradicts(paper, ours):
    assert verdict(paper, ours, derived=True) == NOT_REPRODUCED


def test_a_censored_time_does_not_confirm_a_limit():
    assert verdict(at_most(10_000), estimate(math.inf, math.inf)) == NOT_REPRODUCED


@given(st.lists(st.floats(-1e6, 1e6), min_size=1), st.floats(-1e6, 1e6))
def test_a_range_confirms_a_limit_exactly_when_every_value_obeys_it(values, limit):
    assert (verdict(at_most(limit), span(values)) == AGREES) == (max(values) <= limit)


def test_the_confidence_interval_is_students():
    """Tables give t = 8.610 for 4 degrees of freedom at 99.9%."""
    found = mean_of([1, 2, 3, 4, 5])
    assert found.high == pytest.approx(3 + 8.610 * math.sqrt(0.5), abs=1e-3)
    assert found.text == "3.0 ± 6.1"


def test_one_more_run_falls_in_the_prediction_interval():
    """False alarms 1e-4. Normal quantiles in place of Student's would cover 0.88."""
    runs = np.random.default_rng(0).lognormal(size=(1000, 6))
    intervals = [one_more_of(row[1:]) for row in runs]
    covered = [
        low <= new <= high for new, (_, low, high) in zip(runs[:, 0], intervals, strict=True)
    ]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.027)


def test_the_table_keeps_the_numbers_behind_each_verdict():
    row = claims_table([Claim("z", "Z", printed("2.2"), span([10, 17]))]).data.iloc[0]
    numbers = row[["paper_low", "paper_high", "ours_low", "ours_high"]].tolist()
    assert numbers == pytest.approx([2.15, 2.25, 10, 17])
    assert row["verdict"] == NOT_REPRODUCED
