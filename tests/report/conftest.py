"""Small real sweeps, each sampled and reported at most once."""

import functools

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import sweep

from chainsweep.report.build import write_report
from chainsweep.store.summaries import read_summary

ODD_LABELS = [
    *("$a$b$", "_hidden", "<script>alert(1)</script>", "100% & #1", "=1+1", "Δείγμα", "日本語"),
    *("long" * 24, r"\frac{a}{b", "../up", "[x]"),
]
FILES = {
    "broken.py": "def propose(x, h, target, rng):\n    raise ValueError('<b>100% $bad_')\n",
    "raising.py": "def log_density(x):\n    raise ValueError('no')\n",
    "holed.py": (
        "import json\nimport numpy as np\n"
        "def log_density(x):\n    json.dumps(x.tolist())\n"
        "    return np.nan if x[0] > 4.5 else -0.5 * np.sum(x * x)\n"
    ),
}
SHORT = {"target": "gaussian", "dimension": 3, "seeds": 2, "burn_in": 300, "draws": 6000}
PAIRS = SHORT | {"dimension": [2, 6], "samplers": "mala", "h": 0.5, "burn_in": 0, "draws": 20}
EXPERIMENTS = {
    "usual": SHORT
    | {
        "dimension": [4, 16],
        "samplers": [{"name": "rwm", "h": [2, 6, 4000], "h_power": -1}, "mala"],
        "h": [0.2, 0.6],
        "seeds": 4,
        "burn_in": 1000,
        "draws": 20_000,
    },
    "lone": SHORT | {"samplers": "rwm", "h": 2, "seeds": 1, "criteria": []},
    "stuck": SHORT | {"samplers": "rwm", "h": [1e6, 1e7], "draws": 200},
    "failed": SHORT | {"samplers": "broken.py", "h": 1},
    "odd": SHORT
    | {
        "dimension": [2, 4],
        "samplers": [
            *(
                {"name": "rwm", "label": label, "h_power": -at / 10}
                for at, label in enumerate(ODD_LABELS)
            ),
            {"name": "mala", "h": 1, "record": {"thin": 10}},
        ],
        "h": [1, 3],
    },
    "stepless": SHORT | {"target": "lasso", "dimension": [3, 6], "samplers": "gibbs"},
    "holed": SHORT | {"target": "holed.py", "samplers": "rwm", "h": "auto", "start": 0},
    "proved": SHORT
    | {"target": "inverse_problem", "dimension": 10, "samplers": "ei_mala", "h": [1, 1.5, 1.9]},
    "table": {
        "target": {"name": "lasso", "data": "data.csv", "y": "y", "noise": 1, "penalty": [0.5, 4]},
        "samplers": ["gibbs", {"name": "rwm", "h": 0.04}, {"name": "myula", "h": 0.003}],
        "seeds": 3,
        "burn_in": 2000,
        "draws": 10_000,
    },
    "targets": {
        "target": [{"name": "gaussian", "dimension": [2, 4]}, "lasso", "raising.py"],
        "dimension": 3,
        "samplers": [
            "nuts",
            {"name": "rwm", "h": [1, 3], "preconditioned": [False, "diagonal"]},
            "gibbs",
        ],
        "seeds": 2,
        "burn_in": 300,
        "budget": {"calls": 10_000},
    },
    "searched": SHORT | {"samplers": "rwm", "h": "search", "extend": 3, "draws": 500},
    "meeting": PAIRS | {"coupling": {}, "seeds": 100},
    "censored": PAIRS | {"coupling": {"lag": 1, "max_steps": 4}, "seeds": 100, "dimension": 6},
    "contracting": PAIRS | {"coupling": {"kind": "synchronous", "max_steps": 50}},
}
QUICK = ("usual", "lone", "stuck", "failed")


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """From an experiment's name to its results folder."""

    @functools.cache
    def folder_of(name):
        folder, rng = tmp_path_factory.mktemp(name), np.random.default_rng(0)
        for file, code in FILES.items():
            (folder / file).write_text(code)
        columns = rng.normal(size=(40, 3))
        rows = np.c_[columns, columns @ [1, 0, -2] + rng.normal(size=40)]
        np.savetxt(
            folder / "data.csv", rows, delimiter=",", header="age,=1+1,<i>$b_,y", comments=""
        )
        sweep(folder, **EXPERIMENTS[name])
        return folder / "results" / "trial"

    return folder_of


@pytest.fixture(scope="session")
def reported(swept):
    @functools.cache
    def folder_of(name):
        write_report(swept(name))
        return swept(name)

    return folder_of


@pytest.fixture(scope="session")
def usual_summary(swept):
    return read_summary(swept("usual"))


@pytest.fixture
def summary(usual_summary):
    """A copy that the test may change."""
    return usual_summary.copy(deep=True)


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def odd_labels():
    return ODD_LABELS


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in EXPERIMENTS
    ]
)
def any_report(request, reported):
    return reported(request.param)
