"""Users' targets in the loop. A mean is held to 5 standard errors: 1 false alarm in a million."""

import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from kernels import build_run
from loading import user_target
from scipy import special
from support import chainsweep as command
from support import sweep, write_experiment

import chainsweep
from chainsweep.errors import ChainError
from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.models.python.loading import CONTRACT

# One file, compiled once, goes wrong beyond x[0] = 1 in whichever way its key says.
FAULTY = """
    import helpers

    def log_density(x, fault):
        {line}
        if x[0] > 1:
            if fault == 1: return np.nan
            if fault == 2: return -np.inf
            if fault == 3: return np.inf
            if fault == 4: return helpers.entry(x, len(x))
            if fault == 5: raise ValueError("too far")
        return -0.5 * helpers.entry(x, 0) ** 2

    def grad_log_density(x, fault):
        {line}
        if x[0] > 1:
            if fault == 6: return x * np.nan
            if fault == 7: return np.zeros(2)
        return -x
"""


# A first line that leaves a function to each way of running it.
WAYS = {
    "traced": "",
    "numba": "x[int(x[0] * 0) :][0]",
    "python": "import math; x[int(x[0] * 0) :][0]",
}


@pytest.fixture(params=["traced", pytest.param("numba", marks=pytest.mark.slow), "python"])
def faulty(request, write):
    write("helpers.py", "def entry(x, k): return x[k]")
    file = write("t.py", FAULTY.format(line=WAYS[request.param]))

    def sample(fault, start=0):
        target = {"name": file, "fault": fault}
        keys = {"dimension": 1, "h": 1.5, "start": start, "burn_in": 0, "draws": 4000}
        tree = chainsweep.sample(target=target, sampler="mala", **keys)
        assert tree.attrs["compiled"] == (request.param != "python")
        return tree

    return sample


@pytest.mark.parametrize(("fault", "counted"), [(1, True), (2, False), (6, True)])
def test_nan_and_minus_infinity_reject(faulty, fault, counted):
    tree = faulty(fault)
    x = tree.posterior.x.values[..., 0]
    truncated_mean = -np.exp(-0.5) / np.sqrt(2 * np.pi) / special.ndtr(1)
    assert x.max() <= 1
    assert abs(x.mean() - truncated_mean) < 5 * chainsweep.diagnostics.mcse_mean(x)
    assert (tree.attrs["nan_count"] > 0) == counted


@pytest.mark.parametrize(
    ("fault", "start", "message"),
    [
        (2, 2, "log_density of t.py is not finite at the start"),
        (3, 0, r"log_density of t.py gave \+inf at x = \[1"),
        (4, 0, "log_density of t.py raised IndexError"),
        (5, 0, "log_density of t.py raised ValueError: too far"),
        (5, 2, "log_density of t.py raised ValueError: too far"),
        (7, 0, "grad_log_density of t.py gave .*shape"),
    ],
)
def test_a_fault_names_its_function(faulty, fault, start, message):
    with pytest.raises(ChainError, match=message):
        faulty(fault, start)


@pytest.mark.parametrize("line", ["x[0] = 0", "x *= 2"])
def test_a_write_into_x_is_caught_however_late(write, line):
    file = write("t.py", f"def log_density(x):\n if x[0] > 1: {line}\n return -x[0] ** 2")
    with pytest.raises(ChainError, match=r"log_density of t\.py writes into x"):
        chainsweep.sample(target=file, sampler="rwm", dimension=1, h=1, start=0)


def test_an_exception_fails_only_the_runs_that_meet_it(write, tmp_path):
    write("helpers.py", "def entry(x, k): return x[k]")
    target = {"name": write("t.py", FAULTY.format(line="")), "fault": [0, 5]}
    summary = sweep(tmp_path, target=target, samplers="mala", dimension=1, h=1, seeds=1).squeeze()
    assert list(summary.status.values) == ["ok", "failed"]
    assert "too far" in summary.error.values[1]


def test_what_nothing_compiles_runs_in_python_with_one_notice(write, capsys):
    source = (
        "from scipy import special\ndef log_density(x): return -special.zeta(2 + x @ x) - x @ x"
    )
    keys = {"sampler": "rwm", "dimension": 2, "h": 1, "burn_in": 0, "draws": 50}
    assert not chainsweep.sample(target=write("t.py", source), **keys).attrs["compiled"]
    (notice,) = (at for at in capsys.readouterr().err.splitlines() if "Compiling" not in at)
    assert "log_density of t.py is not compiled" in notice
    assert "t.py, line 3" in notice
    assert "zeta" in notice


def test_code_that_numba_would_get_wrong_is_not_compiled():
    target = user_target(
        CONTRACT.gather({"name": lambda x, sd: -x[int(x[0] * 0) :][0] * sd**-2}), {"sd": 2}, 1
    )
    assert "Python gives -0.075 and compiled code gives -0" in target.obstacle_to_compiling()
    assert target.density().log_density(np.ones(1)) == -0.25


