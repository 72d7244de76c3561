"""When a command starts workers, and how its experiments share them."""

import time
from contextlib import contextmanager

import pytest
from support import SMALL, write_experiment

from chainsweep.compiler.jit import jit
from chainsweep.pipeline.display import terminal
from chainsweep.sweep import workers
from chainsweep.sweep.dask.inline import InlinePool

TINY = SMALL | {"seeds": 2, "draws": 200}


@pytest.fixture
def pools(monkeypatch):
    """Lists the timeout of each map of each pool that is opened. The runs are made here."""
    opened = []

    class Noting(InlinePool):
        def with_timeout(self, seconds):
            opened[-1].append(seconds)
            return self

    @contextmanager
    def open_pool(cluster, results, notify, **_):
        opened.append([])
        yield Noting(None, notify)

    monkeypatch.setattr(workers, "open_pool", open_pool)
    monkeypatch.setattr(workers, "START_SECONDS", 1e4)  # more than compiling can take
    return opened


@pytest.mark.parametrize(
    ("keys", "options", "starts"),
    [({}, [], 0), ({}, ["--workers=2"], 1), ({"timeout": 50}, [], 1), ({"target": "t.py"}, [], 1)],
)
def test_only_a_little_built_in_work_is_done_without_workers(
    command, tmp_path, pools, keys, options, starts
):
    (tmp_path / "t.py").write_text("def log_density(x):\n    return -x @ x / 2\n")
    command("sample", write_experiment(tmp_path, **TINY | keys), *options)
    assert len(pools) == starts


def test_work_that_outlasts_its_guess_goes_to_workers(monkeypatch):
    clock, shared = iter(range(100)), workers.Workers(None, optional=True)
    monkeypatch.setattr(workers, "time", type("", (), {"thread_time": lambda: next(clock)}))
    shared.notify, asked = print, []
    pool = workers._Deferred(shared, lambda: asked.append(1) or InlinePool(None, print), True)
    outcomes = pool.map(lambda _, item: (item, len(asked)), None, "abcd", [0.01] * 4)
    assert list(outcomes) == [(0, ("a", 0)), (1, ("b", 0)), (2, ("c", 1)), (3, ("d", 1))]


def test_experiments_share_a_pool_but_not_a_timeout(command, tmp_path, pools):
    files = []
    for name, timeout in ("a", 50), ("b", 70):
        keys = TINY | {"name": name, "timeout": timeout, "draws": 200 + timeout}
        files.append(write_experiment(tmp_path, **keys).rename(tmp_path / f"{name}.yaml"))
    command("sample", *files)
    assert pools == [[50, 50, 70, 70]]


def test_compiling_is_announced_once_and_only_when_it_happens():
    said, double = [], jit(lambda x: 2 * x)
    pool = InlinePool(None, said.append)
    assert [*pool.map(lambda _, x: double(x), None, [3, 4], [1, 1])] == [(0, 6), (1, 8)]
    assert said == ["3 is compiling its code, for later ones too."]


def test_a_long_wait_is_announced_and_a_short_one_is_not(monkeypatch):
    said = []
    monkeypatch.setattr(terminal, "say", said.append)
    monkeypatch.setattr(terminal, "PATIENT_SECONDS", 1e4)
    with terminal.if_slow("drawing"):
        pass
    assert not said
    monkeypatch.setattr(terminal, "PATIENT_SECONDS", 0)
    with terminal.if_slow("drawing"):
        while not said:
            time.sleep(0.01)
    assert said[0].startswith("drawing (")


def test_a_log_is_told_of_a_wait_in_which_nothing_finishes(monkeypatch):
    def outcomes():
        while not said:
            time.sleep(0.01)
        yield from "ab"

    said = []
    monkeypatch.setattr(terminal, "say", said.append)
    monkeypatch.setattr(terminal, "PATIENT_SECONDS", 0.01)
    assert list(terminal.Progress("study").track(outcomes(), 2, "runs")) == ["a", "b"]
    assert said[0].startswith("study: runs 0/2 (") and "study: runs 2/2" in said
