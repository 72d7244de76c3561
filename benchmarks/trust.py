"""How often a sound cell that has mixed is nonetheless not trusted.

Each workload is one sweep over copies of a problem, which differ only in their random numbers.
The lengths leave most cells with an ESS of 400 to 4,000, where errors are hardest to estimate.
An argument such as 0.1 runs that share of the copies.
"""

import json
import math
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import chainsweep
from chainsweep.summary.trust import LEAST_ESS

COPIES, REAL_COPIES = 100, 30
SHARED = Path(__file__).resolve().parents[2] / "shared"  # real posteriors are skipped without it
MODELS = {
    "logistic": """
rng = np.random.default_rng(0)
design = rng.standard_normal((40, 3))
outcomes = 1.0 * (rng.logistic(size=40) < design @ np.array([1.0, -1.0, 0.5]))

def log_density(x, copy):
    odds = design @ x
    return np.sum(outcomes * odds - np.log1p(np.exp(odds))) - np.sum(x * x) / 20
""",
    "student": """
def log_density(x, copy):
    return -3 * np.sum(np.log1p(x * x / 5))

def draw(dimension, rng):
    return rng.standard_t(5, dimension)
""",
    "gamma": """
def log_density(x, copy):
    return np.sum(3 * np.log(x) - x)  # NaN below 0

def start(dimension, rng):
    return 1 + 5 * rng.random(dimension)
""",
}
HMC = {"name": "hmc", "steps": 4, "draws": 1500}
WORKLOADS = {  # the target, the key that tells its copies apart, the dimension and the draws
    "Gaussian, d = 3": ("gaussian", "precision", 3, 2000),
    "Gaussian, d = 40": ("gaussian", "precision", 40, 4000),
    "Lasso, d = 4": ("lasso", "noise", 4, 6000),
    "Logistic regression, d = 3": ("logistic.py", "copy", 3, 3000),
    "Student's t with 5 degrees of freedom, d = 3": ("student.py", "copy", 3, 6000),
    "Gamma with NaN outside its support, d = 2": ("gamma.py", "copy", 2, 4000),
}
UNMIXED = "ESS over all seeds|R-hat|had not settled|undetermined"


def refusals(keys):
    with tempfile.TemporaryDirectory() as folder:
        for name, source in MODELS.items():
            Path(folder, f"{name}.py").write_text(f"import numpy as np\n{source}")
        file = Path(folder, "trust.yaml")
        file.write_text(json.dumps(keys))
        summary = chainsweep.run(file, Path(folder, "results"))
    texts, ess = (summary[name].values.ravel() for name in ("trust_reason", "total_ess"))
    # A cell that fails an earlier stage gives only that reason, even if it has not mixed.
    reasons = [text for text in texts[~(ess < LEAST_ESS)] if not re.search(UNMIXED, text)]
    alarms = Counter(re.sub(r"[-\d.,]*\d%?", "N", text.split(";")[0]) for text in reasons if text)
    causes = "".join(f"; {count} as {text}" for text, count in alarms.most_common(5))
    return f"{alarms.total()} of {len(reasons)} cells ({len(texts) - len(reasons)} unmixed){causes}"


def workloads(share):
    """With that share of the usual number of copies."""
    near_one = {"sweep": [1 + 1e-9 * copy for copy in range(math.ceil(share * COPIES))]}
    for label, (name, key, dimension, draws) in WORKLOADS.items():
        samplers = [{"name": "rwm", "draws": draws * max(dimension // 4, 1)}, "mala", HMC]
        keys = {"target": {"name": name, key: near_one}, "dimension": dimension, "h": "auto"}
        yield label, keys | {"samplers": samplers, "burn_in": 2000, "draws": draws}
    if not SHARED.is_dir():
        return
    references = json.loads((SHARED / "posteriors/reference.json").read_text())
    data = {name: f"posteriordb/{entry['data']}" for name, entry in references.items()}
    for name, file in (data | {"german_credit": "german_credit/german_numeric.csv"}).items():
        target = {"name": f"{SHARED}/posteriors/{name}.py", "data": f"{SHARED}/data/{file}"}
        # These files take no key to spare, but a sampler's settings also seed its random numbers.
        copies = range(math.ceil(share * REAL_COPIES))
        nuts = {"name": "nuts", "target_acceptance": {"sweep": [0.8 + 1e-4 * k for k in copies]}}
        yield name, {"target": target, "samplers": nuts, "burn_in": 1000, "draws": 3000}


def measure():
    return [(label, refusals(keys)) for label, keys in workloads(1.0)]


if __name__ == "__main__":
    for label, keys in workloads(float(sys.argv[1]) if sys.argv[1:] else 1.0):
        print(f"{label}: {refusals(keys)}", flush=True)
