"""Code that would end the process is named. Each crash needs a process of its own."""

import subprocess
import sys

import pytest
from support import chainsweep, write_experiment

TRY = """
import sys
from chainsweep.usercode.calling.crashes import naming_crashes
with naming_crashes("the trial"):
    exec(sys.argv[1])
exec(sys.argv[2])
"""


def attempt(inside, after=""):
    done = subprocess.run(
        [sys.executable, "-c", TRY, inside, after], capture_output=True, text=True
    )
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def log_density(x): ctypes.string_at(0)", "log_density of t.py crashed: Segm"),
        pytest.param("os.abort()", "t.py, while loading, crashed: Abort", marks=pytest.mark.slow),
    ],
)
def test_a_crash_is_bad_input_that_names_its_place(write, tmp_path, source, message):
    write("t.py", f"import ctypes, os\n{source}")
    write_experiment(tmp_path, target="t.py", samplers="rwm", dimension=1, h=1)
    done = chainsweep("run", "trial.yaml", cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "(t.py, line 3)" in done.stderr


def test_a_library_that_exits_with_status_0_is_an_error():
    status, said = attempt("import ctypes; ctypes.CDLL(None).exit(0)")
    assert status == 2
    assert "the trial ended the process" in said


def test_children_and_later_exits_are_left_alone():
    fork = "import os\nif not os.fork(): os._exit(7)\nassert os.wait()[1] >> 8 == 7"
    assert attempt(fork, "import ctypes; ctypes.CDLL(None).exit(5)") == (5, "")


@pytest.mark.slow
def test_what_a_file_holds_open_is_closed_when_a_command_ends(write, tmp_path):
    """Some libraries, such as h5py, crash at exit otherwise."""
    write("t.py", "log = open('log', 'w')\nlog.write('kept')\ndef log_density(x): return -x @ x")
    write_experiment(tmp_path, target="t.py", samplers="rwm", dimension=1, h=1)
    assert chainsweep("run", "trial.yaml", "--dry-run", cwd=tmp_path).returncode == 0
    assert (tmp_path / "log").read_text() == "kept"
