"""A large table is parsed once, and gives what parsing it would."""

import os

import numpy as np
import pytest

from chainsweep.errors import InputError
from chainsweep.experiment.tables import cached, files
from chainsweep.experiment.tables.named import NamedData
from chainsweep.experiment.tables.regression import regression
from chainsweep.usercode.inspection.file_tracking import watching

TEXT = "y;a;A;b\n1,5;2;1;7\n2,5;3;0;1\n0,5;9;4;4\n4,25;1;2;6\n"


@pytest.fixture
def parses(tmp_path, monkeypatch):
    """Every table counts as large, and has a cache of its own. Lists the times it is parsed."""
    seen, read_text = [], files.read_text
    monkeypatch.setattr(files, "SLOW_BYTES", 0)
    monkeypatch.setattr(files, "read_text", lambda source: seen.append(1) or read_text(source))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "t.csv").write_text(TEXT)
    return seen


def entries(folder):
    return sorted(folder.glob("cache/*/tables/*"))


def all_readings(folder):
    named = NamedData("t.csv", folder)
    parts = [named.entry("b"), named.reading, named.entry("Y"), named.reading, named.entry("A")]
    parts += [*regression("t.csv", folder, "y", None, True), *files.read_array("t.csv", folder)]
    return [(at.dtype, at.strides, at.tolist()) if np.ndim(at) > 1 else repr(at) for at in parts]


def test_a_second_reading_parses_nothing_and_gives_the_same(tmp_path, parses, monkeypatch):
    first = all_readings(tmp_path)
    parses.clear()
    with watching() as opened:
        assert all_readings(tmp_path) == first
    assert not parses
    assert opened == {tmp_path / "t.csv"}
    assert all(not at.stat().st_mode & 0o077 for at in entries(tmp_path))
    monkeypatch.setattr(files, "SLOW_BYTES", 10**9)
    assert all_readings(tmp_path) == first


def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path, parses):
    file = tmp_path / "t.csv"
    before = file.stat()
    assert files.read_array("t.csv", tmp_path).values[2, 1] == 9
    file.write_text(TEXT.replace("9", "8"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert files.read_array("t.csv", tmp_path).values[2, 1] == 8
    assert len(files.read_array({"file": "t.csv", "skip_footer": 1}, tmp_path).values) == 3


def test_an_edit_between_two_questions_is_refused(tmp_path, parses):
    files.read_table("t.csv", tmp_path)
    table = files.read_table("t.csv", tmp_path)
    (tmp_path / "t.csv").write_text(TEXT.replace("9", "8"))
    with pytest.raises(InputError, match="changed while"):
        table.numbers()


@pytest.mark.parametrize("damage", ["flip", "cut", "swap"])
def test_a_damaged_entry_is_made_again(tmp_path, parses, damage):
    first = all_readings(tmp_path)
    held = [at.read_bytes() for at in entries(tmp_path)]
    for number, (at, content) in enumerate(zip(entries(tmp_path), held, strict=True)):
        flipped = content[:-1] + bytes([content[-1] ^ 1])
        at.write_bytes({"flip": flipped, "cut": content[:9], "swap": held[number - 1]}[damage])
    assert all_readings(tmp_path) == first
    assert [at.read_bytes() for at in entries(tmp_path)] == held


def test_the_cache_is_bounded_and_keeps_no_refusal(tmp_path, parses, monkeypatch):
    monkeypatch.setattr(cached, "MOST_BYTES", 1000)
    for number in range(8):
        (tmp_path / "t.csv").write_text(TEXT.replace("9", str(number)))
        files.read_array("t.csv", tmp_path)
        assert 0 < sum(at.stat().st_size for at in entries(tmp_path)) <= 1000
    (tmp_path / "t.csv").write_text(TEXT.replace("9", "?"))
    for _ in range(2):
        with pytest.raises(InputError, match="row 4, column 2"):
            files.read_array("t.csv", tmp_path)
