"""A user's own code beside the built-in MALA and a hand-written Numba loop, in CPU time."""

import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

import chainsweep

TARGET = """
import numpy as np
def log_density(x): return -0.5 * np.sum(x * x)
"""
GRADIENT = "def grad_log_density(x): return -x"
SAMPLER = """
import numpy as np
def propose(x, h, target, rng):
    z = rng.standard_normal(len(x))
    y = x + h / 2 * target.grad_log_density(x) + np.sqrt(h) * z
    back = x - y - h / 2 * target.grad_log_density(y)
    return y, 0.5 * (np.sum(z * z) - np.sum(back * back) / h)
"""
LOGISTIC = Path(__file__).parents[1] / "config/examples/logistic.py"
LOGISTIC_GRADIENT = """
def grad_log_density(x, design, outcomes):
    return (outcomes - 1 / (1 + np.exp(-design @ x))) @ design - x
"""
RECORDED = 10


def hand_written_mala(file: Path, gradient_source: str) -> Callable[..., Any]:
    """No bounds checks, no counters and no checkpoints."""
    defined: dict[str, Any] = {}
    exec(file.read_text() + gradient_source, defined)
    density, gradient = (numba.njit(defined[name]) for name in ("log_density", "grad_log_density"))

    @numba.njit
    def chain(x: Any, h: float, steps: int, rng: Any, data: Any) -> Any:
        draws, lp, grad = np.empty((steps, RECORDED)), density(x, *data), gradient(x, *data)
        for step in range(steps):
            z = rng.standard_normal(len(x))
            y = x + h / 2 * grad + np.sqrt(h) * z
            new_lp, new_grad = density(y, *data), gradient(y, *data)
            back = x - y - h / 2 * new_grad
            if new_lp - lp + 0.5 * (np.sum(z * z) - np.sum(back * back) / h) > -rng.exponential():
                x, lp, grad = y, new_lp, new_grad
            for k in range(RECORDED):
                draws[step, k] = x[k]
        return draws

    return chain


def compare(
    by_hand: Any, file: Path, own: Path, d: int, h: float, steps: int, **data: Any
) -> dict[str, str]:
    """Time the built-in MALA, the user's and the hand-written loop in turn, so all share a load."""
    keys = {"dimension": d, "h": h, "burn_in": 0, "start": 0.1, "record": {"coordinates": RECORDED}}

    def ours(sampler: str, draws: int) -> None:
        target = {"name": str(file), **data}
        assert chainsweep.sample(target=target, sampler=sampler, draws=draws, **keys).compiled

    def theirs() -> None:
        by_hand(np.full(d, 0.1), h, steps, np.random.default_rng(0), tuple(data.values()))

    runs = [partial(ours, name, draws) for draws in (1, steps + 1) for name in ("mala", str(own))]
    rounds = [
        [timeit.timeit(f, number=1, timer=time.process_time) for f in (*runs, theirs)]
        for _ in range(5)
    ]
    least = np.min(rounds, axis=0)
    (built_in, users), peer = least[2:4] - least[:2], least[4]  # less the setting up

    def beside_peer(seconds: float) -> str:
        pace = f"{1e9 * seconds / steps:,.0f} ns a step"
        return f"{pace}, {seconds / peer:.2f}× the time of a hand-written loop"

    return {
        "built-in MALA": beside_peer(built_in),
        "own MALA": beside_peer(users),
        "own MALA against built-in": f"{users / built_in:.2f}× the time",
    }


def measure() -> list[tuple[str, str]]:
    rng = np.random.default_rng(0)
    data = {"design": rng.standard_normal((1000, 25)), "outcomes": 1.0 * (rng.random(1000) < 0.5)}
    with tempfile.TemporaryDirectory() as folder:
        normal, mala = Path(folder, "normal.py"), Path(folder, "mala.py")
        normal.write_text(TARGET)
        mala.write_text(SAMPLER)
        by_hand = {
            normal: hand_written_mala(normal, GRADIENT),
            LOGISTIC: hand_written_mala(LOGISTIC, LOGISTIC_GRADIENT),
        }
        problems = [  # each is long beside the setting up, whose noise would otherwise decide
            *(
                (f"normal, d = {d}", normal, (d, d ** (-1 / 3), steps), {})
                for d, steps in ((10, 2_000_000), (1000, 200_000))
            ),
            ("logistic regression, 1000 × 25", LOGISTIC, (25, 0.003, 20_000), data),
        ]
        return [
            (f"Own {name}, {label}", result)
            for name, file, sizes, keys in problems
            for label, result in compare(by_hand[file], file, mala, *sizes, **keys).items()
        ]


if __name__ == "__main__":
    for label, result in measure():
        print(f"{label:<64}{result}")
