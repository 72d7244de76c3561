"""Only `store/` knows what is on disk, and only its `legacy.py` what used to be."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import chainsweep

SOURCE = Path(chainsweep.__file__).parent
# Each rule is a pattern, the only place where it may occur, and a line that would break it.
RULES = {
    "a path in a shared folder": (
        r"results\.(runs|problems|partial|damaged|root)( /|\.r?glob|\.iterdir)",
        "store/",
        "Checkpoints(results.partial / run_id)",
    ),
    "a file's name": (
        r'"(manifest\.json|summary\.zarr|runs\.csv|\.chainsweep|\.cluster|\.zarr\.zip)"',
        "store/",
        'folder / "manifest.json"',
    ),
    "a stored spelling": (
        r'format_version|\["groups"\]|stamp\.split',
        "store/",
        'manifest["groups"]',
    ),
    "a stored file's encoding": (
        r"(import|from) (zarr|numcodecs)\b|(open|to)_zarr\(|store\.(zipped|archive)\b",
        "store/",
        "xr.open_zarr(path)",
    ),
    "the first format": (r"(?i)format 1\b|\b0\.1\.0\b", "store/legacy.py", "# format 1 has none"),
}


@pytest.mark.parametrize(("pattern", "home", "example"), RULES.values(), ids=RULES)
def test_it_is_known_in_one_place(pattern, home, example):
    assert re.search(pattern, example)
    names = (file.relative_to(SOURCE).as_posix() for file in SOURCE.rglob("*.py"))
    found = {
        name: match[0]
        for name in names
        if not name.startswith(home)
        if (match := re.search(pattern, (SOURCE / name).read_text("utf-8")))
    }
    assert not found


BLOSC = """
import io, numpy as np, psutil
from numcodecs import blosc
from chainsweep.store.zipped import ZipWriter
import chainsweep.store.garbage

assert blosc.use_threads is None
values, written = np.random.default_rng(0).integers(9, size=2**21) * 1.0, set()
threads = psutil.Process().num_threads()
for setting in None, True, False:
    blosc.use_threads = setting
    ZipWriter(file := io.BytesIO()).write_array("group/x", ["draw"], values)
    assert blosc.use_threads is setting
    written.add(file.getvalue())
assert len(written) == 1 and psutil.Process().num_threads() == threads
"""


def test_blosc_keeps_the_users_setting_and_starts_no_thread():
    subprocess.run([sys.executable, "-c", BLOSC], check=True)
