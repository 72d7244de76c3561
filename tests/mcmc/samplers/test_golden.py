"""The names and the bits of every built-in's runs. Those at a fixed h date from 0.1.0.

If draws must change, raise the `version` of the part that changes them, which renames its runs.
Only then may a line here be rewritten. Its draws may change only if its name does.
"""

import hashlib

import pytest
from kernels import GAUSSIAN, INVERSE, LASSO, build_run

from chainsweep.mcmc.chain.chain import Chain, whole_trace
from chainsweep.mcmc.samplers.catalogue import SAMPLERS
from chainsweep.mcmc.targets.catalogue import TARGETS
from chainsweep.mcmc.targets.traced import TracedTarget

PERTURBED = {"name": "perturbed_gaussian", "omega": 3}
GOLDEN = [  # sampler, target, h, the start of the run's name, that of its draws' hash
    ("rwm", GAUSSIAN, 1.0, "47a670f1e71c", "1c144adf2640"),
    ({"name": "rwm", "preconditioned": True}, GAUSSIAN, 1.0, "be5320e1d254", "4b83eacbc9a2"),
    ("rwm", "cauchy", 4.0, "b0f10b9da78d", "520959a3ccda"),
    ("imh", LASSO, None, "d860fb6719d8", "077ca29ae1bb"),
    ("rejection", LASSO, None, "bc75fc96ecb4", "c534dbcec0dd"),
    ("mala", INVERSE, 0.4, "009496487775", "2ce3ffc2c851"),
    ({"name": "mala", "preconditioned": True}, INVERSE, 1.0, "db2bde692e5e", "ed2a48de0ac4"),
    ("mala", LASSO, 1.0, "3e9f4be4bc6b", "3febbcc354e8"),
    ("mala", PERTURBED, 1.0, "450865f56909", "cde2d1987711"),
    ("mala", "cauchy", 1.0, "2a8b666a1724", "c22a777656f4"),
    ("pcn", INVERSE, 1.0, "03045bb5d806", "65c41048a852"),
    ("ei_mala", INVERSE, 1.0, "b213b8f62e13", "93604c9c3562"),
    ("barker", GAUSSIAN, 1.0, "39fe6d1efc45", "bd55cd7a4202"),
    ("barker", INVERSE, 1.0, "c4a546afe577", "825991724734"),
    ({"name": "hmc", "steps": 3}, GAUSSIAN, 0.6, "1ca9e0d1d683", "5e3ee8c6bf3b"),
    ({"name": "hmc", "steps": 4}, LASSO, 0.3, "6d48a62a04f9", "f03072731f35"),
    ({"name": "hmc", "steps": 4}, INVERSE, 0.1, "4bc2ee93c5b9", "5b01985cc870"),
    ("proximal_mala", LASSO, 1.0, "fc5f44e5cf3d", "2d47af085d4d"),
    ("myula", LASSO, 0.3, "b127ff3785c5", "ffaa7daf054a"),
    ("gibbs", LASSO, None, "5533f51325c5", "cfdaf6259475"),
    ("mixture_gibbs", LASSO, None, "cad804038a1d", "c85bec0ff58f"),
    ({"name": "nuts", "preconditioned": False}, LASSO, 0.3, "c93b01be75d5", "b99d71d6d347"),
    ("nuts", INVERSE, "auto", "12d46ba88a3f", "ff5e2c5bd499"),
    ("rwm", GAUSSIAN, "auto", "6083743ffadf", "f94207b5fd1f"),
    ({"name": "hmc", "steps": 3}, GAUSSIAN, "auto", "3aeceb48f773", "ad61c924e6b2"),
    ({"name": "rwm", "preconditioned": "auto"}, GAUSSIAN, "auto", "c9757a5fb1bc", "48cd164dad3d"),
    ("malt", GAUSSIAN, "auto", "0449fd59c42b", "3dec2008fbab"),
    ("walnuts", GAUSSIAN, "auto", "b226077d3f12", "3cba03858dc3"),
    ("mams", GAUSSIAN, "auto", "ed46f8840772", "519ad9e33b0f"),
    ("mclmc", GAUSSIAN, "auto", "d80ecde07d8e", "9c126397db8a"),
    ("ula", GAUSSIAN, "auto", "9a68663451a8", "4d033aab34e8"),
    ("elliptical_slice", INVERSE, None, "36ce6ececa5c", "a177f25fe45f"),
    ("elliptical_slice", "cauchy", None, "2761de0c8b63", "71d9f9a3f8c1"),
    ("tempering", GAUSSIAN, "auto", "4a85b8c1c1c6", "717a7464e839"),
]
SLOW = pytest.mark.slow  # each compiles a loop


def name_of(entry):
    return entry if isinstance(entry, str) else entry["name"]


def test_every_built_in_is_pinned():
    assert {name_of(row[0]) for row in GOLDEN} == set(SAMPLERS)
    traced = {name for name, kind in TARGETS.items() if issubclass(kind, TracedTarget)}
    assert {name_of(row[1]) for row in GOLDEN} == set(TARGETS) - traced  # test_traced.py pins those


@pytest.mark.parametrize(
    ("sampler", "target", "h", "name", "bits"),
    [row if name_of(row[0]) == "rwm" else pytest.param(*row, marks=SLOW) for row in GOLDEN],
    ids=[f"{name_of(row[0])}-{name_of(row[1])}-{row[3][:4]}" for row in GOLDEN],
)
def test_a_run_keeps_its_name_and_its_draws(sampler, target, h, name, bits):
    run = build_run(target, sampler, h=h or 1.0, dimension=3, burn_in=200, draws=300, start=0.5)
    trace = whole_trace(Chain(run, probed=False))
    assert run.run_id[:12] == name
    assert (
        hashlib.sha256(trace.values[:, :3].tobytes() + trace.lp.tobytes()).hexdigest()[:12] == bits
    )
