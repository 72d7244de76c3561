"""The library versions and the processor that made a result."""

import functools
import platform
import re
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding
import numba

from chainsweep._version import __version__

LIBRARIES = ("numpy", "scipy", "numba", "zarr", "xarray", "distributed", "snakemake")


@functools.cache
def versions() -> dict[str, str]:
    own = {"chainsweep": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in LIBRARIES}


@functools.cache
def cpu_model() -> str:
    """The processor's own name where the system gives it, and what code is compiled for."""
    listing = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", listing.read_text() if listing.exists() else "")
    compiled_for = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    return f"{names[0] if names else platform.machine()} ({compiled_for})"