def test_numba_takes_what_cannot_be_traced_with_a_notice(write):
    target = user_target(
        Path(write("t.py", "def log_density(x): return -x[int(x[0]) :][0]")), {}, 2
    )
    assert target.obstacle_to_compiling() is None
    assert (
        "Numba compiles it, which takes longer and gives no gradient: t.py, line 2"
        in target.notice()
    )
    assert target.density().log_density(np.array([1.0, 5.0])) == -5


@pytest.mark.parametrize("head", ["", "parameters = {'x': {'shape': 1}}"])
def test_a_branch_that_no_chain_takes_runs_no_command(write, tmp_path, head):
    source = f"""
        import os
        {head}
        def log_density(x):
            if x[0] > 1e99: os.system("touch ran")
            return -x[0] ** 2
    """
    target = user_target(Path(write("t.py", source)), {}, 1)
    assert "t.py, line 4: log_density calls os.system" in target.notice()
    assert not (tmp_path / "ran").exists()


def test_all_targets_share_one_type_so_that_an_edit_compiles_no_sampler():
    functions = lambda x: -x @ x, lambda x: np.sum(np.log(x)), lambda x: -special.zeta(2 + x[0])
    functions += (lambda x: -x[int(x[0] * 0) :][0],)  # which Numba compiles
    assert (
        len(
            {
                numba.typeof(user_target(CONTRACT.gather({"name": each}), {}, 2).density())
                for each in functions
            }
        )
        == 1
    )


def test_an_exception_that_the_code_catches_has_its_effect():
    def log_density(x):
        try:
            return -np.linalg.cholesky(np.diag(x)).sum()
        except np.linalg.LinAlgError:
            return -np.inf

    target = user_target(CONTRACT.gather({"name": log_density}), {}, 2)
    density = target.density()
    assert [density.log_density(-np.ones(2)) for _ in range(40)] == [-np.inf] * 40
    assert target.notice() is None


def test_a_closure_is_compiled_with_the_values_that_it_has_now():
    centre = np.zeros(1)

    def log_density(x):
        return -((x[0] - centre[0]) ** 2)

    for value in 1.0, 3.0:
        centre[0] = value
        target = user_target(CONTRACT.gather({"name": log_density}), {}, 1)
        assert target.obstacle_to_compiling() is None
        assert target.density().log_density(np.zeros(1)) == -(value**2)


CORRELATED = """
    Q = np.array([[2.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 2.0]])
    M = np.array([1.0, -2.0, 3.0])
    dimension, log_concave = 3, True
    def log_density(x): return -0.5 * (x - M) @ Q @ (x - M)
    def grad_log_density(x): return Q @ (M - x)
    def precision(dimension): return Q
    def mean(dimension): return M
    def draw(dimension, rng): return rng.multivariate_normal(M, np.linalg.inv(Q))
    def criterion(x): return x[0] < 1
    def monitor(x): return x[0] + x[1], 7
"""


@pytest.mark.slow
def test_every_optional_function_does_its_part(write, tmp_path):
    target = write("t.py", CORRELATED)
    summary = sweep(tmp_path, target=target, samplers="pcn", h=1, seeds=1, draws=20_000).squeeze()
    assert summary.compiled == 1
    assert summary.acceptance == 1  # pCN is exact for the Gaussian part
    assert list(summary.coordinate_name.values[3:]) == ["monitor_0", "monitor_1"]
    assert (abs(summary.posterior_mean[:4] - [1, -2, 3, -1]) < 5 * summary.mcse[:4]).all()
    assert summary.posterior_mean[4] == 7
    assert summary.violation_rate.sel(criterion="user") == pytest.approx(0.5, abs=0.04)
    assert 0 < summary.first_hit.sel(criterion="radial") < 100
    assert abs(summary.radial_z) < 5
    assert abs(summary.exact_lp + 1.5) < 5 * summary.exact_lp_se


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"samplers": ["barker", "hmc", {"name": "rwm", "preconditioned": "auto"}], "h": "auto"},
        {"samplers": ["ei_mala", "rwm", {"name": "imh", "scale": 3}], "h": 1, "coupling": {}},
    ],
)
def test_built_in_samplers_tune_and_couple_on_a_users_target(write, tmp_path, keys):
    summary = sweep(tmp_path, target=write("t.py", CORRELATED), seeds=1, draws=50_000, **keys)
    summary = summary.squeeze().isel(coordinate=slice(3))
    assert (abs(summary.posterior_mean - [1, -2, 3]) < 5 * summary.mcse).all()
    assert "coupling" not in keys or np.isfinite(summary.meeting_time).all()


