"""A model with a primitive, by the user's route."""

import numpy as np
import pytest
from scipy import integrate, special
from support import chainsweep, write_experiment

from chainsweep import open_summary
from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment

SOLVER = """import time
from pathlib import Path
from scipy import special
def solve(x):
    if x > 1e300:
        time.sleep(0)  # which would keep any other function from being traced
    return float(Path("scale.txt").read_text()) * special.struve(0, x)
def slope(cotangent, x):
    return 3 * cotangent * special.struve(-1, x)
"""
MODEL = """import chainsweep, solver
struve = chainsweep.primitive(solver.solve, vjp=solver.slope)
def log_density(x):
    return struve(x[0]) - 0.5 * x[0] ** 2
"""


def study(folder, model=MODEL, scale=3):
    (folder / "study").mkdir(exist_ok=True)
    for name, text in {"solver.py": SOLVER, "model.py": model, "scale.txt": str(scale)}.items():
        (folder / "study" / name).write_text(text)
    keys = {"samplers": "mala", "h": 1, "dimension": 1, "burn_in": 100, "draws": 2000}
    return write_experiment(folder / "study", target="model.py", **keys)


def test_its_code_and_its_files_name_the_runs(tmp_path):
    def key(**changes):
        return load_experiment(study(tmp_path, **changes)).grid.setups[0].key

    other = MODEL.replace("solver.solve", "lambda x: solver.solve(x) + (x > 50)")
    assert key() == key() and len({key(), key(scale=2), key(model=other)}) == 3


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("special.struve(0, x[0])", "struve"),
        ("statistics.NormalDist().inv_cdf(1 / (1 + x[0] ** 2) / 2)", r"inv_cdf"),
        ("struct.unpack('d', struct.pack(\n'd', x[0]))[0]", r"struct\.pack"),
    ],
)
def test_a_refusal_names_the_line_the_function_and_the_way_out(tmp_path, call, named):
    model = (
        f"import statistics, struct\nfrom scipy import special\ndef log_density(x): return {call}"
    )
    with pytest.raises(InputError, match=rf"model.py, line 3: .*{named}.*chainsweep\.primitive"):
        load_experiment(study(tmp_path, model))


@pytest.mark.slow
def test_workers_call_it_from_its_folder_and_its_derivative_is_checked(tmp_path):
    """The mean is held to five standard errors, which chance passes once in a million."""
    done = chainsweep("run", study(tmp_path), "--workers", "1", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    summary = open_summary(tmp_path / "results/trial").squeeze()
    mass, moment = (
        integrate.quad(lambda x, k=k: x**k * np.exp(3 * special.struve(0, x) - x * x / 2), -9, 9)[0]
        for k in (0, 1)
    )
    error = summary["mcse"].mean().item() / 2  # of the mean of four seeds
    assert summary["compiled_by"] == "tracer" and summary["trusted"]
    assert abs(summary["posterior_mean"].mean() - moment / mass) < 5 * error < 0.2

    wrong = chainsweep("run", study(tmp_path, scale=2), "--workers", "1", cwd=tmp_path)
    assert wrong.returncode and "the vjp of the primitive solve" in wrong.stderr
