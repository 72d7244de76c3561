"""What made a result."""

import functools
import platform
from importlib.metadata import version

import llvmlite.binding

from chainsweep import __version__

LIBRARIES = ("numpy", "scipy", "numba", "zarr", "xarray", "distributed", "snakemake")


@functools.cache
def versions() -> dict[str, str]:
    own = {"chainsweep": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in LIBRARIES}


@functools.cache
def cpu_model() -> str:
    return f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}"
