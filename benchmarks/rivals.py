"""`walnuts` and `mams` for each gradient: beside their authors' libraries, and the MAMS paper."""

import tempfile
from functools import partial
from importlib.metadata import version

import numpy as np
import peer

import chainsweep
from chainsweep.diagnostics import ess_bulk

CHAINS, BURN_IN, DRAWS = 4, 2000, 20_000
SCALES = np.geomspace(0.3, 3, 100)
# Table 1 of Robnik, Cohn-Gordon and Seljak (2025): gradients to a low error, of NUTS and of MAMS.
PAPER = [
    ({"name": "gaussian", "precision": np.geomspace(0.1, 10, 100)}, 100, "max", 19_652, 3249),
    ({"name": "ill_conditioned_gaussian"}, 100, "max", 19_652, 3249),  # the same, rotated
    ({"name": "banana"}, 2, "max", 95_519, 14_078),
    ({"name": "rosenbrock"}, 36, "mean", 161_359, 94_184),
]


def normal(x, xp=np):
    return -0.5 * xp.sum((x / SCALES) ** 2)


def rosenbrock(x, xp=np):
    return -0.5 * xp.sum((x[:5] - 1) ** 2 + (x[5:] - x[:5] ** 2) ** 2 / 0.1)


def funnel(x, xp=np):
    return -(x[0] ** 2) / 18 - 0.5 * xp.sum(x[0] + x[1:] ** 2 * xp.exp(-x[0]))


TARGETS = {normal: (100, SCALES[0]), rosenbrock: (10, 1), funnel: (10, 3)}  # d, and the sd of x[0]


def ours(sampler, density, d):
    keys = {"dimension": d, "seeds": CHAINS, "burn_in": BURN_IN, "draws": DRAWS}
    chains = chainsweep.sample(
        target=lambda x: density(x),
        sampler={"name": sampler, "preconditioned": "diagonal"},
        record={"coordinates": "all"},
        **keys,
    )
    return chains["posterior/x"].values, sum(chains.attrs["gradient_calls"])


def walnutpie(density, d, **options):
    """It does not count gradients, so a run with no draws shows those of its burn-in."""
    from walnutpie import walnuts_pyfunc

    jax, calls = peer.double_precision_jax(), []
    both = jax.jit(jax.value_and_grad(partial(density, xp=jax.numpy)))

    def counted(x):
        calls[-1] += 1
        value, gradient = both(x)
        return float(value), np.asarray(gradient)

    def chain(seed, draws):
        calls.append(0)
        lengths = {"warmup": BURN_IN, "sampling": draws}
        limits = {f"{end}_{at}_iter": n for at, n in lengths.items() for end in ("min", "max")}
        return walnuts_pyfunc(counted, num_params=d, num_chains=1, seed=seed, **limits, **options)[
            0
        ]

    draws = [[chain(seed, length) for length in (2, DRAWS // 4)][1] for seed in range(CHAINS)]
    return np.array(draws), sum(calls[1::2]) - sum(calls[::2])


def blackjax(density, d):
    jax = peer.double_precision_jax()
    from blackjax import adjusted_mclmc_find_L_and_step_size
    from blackjax.mcmc import adjusted_mclmc_dynamic as mams

    density = partial(density, xp=jax.numpy)
    kernel = mams.build_kernel(mams.make_random_trajectory_length_fn(True))

    @jax.jit
    def chain(key):
        start, lengths, tuning, sampling = jax.random.split(key, 4)
        state = mams.init(jax.random.uniform(start, (d,), minval=-2, maxval=2), density, lengths)
        state, tuned, _ = adjusted_mclmc_find_L_and_step_size(
            kernel, density, DRAWS, state, tuning, target=0.9
        )

        def step(state, key):
            state, info = kernel(
                key,
                state,
                density,
                tuned.step_size,
                inverse_mass_matrix=tuned.inverse_mass_matrix,
                integration_steps_params=(tuned.L / tuned.step_size,),
            )
            return state, (state.position, info.num_integration_steps)

        return jax.lax.scan(step, state, jax.random.split(sampling, DRAWS))[1]

    draws, steps = zip(*(chain(jax.random.key(seed)) for seed in range(CHAINS)), strict=True)
    return np.array(draws), 2 * np.sum(steps)  # McLachlan's integrator takes two gradients


def efficiency(draws, gradients, true_sd):
    """The sd shows a chain whose ESS is high only because it stays out of a neck."""
    columns = np.moveaxis(np.c_[draws, (draws - draws.mean(axis=(0, 1))) ** 2], 2, 0)
    rate = 1000 * min(map(ess_bulk, columns)) / gradients
    return f"{rate:.3g} ESS in 1,000 gradients, {draws[..., 0].std() / true_sd:.2f} of the true sd"


def beside_the_paper(folder, target, d, over, *theirs):
    samplers = [{"name": name, "preconditioned": "diagonal"} for name in ("nuts", "mams")]
    keys = {"target": target, "dimension": d, "samplers": samplers, "seeds": 32, "burn_in": 3000}
    keys |= {"budget": {"gradients": 3 * theirs[0]}, "error": {"of": "squares", "over": over}}
    summary = chainsweep.run(keys | {"record": {"coordinates": 1, "thin": 20}}, results=folder)
    found = summary.calls_to_low_error.squeeze().values / 2
    return ", ".join(
        f"{name} {own:,.0f} (the paper: {printed:,})"
        for name, own, printed in zip(("nuts", "mams"), found, theirs, strict=True)
    )


def measure():
    deep = {"max_trajectory_doublings": 10, "max_step_halvings": 10}
    samplers = {
        "walnuts": partial(ours, "walnuts"),
        f"walnutpie {version('walnutpie')}": walnutpie,
        "walnutpie with 10 doublings and halvings": partial(walnutpie, **deep),
        "mams": partial(ours, "mams"),
        f"BlackJAX {version('blackjax')}": blackjax,
    }
    rows = [
        (f"{density.__name__}, {name}", efficiency(*sampler(density, d), true_sd))
        for density, (d, true_sd) in TARGETS.items()
        for name, sampler in samplers.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        return rows + [(row[0]["name"], beside_the_paper(folder, *row)) for row in PAPER]
