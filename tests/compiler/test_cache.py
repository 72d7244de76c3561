"""Compiled code is reused, is never stale, and gives the same bits on any CPU."""

import errno
import fcntl
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

import chainsweep
from chainsweep.compiler import cache, jit

PACKAGE = Path(chainsweep.__file__).parent


def python(code, **settings):
    environment = os.environ | settings
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, text=True, check=True, stdout=subprocess.PIPE
    ).stdout


@pytest.mark.slow
def test_editing_a_callee_in_another_file_recompiles(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "chainsweep", ignore=shutil.ignore_patterns("*.pyc"))
    code = (
        "import numpy as np\n"
        "from chainsweep.compiler.jit import specialise\n"
        "from chainsweep.mcmc.pointwise import _values\n"
        "from chainsweep.mcmc.targets.gaussian import GaussianDensity\n"
        "arguments = GaussianDensity(np.ones(1)), np.full((1, 1), 4.0), np.zeros(1)\n"
        "specialise(_values, *arguments)(*arguments)\n"
        "print('potential', -arguments[-1][0])"
    )

    def run():
        options = {
            "PYTHONPATH": str(tmp_path),
            "NUMBA_DEBUG_CACHE": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        output = python(code, NUMBA_CACHE_DIR=str(tmp_path / "cache"), **options)
        return output.split("potential ")[-1].strip(), "data loaded" in output

    assert run() == ("8.0", False)
    assert run() == ("8.0", True)
    callee = copy / "compiler/simd/vectors.py"
    callee.write_text(callee.read_text().replace("weight * x * x", "weight * x + x"))
    assert run() == ("4.0", False)


@pytest.mark.parametrize(
    "line",
    [
        "def f():\n    from chainsweep.toy.callee import g",
        "try:\n    pass\nexcept ImportError:\n    import chainsweep.toy.callee as c",
        "if x:\n    pass\nelse:\n    from . import callee",
        "x = 1; from ..toy.callee import (\n    g,  # (a comment)\n)",
    ],
)
def test_an_import_counts_however_it_is_written(tmp_path, monkeypatch, line):
    def hash_with(callee):
        (tmp_path / "chainsweep/toy/callee.py").write_text(callee)
        for name in ("_source", "_imports", "source_hash"):
            monkeypatch.setattr(cache, name, functools.cache(getattr(cache, name).__wrapped__))
        return cache.source_hash("chainsweep.toy.caller")

    (tmp_path / "chainsweep/toy").mkdir(parents=True)
    (tmp_path / "chainsweep/toy/caller.py").write_text(line)
    monkeypatch.setattr(cache, "SOURCE_ROOT", tmp_path)
    assert hash_with("g = 1") == hash_with("g = 1") != hash_with("g = 2")


def double(x):
    return 2 * x


def loads_from_disk():
    compiled = cache.dispatcher(double, "a test")
    assert (compiled(2), compiled(0.25)) == (4, 0.5)
    return sum(compiled.stats.cache_hits.values()) == 2


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "job1"))
    return tmp_path


def test_jobs_with_their_own_temporary_folders_and_no_locks_share_code(home, monkeypatch):
    def flock(*_):
        raise OSError(524, "as on a Cray")

    monkeypatch.setattr(fcntl, "flock", flock)
    assert not loads_from_disk()
    monkeypatch.setattr(tempfile, "tempdir", str(home / "job2"))
    assert loads_from_disk()


def test_a_home_that_cannot_be_written_is_passed_over(home):
    (home / ".cache").touch()  # stops root too, as a mode would not
    assert not loads_from_disk()
    assert loads_from_disk()
    assert cache.cache_folder().parent == home / "job1"


def test_code_that_cannot_be_saved_is_used_all_the_same(home, monkeypatch):
    def replace(*_):
        raise OSError(errno.EDQUOT, "over quota")

    monkeypatch.setattr(os, "replace", replace)
    assert not loads_from_disk()


def zeroed(content):
    middle = len(content) // 2
    return content[:middle] + bytes(len(content) // 8) + content[middle + len(content) // 8 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "one byte short": lambda content: content[:-1],
    "partly zeroed": zeroed,
    "one bit flipped": lambda content: content[:-20] + bytes([content[-20] ^ 1]) + content[-19:],
}


@pytest.mark.parametrize("ending", ["nbi", "nbc", "sha256"])
def test_a_damaged_file_is_compiled_again_and_then_reused(home, ending):
    def hits():
        compiled = cache.dispatcher(lambda x: 2 * x, "a test")
        assert compiled(2) == 4
        return compiled.stats.cache_hits.total()

    assert (hits(), hits()) == (0, 1)
    (file,) = cache.cache_folder().rglob(f"*.{ending}")
    for name, damage in DAMAGE.items():
        file.write_bytes(damage(file.read_bytes()))
        assert (hits(), hits()) == (0, 1), name
    file.unlink()
    assert (hits(), hits()) == (0, 1)


def test_the_loop_counts_no_references():
    """The switch is private to Numba; without it a small step would be far slower."""

    def allocates(length):
        return np.zeros(length).sum()

    assert numba.njit(allocates)(3) == 0
    with pytest.raises(numba.core.errors.NumbaError):
        jit.specialise(allocates, 3)


EVERY_BUILT_IN = """
import hashlib
import numpy as np
import chainsweep
matrix = np.arange(5.0 * 37).reshape(5, 37) ** 2 % 7 / 3 - 1
data = {"A": matrix, "y": [3, -2, 1, 0, 5]}
cases = {
    "inverse_problem": ["ei_mala", "pcn", {"name": "mala", "h": "auto"}, "barker", "nuts"],
    "lasso": ["imh", "rejection", "gibbs", "mixture_gibbs", "proximal_mala", "myula"],
    "cauchy": [{"name": "rwm", "preconditioned": "auto"}],
    "perturbed_gaussian": ["hmc"],
    "gaussian": ["mala"],
}
for name, samplers in cases.items():
    target = {"name": name, **(data if name in ("inverse_problem", "lasso") else {})}
    for sampler in samplers:
        start = "stationary" if sampler == "pcn" else "far"
        keys = dict(dimension=37, h=0.05, burn_in=400, draws=2000, start=start)
        tree = chainsweep.sample(target=target, sampler=sampler, **keys)
        x, lp = tree["posterior/x"].values, tree["sample_stats/lp"].values
        print(name, sampler, hashlib.sha256(x.tobytes() + lp.tobytes()).hexdigest())
print(chainsweep.diagnostics.table_statistics(np.ascontiguousarray(x[0].T)).tobytes().hex())
"""


@pytest.mark.slow
def test_native_and_generic_builds_give_the_same_traces():
    plainest = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2",
    }
    native = python(EVERY_BUILT_IN).splitlines()
    assert len(native) == 15
    assert python(EVERY_BUILT_IN, **plainest).splitlines() == native
