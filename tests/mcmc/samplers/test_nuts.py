"""The tree of NUTS, on targets where its errors show. A test of a law has 1e-5 false alarms."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from broken import Careless
from kernels import build_run, same_law, step_each

import chainsweep
from chainsweep.compiler.jit import kernel
from chainsweep.compiler.simd.random import generator
from chainsweep.errors import InputError
from chainsweep.mcmc.state import move

pytestmark = pytest.mark.slow  # each case compiles a loop of its own

ALARM = 1e-5
DRAWS, STEPS = 40_000, 12
PLAIN = {"name": "nuts", "preconditioned": False}


@kernel
class Awkward(NamedTuple):
    """Neal's funnel, or the logarithms of exponentials, which are skewed and end in a cliff."""

    is_funnel: bool

    def value_and_grad(self, x, out):
        if self.is_funnel:
            precision, squares = np.exp(-x[0]), x[1] * x[1] + x[2] * x[2]
            out[0] = -x[0] / 9 - 1 + precision * squares / 2
            out[1], out[2] = -precision * x[1], -precision * x[2]
            return -x[0] * x[0] / 18 - x[0] - precision * squares / 2
        total = 0.0
        for k in range(3):
            out[k] = 1 - np.exp(x[k])
            total += x[k] - np.exp(x[k])
        return total


def exact(is_funnel, seed):
    rng = np.random.default_rng(seed)
    if not is_funnel:
        return np.log(rng.exponential(size=(DRAWS, 3)))
    x = rng.standard_normal((DRAWS, 3)) * [3, 1, 1]
    x[:, 1:] *= np.exp(x[:, :1] / 2)
    return x


@kernel
class Counting(NamedTuple):
    inner: Any
    divergences: Any

    def step(self, density, state, h, rng):
        outcome = self.inner.step(density, state, h, rng)
        self.divergences[0] += outcome.diverged
        return outcome


@pytest.mark.parametrize(("is_funnel", "h"), [(False, 2.0), (True, 0.4)], ids=["skewed", "funnel"])
def test_the_law_holds_through_divergences_and_a_careless_tree_breaks_it(is_funnel, h):
    run = build_run("gaussian", PLAIN | {"max_depth": 6}, dimension=3, h=h)
    own, chances = run.setup.sampler.kernel(run.setup.target), {}
    for blind in True, False:
        tree = Careless(*own.tree, own.tree, blind)
        counting = Counting(own._replace(tree=tree), np.zeros(1))
        ends, _ = step_each(run, exact(is_funnel, 1), STEPS, counting, Awkward(is_funnel))
        chances[blind] = same_law(ends, exact(is_funnel, 2))
    assert chances[True] < ALARM < chances[False]
    assert 0.002 < counting.divergences[0] / (DRAWS * STEPS) < 0.2


PRECISION = np.array([0.02, 1.0, 9.0])


class Watched:
    """A normal, in plain Python, that notes where it was asked."""

    def __init__(self):
        self.visited = []

    def value_and_grad(self, x, out):
        self.visited.append(x.copy())
        out[:] = -PRECISION * x
        return -PRECISION @ x**2 / 2


def orbit(x, p, length, steps):
    """Positions and momenta by time, from -steps to steps."""
    path = {0: (x, p)}
    for sign in 1, -1:
        for time in range(0, sign * steps, sign):
            x, p = path[time]
            half = p - sign * length / 2 * PRECISION * x
            y = x + sign * length * half
            path[time + sign] = y, half - sign * length / 2 * PRECISION * y
    return path


def turns(momenta):
    """Stan's three tests, on a stretch of 2^k momenta."""
    half = len(momenta) // 2
    parts = momenta, momenta[: half + 1], momenta[half - 1 :]
    return any(min(sum(part) @ part[0], sum(part) @ part[-1]) <= 0 for part in parts)


def leaves_built(momenta):
    """By recursion: how many leaves of a subtree are built, and whether it is sound."""
    if len(momenta) == 1:
        return 1, True
    half = len(momenta) // 2
    built, sound = leaves_built(momenta[:half])
    if not sound:
        return built, False
    built, sound = leaves_built(momenta[half:])
    return half + built, sound and not turns(momenta)


