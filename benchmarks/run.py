"""Print the tables of docs/performance.md. Name some of them to run only those."""

import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from chainsweep.sweep.provenance import cpu_model, versions

TITLES = {
    "sweep": "Whole sweep",
    "commands": "Commands and calls",
    "kernel": "Kernel",
    "usercode": "Your own code",
    "posteriors": "Stan programs",
    "languages": "NumPy, PyMC and NumPyro",
    "studies": "Simulation studies",
    "rivals": "Rivals",
    "models": "Hard models",
    "metrics": "The default metric against the diagonal one",
    "gradients": "Gradients",
    "solvers": "Solvers",
    "ess": "Statistics",
    "trust": "Sound cells not trusted",
    "scale": "Scale",
}


def measure(name):
    return import_module(name).measure()


if __name__ == "__main__":
    print(cpu_model(), *(f"{name} {version}" for name, version in versions().items()), sep=", ")
    for name in sys.argv[1:] or TITLES:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # none inherits another's state
            rows = fresh.submit(measure, name).result()
        print(f"\n| {TITLES[name]} | Result |\n|---|---|")
        print(*(f"| {label} | {result} |" for label, result in rows), sep="\n", flush=True)
