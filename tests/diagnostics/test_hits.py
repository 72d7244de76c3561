import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.diagnostics.hits import hit_statistics, new_hits


def tally(holds, window, burn_in=0):
    hits = new_hits([window], burn_in)
    for time, verdict in enumerate(holds):
        hits.note(0, time, verdict)
    return {name: values[0] for name, values in hit_statistics(hits, len(holds) - 1).items()}


def test_reference_hit_times(lasso_reference):
    for case in lasso_reference["hit_times"]:
        found = tally(np.array(case["rho"]) <= case["q"], case["W"])
        assert found.pop("violation_rate") == case["violation_rate_burn0"]
        assert found == {name: math.inf if case[name] is None else case[name] for name in found}


@given(st.lists(st.booleans(), min_size=5, max_size=30), st.integers(1, 5), st.integers(0, 3))
def test_the_tally_follows_the_definitions(holds, window, burn_in):
    times, kept = range(len(holds)), holds[burn_in + 1 :] if burn_in else holds
    assert tally(holds, window, burn_in) == {
        "first_hit": min((t for t in times if holds[t]), default=math.inf),
        "sustained_hit": min(
            (t for t in times if sum(holds[t : t + window]) == window), default=math.inf
        ),
        "last_exit": max((t + 1 for t in times if not holds[t]), default=0)
        if holds[-1]
        else math.inf,
        "violation_rate": kept.count(False) / len(kept),
    }
