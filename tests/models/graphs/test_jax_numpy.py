import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy import special

pytestmark = pytest.mark.slow


def test_a_density_in_jax_is_traced_in_64_bits(write, target_of, assert_agrees):
    source = """
        import jax
        import jax.numpy as jnp

        dimension, CENTRE = 2, jnp.array([1e8 + 1, 0.1])

        @jax.jit
        def log_density(x):
            return -0.5 * jnp.sum((x - (CENTRE - jnp.array([1e8, 0]))) ** 2)
    """
    target = target_of(write("m.py", source))
    assert_agrees(target, lambda x: (-0.5 * np.sum((x - [1, 0.1]) ** 2), [1, 0.1] - x))
    assert not jax.config.jax_enable_x64


def test_what_is_not_covered_is_left_to_jax_with_its_gradient(write, target_of, assert_agrees):
    source = """
        from jax.scipy.special import zeta

        dimension = 1

        def log_density(x):
            return -zeta(3.0, 2 + x[0])
    """
    target = target_of(write("m.py", source))
    assert "zeta is not covered" in target.notice()
    assert_agrees(target, lambda x: (-special.zeta(3, 2 + x[0]), 3 * special.zeta(4, 2 + x)), "jax")


def test_a_model_in_numpy_imports_no_other_library():
    script = """if True:
        import sys, chainsweep
        chainsweep.sample(target=lambda x: -x @ x, dimension=2, sampler="nuts", draws=10)
        print(*{"jax", "lark", "numpyro", "pymc", "pytensor", "stanli"} & sys.modules.keys())
    """
    assert not subprocess.check_output([sys.executable, "-c", script], text=True).strip()
