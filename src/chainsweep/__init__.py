"""Sweep MCMC samplers over dimension, step size and seed."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from chainsweep._version import __version__ as __version__
from chainsweep.pipeline.process.collector import seldom_collecting

if sys.platform == "win32":  # every command and import passes here; file locks and fork need POSIX
    sys.exit("chainsweep does not run on Windows itself. Install and run it inside WSL.")

if TYPE_CHECKING:
    from chainsweep.api import export, run
    from chainsweep.compiler.primitive import primitive
    from chainsweep.compiler.scanning import scan
    from chainsweep.one_chain import sample
    from chainsweep.summary.stored import open_summary
    from chainsweep.summary.traces import open_trace

__all__ = ["export", "open_summary", "open_trace", "primitive", "run", "sample", "scan"]

# Nothing is imported until it is used, so that `--help` and each command start at once.
_HOMES = {
    "run": "api",
    "export": "api",
    "sample": "one_chain",
    "scan": "compiler.scanning",
    "primitive": "compiler.primitive",
    "open_summary": "summary.stored",
    "open_trace": "summary.traces",
    "diagnostics": "diagnostics",
    "theory": "theory",
    "errors": "errors",
    "plots": "report.plots",
}


@seldom_collecting()
def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'chainsweep' has no attribute {name!r}")
    module = import_module(f"chainsweep.{_HOMES[name]}")
    return getattr(module, name) if name in __all__ else module


def __dir__() -> list[str]:
    """What a notebook offers to complete."""
    return sorted([*_HOMES, "__version__"])
