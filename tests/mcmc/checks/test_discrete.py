"""Models with discrete states. A sound sampler fails its check less than once in 10,000."""

import numpy as np
import pytest
from loading import user_target
from support import sweep

from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.mcmc.checks.suite import examine_sampler
from chainsweep.models.python.loading import CONTRACT

# Six independent coordinates, or with `law` 2 an arrangement of six values.
MODEL = """
import numpy as np
dimension = 6
def log_density(x, law, offset):
    if law == 0: return offset + 0.7 * np.sum(x)
    if law == 1: return offset - 0.5 * np.sum(x) if x.min() >= 0 else -np.inf
    return offset + 0.1 * np.sum(x * np.arange(6))
def start(dimension, rng, law):
    return rng.permutation(6) if law == 2 else rng.integers(0, 2, 6)
"""
BITS, COUNTS, ORDER = range(3)
MOVES = """
def propose(x, h, target, rng, law, lean):
    y, i, j = x.copy(), rng.integers(0, len(x)), rng.integers(0, len(x))
    if law == 0: y[i] = 1 - y[i]
    if law == 1: y[i] += 2 * rng.integers(0, 2) - 1
    if law == 2: y[i], y[j] = x[j], x[i]
    return y, lean * (y[0] - x[0])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    files = {"plain": MODEL, "flagged": MODEL + "discrete = True", "moves": MOVES}
    for name, source in files.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def keys(file, law, lean=0.0, offset=0.0):
    target = {"name": str(file), "law": law, "offset": offset}
    return {"target": target, "samplers": {"name": str(file.with_name("moves.py")), "lean": lean}}


@pytest.mark.parametrize(
    ("line", "is_discrete"),
    [
        ("discrete = True", True),
        ("discrete: bool = True", True),
        ("n, discrete = 3, True", True),
        ("discrete = False", False),
        ("discrete = np.arange(3)", False),
        ("def discrete(x): return np.random.poisson(x)", False),
        ("discrete = True\ny = 1 if discrete else 0.5", False),
    ],
)
def test_only_a_plain_declaration_counts(tmp_path, line, is_discrete):
    (tmp_path / "t.py").write_text(f"import numpy as np\n{line}\ndef log_density(x): return x[0]")
    assert user_target(tmp_path / "t.py", {}, 2).discrete == is_discrete


def test_a_key_counts_unless_a_function_takes_it():
    for function, is_discrete in (lambda x: x[0], True), (lambda x, discrete: x[0], False):
        target = user_target(CONTRACT.gather({"name": function}), {"discrete": True}, 2)
        assert target.discrete == is_discrete


@pytest.mark.parametrize(
    "change",
    [
        {"samplers": "nuts"},
        {"samplers": "rwm", "h": 1},
        {"samplers": {"name": "moves.py", "lean": 0, "preconditioned": "auto"}},
        {"start": "far"},
    ],
)
def test_what_needs_a_continuous_density_is_refused(folder, change):
    with pytest.raises(InputError, match="discrete"):
        build_grid(keys(folder / "flagged.py", BITS) | change, folder)


@pytest.mark.slow
@pytest.mark.parametrize(("law", "offset"), [(BITS, 1e4), (COUNTS, -1e4), (ORDER, 0.0)])
@pytest.mark.parametrize(("lean", "verdict"), [(0.0, "ok"), (0.3, "FAILED")])
def test_a_leaning_sampler_is_caught_without_exact_draws(folder, law, offset, lean, verdict):
    run = build_grid(keys(folder / "flagged.py", law, lean, offset), folder).run(0, 0)
    assert examine_sampler(run, [run.step], 2.0).verdict == verdict


@pytest.mark.slow
def test_the_flag_makes_a_right_sampler_trusted_and_its_lack_is_named(folder, tmp_path):
    summary = sweep(tmp_path, **keys(folder / "flagged.py", BITS), draws=20_000).squeeze()
    assert summary.trusted
    assert (abs(summary.posterior_mean - 1 / (1 + np.exp(-0.7))) < 5 * summary.mcse).all()
    summary = sweep(tmp_path, **keys(folder / "plain.py", BITS), draws=1000).squeeze()
    assert not summary.trusted
    assert "does not say `discrete = True`" in summary.failed_check.item()
