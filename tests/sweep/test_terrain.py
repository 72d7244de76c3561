"""Plateaus and walls, seen from a few exact draws of models that run as plain Python."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import user_target
from scipy import stats
from users_file import python_log_density

from chainsweep.diagnostics.moments import Measurement, Moments
from chainsweep.sweep import terrain

HEAD = "import math\nimport numpy as np\nfrom scipy import special, stats\n"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    def plain(target, points):
        return np.array([python_log_density(target, x) for x in points])

    def surveyed(body, draws):
        file = tmp_path_factory.mktemp("model") / "model.py"
        file.write_text(f"{HEAD}def log_density(x):\n    " + body.replace("\n", "\n    "))
        target = user_target(file, {}, draws.shape[1])
        found = Moments(*(Measurement(each, 0 * each) for each in (draws.mean(0), draws.var(0))))
        return terrain.survey(target, found, draws[:16])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(terrain, "log_densities", plain)
        yield surveyed


def normal(dimension=1, low=-np.inf, high=np.inf):
    return stats.truncnorm.rvs(low, high, size=(1000, dimension), random_state=0)


@pytest.mark.parametrize("penalty", ["-1e6", "-1e10", "-1e300", "-np.finfo(float).max"])
@pytest.mark.parametrize(
    "body",
    [
        "return {} if abs(x[0] - 777) > 1 else -x[1] ** 2",
        "return np.where(abs(x[0] - 777) > 1, {}, 0) - x @ x / 2",
        "return (x[0] < 777) * {} - x @ x / 2",
        "lp = np.log(x[0] - 777)\nreturn lp if lp > -np.inf else {}",
        "lp = -x @ x / 2\nif x[0] < 777:\n    lp += {}\nreturn lp",
        "if x[0] < 777: return 1e4 + {}\nreturn 1e4 - x @ x / 2",
        "bad = {}\nif x[0] > 777:\n    return -x @ x / 2\nreturn bad",
        "try:\n    ll = math.log(x[0] - 777)\nexcept ValueError:\n    ll = {}\nreturn ll - x @ x",
        "return np.fmax(np.log(x[0] - 777), {}) - x @ x / 2",
    ],
)
def test_a_plateau_is_seen_though_no_point_off_it_is_found(survey, body, penalty):
    found = survey(body.format(penalty), normal(2))
    assert found["plateau_seeds"] == 4
    assert "(model.py, line" in found["plateau_place"]


@pytest.mark.parametrize(
    "logged",
    [
        "np.log(max(like, 1e-300))",
        "np.log(like + 1e-300)",
        "np.log(np.maximum([like, like / 2], np.finfo(float).tiny)).sum()",
        "sum(math.log(max(like, 1e-100)) for _ in range(3))",
        "0\nif like < 1e-200:\n    like = 1e-200\nll = np.log(like)",
    ],
)
def test_a_floor_that_holds_up_the_whole_likelihood_is_a_plateau(survey, logged):
    body = f"like = np.exp({{}} - x @ x / 4)\nll = {logged}\nreturn ll - x @ x / 4"
    assert "(model.py, line" in survey(body.format(-900), normal(2))["plateau_place"]
    assert "plateau_seeds" not in survey(body.format(-150), normal(2))


def test_a_floor_under_one_outlier_is_no_plateau(survey):
    body = "return np.log(stats.norm.pdf([0, 99], x[0]) + 1e-300).sum()"
    assert "plateau_seeds" not in survey(body, normal())


@pytest.mark.parametrize("offset", [-1e10, -1e6, -1e4])
@pytest.mark.parametrize(
    "body",
    [
        "lp = c - x @ x / 2\nif not np.isfinite(lp): return -1e10\nreturn lp",
        "if x[0] > 777:\n    return -1e10\nreturn c - x @ x / 2",
        "if x[0] > 0:\n    return c - x @ x / 2\nreturn c - x @ x",
        "if x[0] < 777:\n    lp = c - x @ x / 2\nelse:\n    lp = -np.inf\nreturn lp",
        "return c - np.sum(np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5))",
        "return c + np.maximum(-x @ x / 2, -1e6)",
        "return c + special.logsumexp(np.where([True, False], -x * x, -1e30)) - x[1] ** 2",
    ],
)
def test_a_constant_beside_a_choice_is_no_penalty(survey, body, offset):
    assert "plateau_seeds" not in survey(f"c = {offset}\n{body}", normal(2))


@pytest.mark.parametrize("offset", [-1e4, 0, 1e4])
def test_a_shallow_plateau_is_seen_from_higher_ground(survey, offset):
    body, draws = f"return {offset} + (-2000 if x[0] > -6 else -(x[0] + 8) ** 2 / 2)", normal()
    assert survey(body, draws)["plateau_seeds"] == 4
    draws[4:] -= 9
    assert survey(body, draws)["plateau_seeds"] == 1


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.sampled_from([-1e9, -1e6, -1e4, 0, 1e4, 1e6]))
def test_a_constant_in_the_log_density_changes_nothing(survey, offset):
    flat = survey(f"return {offset} if abs(x[0]) < 1 else -np.inf", normal(low=-1, high=1))
    assert "plateau_seeds" not in flat
    assert flat["wall_place"] == ""
    assert flat["edge_share"] == pytest.approx(2 * stats.norm.sf(1 / 0.54), abs=0.06)
    assert survey(f"return {offset} - x @ x / 2", normal(3)) == {"edge_share": 0, "wall_place": ""}


def test_spins_are_not_stranded_below_points_that_no_spin_can_reach(survey):
    assert "plateau_seeds" not in survey("return x[0] * x[1] + x[1] * x[2]", np.sign(normal(3)))


def test_much_data_are_no_plateau(survey):
    body = "return -1e6 * (1 + (x[0] - 3) ** 2) if x[0] < 1e9 else -1e30"
    assert "plateau_seeds" not in survey(body, 3 + normal() / 1414)


GUARDED = "lp = -x @ x / 2 + {}\nreturn lp if np.isfinite(lp) else {}"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (GUARDED.format("0 * np.sqrt(1 - x[0])", "-np.inf"), "invalid value encountered in sqrt"),
        (GUARDED.format("0 * np.exp(708.78 + x[0])", "-1e10"), "overflow encountered in exp"),
        (
            "with np.errstate(all='ignore'):\n"
            "    return np.nan_to_num(-np.log(np.exp(708.78 + x[0]))) + x[0] - x @ x / 2",
            "overflow encountered in exp",
        ),
        (
            "try:\n    return 0 * math.exp(708.78 + x[0]) - x @ x / 2\n"
            "except OverflowError:\n    return -np.inf",
            "OverflowError",
        ),
        ("return np.log(1 - special.expit(35.74 + x[0])) + x[0] - x @ x / 2", "divide by zero"),
        ("return np.log(np.exp(-744.13 - x[0])) + x[0] - x @ x / 2", "divide by zero"),
        ("return x[0] - np.log(special.i0(708.78 + x[0])) - x @ x / 2", "overflow in i0"),
    ],
)
def test_an_accidental_wall_is_named_with_its_line(survey, body, cause):
    place = survey(body, normal(high=1))["wall_place"]
    assert float(place.split()[4].rstrip(",")) == pytest.approx(1, abs=0.01)
    assert cause in place
    assert "(model.py, line" in place


def test_a_slanting_wall_is_seen_among_many_coordinates(survey):
    draws = normal(100)
    body = GUARDED.format("0 * np.log(2 - x[3] - x[60])", "-np.inf")
    assert "in log" in survey(body, draws[draws[:, 3] + draws[:, 60] < 2])["wall_place"]


@pytest.mark.parametrize(
    "body",
    [
        "if x[0] > 1:\n    return -np.inf\nreturn -x @ x / 2",
        "return -x @ x / 2 if x[0] < 1 else -1e10",
        "return np.where(x[0] < 1, np.sqrt(1 - x[0]) - x @ x / 2, -np.inf)",
        "return np.log(x[0] < 1) - x @ x / 2",
        GUARDED.format("stats.uniform.logpdf(x[0], -9, 10)", "-np.inf"),
        GUARDED.format("np.log(stats.uniform.pdf(x[0], -9, 10))", "-np.inf"),
        GUARDED.format("np.log(1 - x[0])", "-np.inf"),  # where the density has fallen to nothing
        "try:\n    np.linalg.cholesky([[1 - x[0]]])\n"
        "except np.linalg.LinAlgError:\n    return -np.inf\nreturn -x @ x / 2",
    ],
)
def test_a_wall_that_is_meant_is_only_an_edge(survey, body):
    found = survey(body, normal(high=1))
    assert found["wall_place"] == ""
    assert found["edge_share"] > 0


def test_an_overflow_beyond_all_the_mass_is_harmless(survey):
    body = GUARDED.format("0 * np.exp(704 + x[0])", "-np.inf")
    assert survey(body, normal()) == {"edge_share": 0, "wall_place": ""}
