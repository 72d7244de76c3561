"""The same bits on 64-bit Arm. Under qemu a sampler takes a minute to compile, so few are run."""

import hashlib
import os
import platform
import runpy
import subprocess

import numpy as np
import pytest
from needs import need
from scipy import special
from support import ROOT

import chainsweep

pytestmark = pytest.mark.aarch64
GOLDEN_RUNS = [("rwm", "gaussian"), ("mala", "lasso"), ("nuts", "inverse_problem")]
X = np.arange(120.0).reshape(40, 3) % 7 / 4 - 0.75
Y = np.arange(40) % 3 == 0


def log_density(x):
    """Sums and products that a compiler could reorder or fuse, and functions that libm has."""
    predictor, log_variance = X @ x[:3], x[3]
    likelihood = np.sum(Y * predictor - np.log1p(np.exp(predictor)))
    prior = -0.5 * np.sum(x[:3] ** 2) * np.exp(-log_variance) - 1.5 * log_variance
    return likelihood + prior - special.gammaln(2 + log_variance**2)


def hash_of_traced_draws():
    tree = chainsweep.sample(
        target=log_density, sampler="nuts", dimension=4, burn_in=200, draws=300
    )
    draws, lp = tree["posterior/x"].values, tree["sample_stats/lp"].values
    assert len(np.unique(lp)) > 200
    return hashlib.sha256(draws.tobytes() + lp.tobytes()).hexdigest()


def check_golden_hashes():
    golden = runpy.run_path(next((ROOT / "tests").rglob("test_golden.py")))
    for names in GOLDEN_RUNS:
        row = next(
            row for row in golden["GOLDEN"] if names == tuple(map(golden["name_of"], row[:2]))
        )
        golden["test_a_run_keeps_its_name_and_its_draws"](*row)


def test_arm_gives_the_golden_hashes_and_this_machines_draws_of_a_traced_model():
    need("aarch64-python")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    said = subprocess.check_output(["aarch64-python", __file__], env=environment, text=True)
    assert said.split()[-2:] == ["aarch64", hash_of_traced_draws()]


if __name__ == "__main__":
    check_golden_hashes()
    print(platform.machine(), hash_of_traced_draws())
