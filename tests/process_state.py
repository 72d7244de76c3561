"""Print, as JSON, what importing chainsweep and then running it change in a fresh process."""

import ast
import gc
import importlib.util
import json
import logging
import os
import random
import signal
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path

# These run only in processes that chainsweep itself starts.
OWN_PROCESSES = {"chainsweep.__main__", "chainsweep.sweep.warm"}
# These import a library, and only once a user's model has done so.
AFTER_A_LIBRARY = "jax_numpy", "jaxpr_rules", "numpyro", "pymc", "pytensor_rules"
PACKAGE = Path(importlib.util.find_spec("chainsweep").origin).parent
SOURCES = [file for file in sorted(PACKAGE.rglob("*.py")) if "bundle" not in file.parent.parts]
MODEL = "import numpy as np\ndef log_density(x): return -0.5 * np.sum(x**2)\n"
WALK = "def propose(x, h, target, rng): return x + h * rng.standard_normal(len(x)), 0.0\n"

audit_hooks = []
sys.addaudithook(lambda event, _: event == "sys.addaudithook" and audit_hooks.append(event))


def import_libraries():
    """Import all that chainsweep's sources do, so that what those change is not put down to it."""
    for node in (node for file in SOURCES for node in ast.walk(ast.parse(file.read_bytes()))):
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        if is_import and "chainsweep" not in (line := ast.unparse(node)):
            with suppress(ImportError, SyntaxError):
                exec(line, {})
    xarray = sys.modules["xarray"]
    xarray.decode_cf(xarray.Dataset())  # xarray adds a warnings filter whenever it opens data


def state():
    import dask.config
    import matplotlib
    import numba
    import numcodecs.blosc
    import numpy as np
    import pandas as pd
    import threadpoolctl
    import xarray as xr
    import zarr

    loggers = {"": logging.root} | logging.root.manager.loggerDict
    groups = {
        "environment": os.environ,
        "warnings filter": dict.fromkeys(warnings.filters, "set"),
        "signal": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "logger": {
            name: (at.level, at.handlers, at.filters, at.propagate)
            for name, at in loggers.items()
            if isinstance(at, logging.Logger) and (at.level or at.handlers or at.filters)
        },
        "matplotlib": dict(dict.items(matplotlib.rcParams)),  # so that no backend is chosen
        "dask": dask.config.config,
        "numba": {name: at for name, at in vars(numba.config).items() if name.isupper()},
        "xarray": xr.get_options(),
        "zarr": zarr.config.to_dict(),
        "threads of": {at["filepath"]: at["num_threads"] for at in threadpoolctl.threadpool_info()},
        "": {
            "audit hooks": audit_hooks,
            "blosc": (numcodecs.blosc.use_threads, numcodecs.blosc.get_nthreads()),
            "folder": Path.cwd(),
            "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), gc.callbacks),
            "hooks": (sys.excepthook, threading.excepthook, warnings.showwarning, os._exit),
            "imports": (sys.path, sys.meta_path, sys.path_hooks),
            "numpy": (np.geterr(), np.geterrcall(), np.get_printoptions()),
            "pandas": pd.describe_option(_print_desc=False),
            "generators": (random.getstate(), np.random.get_state()),
            "streams": (sys.stdout, sys.stderr),
            "sys": (sys.getrecursionlimit(), sys.getswitchinterval(), sys.gettrace()),
        },
    }
    return {f"{name} {key}": repr(at) for name, each in groups.items() for key, at in each.items()}


def changes(before):
    now = state()
    return {
        key: [before.get(key, "")[:300], now.get(key, "")[:300]]
        for key in before.keys() | now.keys()
        if before.get(key) != now.get(key)
    }


if __name__ == "__main__":
    import_libraries()
    before = state()
    for file in SOURCES:
        parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        if name not in OWN_PROCESSES and file.stem not in AFTER_A_LIBRARY:
            importlib.import_module(name)
    found = {"import": changes(before)}

    Path("model.py").write_text(MODEL)
    Path("walk.py").write_text(WALK)
    keys = {"target": "model.py", "samplers": "walk.py", "dimension": 1, "h": 2, "seeds": 2}
    for workers in 0, 1:
        before = state()
        sys.modules["chainsweep"].run(keys | {"draws": 200 + workers}, workers=workers)
        found[f"run with {workers} workers"] = changes(before)
    Path("changes.json").write_text(json.dumps(found, indent=1))
