"""What importing the report, the pipeline and the papers does to a process."""

import subprocess
import sys

SCRIPT = """
import gc, importlib, logging, pkgutil, signal, sys, warnings

def state():
    return (
        dict(dict.items(matplotlib.rcParams)), len(font_manager.fontManager.ttflist),
        gc.get_threshold(), gc.isenabled(), logging.root.handlers[:],
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
    )

import chainsweep.report.terminal
assert not {"matplotlib", "numba"} & {*sys.modules}, "the answer alone needs neither"
import matplotlib
from matplotlib import font_manager
before = state()
import chainsweep.report.build
assert not {"matplotlib.pyplot", "numba", "scipy"} & {*sys.modules}, "they are slow to import"

def load():
    for part in "report", "pipeline", "papers":
        package = importlib.import_module(f"chainsweep.{part}")
        for module in pkgutil.walk_packages(package.__path__, f"chainsweep.{part}."):
            importlib.import_module(module.name)

load()
assert state() == before

# Libraries add warnings filters of their own, so clear those and import only ours again.
ours = ("chainsweep.report", "chainsweep.pipeline", "chainsweep.papers")
for name in [name for name in sys.modules if name.startswith(ours)]:
    del sys.modules[name]
warnings.resetwarnings()
load()
assert not warnings.filters
"""


def test_importing_changes_no_setting_and_avoids_slow_libraries():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
