"""Users' code that never returns while the driver loads or tries it."""

import subprocess
import sys
import time

import pytest
from support import write_experiment

from chainsweep.errors import InputError
from chainsweep.experiment.load import load_experiment
from chainsweep.usercode.calling import hangs
from chainsweep.usercode.calling.hangs import naming_hangs, trial_timeout

SPIN = "def spin():\n    while True: pass\n"


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ("x = 1\nwhile x: pass", r"while loading, in <module> \(t\.py, line 2\)"),
        ("def log_density(x):\n    while True: pass", r"in log_density \(t\.py, line 2\)"),
        (
            f"{SPIN}def log_density(x): return -x @ x\ndef start(dimension, rng): spin()",
            r"in spin \(t\.py, line 2\)",
        ),
    ],
)
def test_an_endless_loop_is_bad_input_that_names_its_place(tmp_path, source, place):
    (tmp_path / "t.py").write_text(source)
    file = write_experiment(tmp_path, target="t.py", samplers="rwm", dimension=1, h=1, timeout=1)
    with pytest.raises(InputError, match=rf"{place}, made no progress for 1 s \(`timeout`\)"):
        load_experiment(file)


def test_the_limit_is_on_each_call_and_without_one_a_stall_is_only_named(monkeypatch, capsys):
    def slow(seconds):
        time.sleep(seconds)

    with trial_timeout(0.5), naming_hangs("the trial"):
        for _ in range(40):
            exec("slow(0.02)", {"slow": slow, "__name__": None})  # as Snakemake's frames have
    monkeypatch.setattr(hangs, "STALL_SECONDS", 0.5)
    said = []

    def wait_until_named():
        while not any(said):
            said.append(capsys.readouterr().err)
            time.sleep(0.05)

    with trial_timeout(None), naming_hangs("the trial"):
        wait_until_named()
    assert "".join(said).startswith("the trial, in wait_until_named (test_hangs.py, line")


def test_code_that_holds_the_gil_ends_the_process_with_its_traceback(tmp_path):
    (tmp_path / "t.py").write_text(
        "import ctypes\n"
        "from chainsweep.usercode.calling import hangs\n"
        "def log_density(): ctypes.PyDLL(None).sleep(600)\n"
        "hangs.STUCK_SECONDS = 0.5\n"
        "with hangs.trial_timeout(1), hangs.naming_hangs('the trial'): log_density()\n"
    )
    done = subprocess.run([sys.executable, "t.py"], cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 1
    assert b't.py", line 3 in log_density' in done.stderr
