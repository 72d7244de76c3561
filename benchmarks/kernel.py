"""Steps per CPU second through `chainsweep.sample`, beside BlackJAX and beside the floor."""

import os
import time

import numpy as np
import peer

import chainsweep
from chainsweep.compiler.simd.random import generator
from chainsweep.compiler.simd.vectors import zeros
from chainsweep.compiler.simd.ziggurat import LAPLACE, NORMAL, fill

REPEATS = 7
WORKLOADS = [
    ("lasso", "rwm", 7),
    ("lasso", "imh", 7),
    *(("gaussian", sampler, d) for d in (10, 100, 1000) for sampler in ("rwm", "mala")),
    *(
        ("inverse_problem", sampler, d)
        for d in (100, 1000)
        for sampler in ("rwm", "mala", "ei_mala")
    ),
    ("inverse_problem", "ei_mala", 10_000),
]


def problem(name, d):
    """Our target, the peer's log density and Q, and a start."""
    rng = np.random.default_rng(0)
    if name == "gaussian":
        return name, peer.gaussian, None, rng.standard_normal(d)
    if name == "lasso":
        matrix = rng.choice([-0.5, 0.5], (4, d))
        return {"name": name, "A": matrix}, peer.lasso(matrix), None, np.zeros(d)
    matrix, truth = rng.standard_normal((20, d)) / d**0.5, rng.standard_normal(d)
    data = matrix @ truth + rng.standard_normal(20)
    target = {"name": name, "A": matrix, "y": data, "lambda1": 0.1}
    return target, *peer.inverse_problem(matrix, data, 0.1), truth


def contenders(name, sampler, d):
    """Each is a function, and the number of steps that a call of it makes."""
    jax = peer.double_precision_jax()
    target, log_density, precision, start = problem(name, d)
    usual = {"rwm": 2.38**2 / d, "mala": 1.65**2 / d ** (1 / 3)}
    h, steps = 1.0 if name == "lasso" else usual.get(sampler, 1.0), 100_000_000 // (d + 90)

    def ours(criteria):
        keys = {"dimension": d, "h": h, "start": start, "burn_in": 0, "draws": steps}
        record = {"coordinates": list(range(min(d, peer.RECORDED)))}
        return lambda: chainsweep.sample(
            target=target, sampler=sampler, record=record, criteria=criteria, **keys
        )

    def theirs(chains):
        kernel = peer.algorithm(sampler, log_density, h, precision)

        def chain(key):
            return peer.scan(kernel, key, start, steps // 16 // chains)

        keys = jax.random.split(jax.random.key(0), chains)
        run, keys = (jax.jit(jax.vmap(chain)), keys) if chains > 1 else (jax.jit(chain), keys[0])
        return lambda: jax.block_until_ready(run(keys)), steps // 16 // chains * chains

    rng, numbers = generator(0), zeros(2**14)

    def floor():
        for _ in range(100):
            fill(rng.streams, rng.tables, LAPLACE if sampler == "imh" else NORMAL, numbers)

    return {
        "ours": (ours([]), steps),
        "checked": (ours(["radial"]), steps),
        "floor": (floor, 100 * len(numbers) / (d + 1)),
        "one": theirs(1),
        "sixteen": theirs(16),
    }


def row(name, sampler, d):
    entries = contenders(name, sampler, d)
    rates = entries["ours"][0]().attrs["acceptance"], float(entries["sixteen"][0]()[2].mean())
    assert abs(rates[0] - rates[1]) < 0.1, f"the two do not run the same chain: {rates}"
    best = dict.fromkeys(entries, np.inf)
    for _ in range(REPEATS):  # in turn, so that a busy moment falls on all alike
        for who, (run, steps) in entries.items():
            began = time.process_time()
            run()
            best[who] = min(best[who], (time.process_time() - began) / steps)
    ours = best["ours"]
    return (
        f"{sampler} on {name}, d = {d:,}",
        f"{min(best['one'], best['sixteen']) / ours:.1f}× BlackJAX; {ours * 1e9:,.0f} ns a step,"
        f" {ours / best['floor']:.1f}× the floor; criterion {best['checked'] / ours - 1:+.0%}",
    )


def measure():
    if hasattr(os, "sched_setaffinity"):  # or JAX's threads would spin on other cores
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    return [row(*workload) for workload in WORKLOADS]


if __name__ == "__main__":
    for label, result in measure():
        print(f"{label}: {result}")
