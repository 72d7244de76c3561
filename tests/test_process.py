"""chainsweep leaves its user's process as it was."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_neither_importing_any_module_nor_a_sweep_changes_the_process(tmp_path):
    script = Path(__file__).with_name("process_state.py")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    changes = json.loads((tmp_path / "changes.json").read_text())
    assert changes == {"import": {}, "run with 0 workers": {}, "run with 1 workers": {}}
