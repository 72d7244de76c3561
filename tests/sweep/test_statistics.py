import numpy as np
from support import SMALL, sweep

from chainsweep import open_trace
from chainsweep.diagnostics import ess_bulk, rhat
from chainsweep.store import runs


def test_a_run_in_pieces_has_the_statistics_of_its_draws(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "PIECE_ENTRIES", 150)
    monkeypatch.setattr(runs, "CHUNK_ENTRIES", 100)
    summary = sweep(tmp_path, **SMALL | {"h": 1, "record": {"functions": "norm2"}}).squeeze()
    trace = open_trace(tmp_path / "results/trial")
    x = trace["posterior/x"].values
    columns = [*x.transpose(2, 0, 1), (x * x).sum(axis=2), trace["sample_stats/lp"].values]
    means = np.mean(columns[:-1], axis=2).T
    np.testing.assert_allclose(summary["posterior_mean"], means, atol=1e-12)
    least = [min(ess_bulk(column[[seed]]) for column in columns) for seed in range(2)]
    np.testing.assert_allclose(summary["ess"], least)
    np.testing.assert_allclose(summary["rhat"], max(map(rhat, columns)))


def test_a_stuck_run_takes_the_worst_numbers(tmp_path):
    summary = sweep(tmp_path, **SMALL | {"h": 1e12, "start": 0})
    assert (summary["status"] == "stuck").all()
    assert all((summary[name] == 0).all() for name in ("ess", "ess_bulk", "ess_tail", "ess_lp"))
    assert all(np.isposinf(summary[name]).all() for name in ("mcse", "rhat"))


def test_a_flat_density_is_judged_by_its_coordinates(tmp_path):
    (tmp_path / "box.py").write_text(
        "import numpy as np\n"
        "def log_density(x):\n    return 0.0 if np.abs(x).max() < 2 else -np.inf\n"
    )
    summary = sweep(tmp_path, **SMALL | {"target": "box.py", "start": 0})
    assert summary["ess"].equals(summary["ess_bulk"].min("coordinate"))
    assert (summary["ess"] > 0).all()
    assert np.isfinite(summary["rhat"]).all()