def test_paths_end_where_the_recursive_definition_ends_them():
    h, deepest, lengths = 0.09, 5, set()
    setup = build_run("gaussian", PLAIN | {"max_depth": deepest}, dimension=3).setup
    density, rng = Watched(), generator("paths", 3)
    state = setup.sampler.init(setup.target, density, np.ones(3), h, "paths")
    nuts = setup.sampler.kernel(setup.target)
    for _ in range(150):
        density.visited.clear()
        at, x = rng.used[0] if rng.used[0] + 3 <= rng.stock.shape[1] else 0, state.current.x.copy()
        outcome = nuts.step(density, state, h, rng)
        path = orbit(x, rng.stock[0, at : at + 3].copy(), h**0.5, 2**deepest)
        time_of = {tuple(y.round(8)): time for time, (y, _) in path.items()}
        times = [time_of[tuple(y.round(8))] for y in density.visited]

        kept, expected, depth = [0], [], 0
        while depth < deepest:
            sign = np.sign(times[len(expected)])
            edge = max(kept) if sign > 0 else min(kept)
            new = [edge + sign * (k + 1) for k in range(len(kept))]
            built, sound = leaves_built([path[time][1] for time in new])
            expected += new[:built]
            if not sound:
                break
            kept, depth = sorted(kept + new), depth + 1
            if turns([path[time][1] for time in kept]):
                break
        assert times == expected

        if outcome.accepted:
            move(state)
        energy = {time: (PRECISION @ y**2 + p @ p) / 2 for time, (y, p) in path.items()}
        chosen = time_of[tuple(state.current.x.round(8))]
        rate = np.mean([min(1, np.exp(energy[0] - energy[time])) for time in times])
        assert chosen in kept
        assert outcome.statistics == pytest.approx((0, energy[chosen], depth, len(times), rate))
        lengths.add(len(times))
    assert len(lengths) > 6


def test_it_needs_no_setting_and_gives_the_statistics_that_arviz_expects():
    tree = chainsweep.sample(target="gaussian", sampler="nuts", dimension=3, draws=2000)
    stats = tree["sample_stats"]
    kinds = {"diverging": "b", "energy": "f", "tree_depth": "i", "n_steps": "i"}
    assert {name: stats[name].dtype.kind for name in kinds} == kinds
    assert stats["n_steps"].sum() == tree.attrs["gradient_calls"]
    assert stats["acceptance_rate"].mean() == pytest.approx(tree.attrs["acceptance"])
    assert tree.attrs["acceptance"] == pytest.approx(0.8, abs=0.04)
    # The kinetic energy at a draw is half a chi-squared, so its mean has a standard error of 0.03.
    assert (stats["energy"] + stats["lp"]).mean() == pytest.approx(1.5, abs=0.15)


@pytest.mark.parametrize(("name", "aim"), [("nuts", 0.6), ("nuts", 0.95), ("hmc", 0.9)])
def test_target_acceptance_is_met(name, aim):
    sampler = {"name": name, "target_acceptance": aim}
    tree = chainsweep.sample(target="gaussian", sampler=sampler, dimension=20, h="auto")
    assert tree.attrs["acceptance"] == pytest.approx(aim, abs=0.04)


def test_a_later_key_at_its_default_renames_nothing():
    old, same, other = (
        build_run("gaussian", {"name": "hmc", **keys}, dimension=2)
        for keys in ({}, {"target_acceptance": "0.651"}, {"target_acceptance": 0.9})
    )
    assert old.run_id == same.run_id != other.run_id
    assert old.noise_key("chain") == same.noise_key("chain")


@pytest.mark.parametrize(
    "keys",
    [{"target_acceptance": 80}, {"target_acceptance": 1}, {"max_depth": 0}, {"max_depth": 99}],
)
def test_a_setting_out_of_range_is_refused_by_name(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        build_run("gaussian", {"name": "nuts", **keys}, dimension=2)