@pytest.mark.slow
def test_the_radial_check_works_uncompiled_on_a_bounded_support(write, tmp_path):
    source = """
        log_concave = True
        def log_density(x):
            import math; x[int(x[0] * 0) :][0]
            return -x.sum() if (x > 0).all() else -math.inf
        def monitor(x): return {"../the sum": x.sum()}
    """
    keys = {"samplers": "rwm", "dimension": 2, "h": 1, "seeds": 1, "burn_in": 500, "draws": 6000}
    summary = sweep(tmp_path, target=write("t.py", source), **keys).squeeze()
    assert summary.compiled == 0
    assert summary.coordinate_name[2] == "the_sum"
    assert abs(summary.posterior_mean[2] - 2) < 5 * summary.mcse[2]
    assert abs(summary.radial_mean - 0.5) < 5 * np.sqrt(1 / 12 / summary.radial_ess)


@pytest.mark.slow
def test_workers_find_the_code_and_an_edit_reruns_only_its_runs(write, tmp_path):
    def run():
        done = command("run", "a/trial.yaml", "--workers", 1, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        trace = chainsweep.open_trace(tmp_path / "results/trial", sampler="s", dimension=1, h=1.0)
        return done.stderr, trace.posterior.x.values

    write("a/t.py", "Y = float(np.loadtxt('y.txt'))\ndef log_density(x): return -(x[0] - Y) ** 2")
    write("a/s.py", "import jumps\ndef propose(x, h, t, rng): return x + h * jumps.one(rng), 0.0")
    write("a/jumps.py", "def one(rng): return rng.standard_normal()")
    (tmp_path / "a/y.txt").write_text("5")
    keys = {"dimension": 1, "h": 1.0, "burn_in": 500, "draws": 2000}
    write_experiment(tmp_path / "a", target="t.py", samplers=["s.py", "rwm"], seeds=1, **keys)
    _, first = run()
    write("a/jumps.py", "def one(rng): return 2 * rng.standard_normal()")
    said, second = run()
    assert "1 runs to do, 1 reused" in said
    assert abs(first.mean() - 5) < 0.2
    assert (first != second).any()
    parts = {"target": str(tmp_path / "a/t.py"), "sampler": str(tmp_path / "a/s.py")}
    assert (chainsweep.sample(**parts, **keys).posterior.x.values == second).all()


def test_an_exception_that_no_chain_meets_fails_no_run(write, tmp_path):
    """The radial check and the exact draws go where these chains never do."""
    source = """
        log_concave = True

        def log_density(x):
            import math
            if x @ x > 30: raise ValueError("out of range")
            return -x @ x / 2

        def draw(dimension, rng):
            return rng.standard_normal(dimension) * 3
    """
    keys = {"dimension": 2, "samplers": "rwm", "h": 0.2, "seeds": 1, "burn_in": 0, "draws": 300}
    summary = sweep(tmp_path, target=write("t.py", source), start=0, **keys).squeeze()
    assert summary["status"] == "ok"
    assert summary[["radial_mean", "exact_lp"]].to_array().isnull().all()


def test_a_constant_from_a_package_on_the_path_is_part_of_the_code(write, tmp_path, monkeypatch):
    write("lab/lab_constants/__init__.py", "from lab_constants.noise import SIGMA")
    write("lab/lab_constants/noise.py", "SIGMA = 1")
    monkeypatch.syspath_prepend(tmp_path / "lab")
    file = Path(
        write(
            "study/t.py",
            "from lab_constants import SIGMA\ndef log_density(x): return -x @ x / SIGMA",
        )
    )
    before = user_target(file, {}, 2).code
    write("lab/lab_constants/noise.py", "SIGMA = 50")
    for module in "lab_constants", "lab_constants.noise":  # as in a new process
        del sys.modules[module]
    assert user_target(file, {}, 2).code != before


@pytest.mark.parametrize("line", [pytest.param("", marks=pytest.mark.slow), "import math"])
def test_checking_a_criterion_is_no_part_of_the_seconds(write, line):
    source = f"""
        def log_density(x):
            {line}
            return -x @ x / 2

        def criterion(x):
            return x[0] < 1
    """
    chain = Chain(
        build_run(write("t.py", source), dimension=2, h=0.01, start=0, draws=4), probed=False
    )
    whole_trace(chain)  # in a single block
    assert chain.measures()["acceptance"] > 0
    assert chain.criteria.nanoseconds[0] > 0  # which is taken off
    assert chain.measures()["seconds"] > 0


def test_an_infinity_that_comes_of_underflow_is_only_rejected():
    def log_density(x):
        return -np.log(np.exp(-x[0])) - x[0] - x[0] ** 2 / 2

    target = user_target(CONTRACT.gather({"log_density": log_density}), {}, 1)
    assert np.isnan(target.density().log_density(np.array([800.0])))
