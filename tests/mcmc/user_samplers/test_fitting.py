"""A user's sampler is fitted to a target by copying, and never changes."""

import pickle

import pytest
from kernels import build_run, build_target
from support import ROOT

from chainsweep.errors import ChainError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.user_samplers.sampler import user_sampler
from chainsweep.usercode.compiling.fallback import NUMBA, PYTHON, Fallback

# Its state has an entry for each unit of h, so a trial at another h would not do.
SIZED_BY_H = """
    def init(x, h, target, rng):
        return (np.full(int(h), h),)

    def transition(x, state, h, target, rng):
        import math  # which keeps it in plain Python
        return x + h, state

    def monitor(state):
        return {"last": state[0][-1]}
"""
WALK = "def propose(x, h, target, rng): return x + h * rng.standard_normal(len(x)), 0.0"


def test_fitting_and_running_leave_a_sampler_as_it_was(write, tmp_path):
    write("s.py", SIZED_BY_H)
    given = user_sampler(tmp_path / "s.py", {}, ())
    before = given.code, dict(given.user.keys), given.trial
    plane, space = (given.on(build_target("gaussian", dimension=d), 3.0) for d in (2, 3))
    assert (given.statistics, plane.statistics[0].name) == ((), "last")
    assert plane is not space
    assert plane is given.on(build_target("cauchy", dimension=2)) is plane.on(space)
    assert (pickle.loads(pickle.dumps(given)).code, given.user.keys, given.trial) == before

    run = build_run("gaussian", str(tmp_path / "s.py"), dimension=2, h=3, draws=5)
    name = run.run_id
    assert whole_trace(Chain(run, probed=False)).values[:, -1].tolist() == [3] * 5
    assert pickle.loads(pickle.dumps(run)).run_id == name


def test_a_monitored_state_that_changes_its_shape_with_h_is_refused(write):
    keys = {"target": "gaussian", "dimension": 2, "h": [3, 40], "draws": 5}
    grid = build_grid(keys | {"samplers": write("s.py", SIZED_BY_H)}, ROOT)
    with pytest.raises(ChainError, match=r"shapes \[\(3,\)\] and then \[\(40,\)\]"):
        Chain(grid.run(1, 0), probed=False)


def test_a_fallback_makes_another_sampler_with_other_run_names(write):
    sampler = build_run("gaussian", write("s.py", WALK), dimension=2).setup.sampler
    code = sampler.code
    fallen = sampler.after(Fallback("propose", NUMBA, "it differed (s.py, line 2)"))
    assert fallen.compiled_by == PYTHON
    assert fallen.notice().endswith("plain Python: it differed (s.py, line 2)")
    assert fallen.code != code
    assert (sampler.code, sampler.fallbacks) == (code, ())


def test_a_monitor_of_an_empty_state(write):
    source = SIZED_BY_H.replace("(np.full(int(h), h),)", "()").replace("state[0][-1]", "1.5")
    run = build_run("gaussian", write("s.py", source), dimension=2, draws=3)
    assert whole_trace(Chain(run, probed=False)).values[:, -1].tolist() == [1.5] * 3
