"""`data: FILE`, whose entries a user's functions take by name."""

import json
import re

import numpy as np
import pytest

from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid

MODEL = "def log_density(x, {}): return -x @ x"


def keys_of(folder, data, arguments, source=MODEL, **typed):
    (folder / "t.py").write_text(source.format(arguments))
    target = {"name": "t.py", "data": data, **typed}
    grid = build_grid({"target": target, "samplers": "rwm", "h": 1, "dimension": 1}, folder)
    return grid.setups[0].target.user.keys


@pytest.mark.parametrize("file", ["d.json", "utf16.json", "d.npz", "d.csv"])
def test_entries_arrive_by_name_and_whole_numbers_stay_whole(tmp_path, file):
    entries = {"group": [2, 0, 1], "y": [0.5, -1, 3], "note": ["a", "b", "c"]}
    (tmp_path / "d.json").write_text(json.dumps(entries), "utf-8-sig")
    (tmp_path / "utf16.json").write_text(json.dumps(entries), "utf-16")
    np.savez(tmp_path / "d.npz", **entries | {"group": np.uint8(entries["group"])})
    (tmp_path / "d.csv").write_text("Group;y;note\r\n2;0,5;a\r\n0;-1;b\r\n1;3;c\r\n")
    keys = keys_of(tmp_path, file, "group, y, other=1")
    assert {name: (value.dtype, value.tolist()) for name, value in keys.items()} == {
        "group": (np.int64, entries["group"]),
        "y": (float, entries["y"]),
    }


@pytest.mark.parametrize("kind", [np.complex64, np.complex128])
def test_complex_entries_keep_both_parts(tmp_path, kind):
    z = np.array([1 + 2j, 0.5 - 1j], kind)
    np.savez(tmp_path / "d.npz", z=z, gain=z[0])
    np.save(tmp_path / "w.npy", z)
    for data, w in ("d.npz", "w.npy"), ({"z": z, "gain": z[0]}, z):
        keys = keys_of(tmp_path, data, "z, gain, w", w=w)
        assert keys["z"].dtype == keys["w"].dtype == complex
        assert [*keys["z"], *keys["w"], keys["gain"]] == [*z, *z, z[0]]


def test_stans_numbers_and_a_typed_key_that_comes_first(tmp_path):
    (tmp_path / "d.json").write_text('{"N": 2, "s": 1.0, "X": [[1, "-Inf"], [2, 3]], "k": 1}')
    keys = keys_of(tmp_path, "d.json", "N, s, X, k", k=7)
    assert [(type(keys[name]), keys[name]) for name in "Nsk"] == [(int, 2), (float, 1), (int, 7)]
    assert keys["X"].tolist() == [[1, -np.inf], [2, 3]]


def test_a_function_that_names_data_gets_all_of_it(tmp_path):
    (tmp_path / "d.csv").write_text("a,scale\n1,5\n7,4\n")
    keys = keys_of(tmp_path, "d.csv", "data, scale=1")
    assert list(keys) == ["data"]
    assert keys["data"].dtype == float and keys["data"].tolist() == [[1, 5], [7, 4]]
    (tmp_path / "d.json").write_text('{"a": 3}')
    source = "def log_density(x, data): return -x @ x * {}"
    assert keys_of(tmp_path, "d.json", "data['a']", source)["data"] == {"a": 3}
    assert keys_of(tmp_path, "d.json", "len(open(data).read())", source)["data"] == "d.json"


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("d.json", '{"yy": 1}', "unknown entry 'y'; did you mean 'yy'"),
        ("d.json", '{"y": [1, {}]}', "y: expected numbers or text"),
        ("d.json", '{"y": [[1], [2, 3]]}', "y: its rows differ in length"),
        ("d.json", '{"y": 1, "y": 2}', "'y' is used twice"),
        ("d.json", '{"y": 1,\n}', "not JSON"),
        ("d.json", '[{"y": 1}]', "expected named entries"),
        ("d.json", "[" * 100_000, "recursion"),
        ("d.npz", "y", "not a set of arrays"),
        ("d.csv", "1.5,2\n3,4\n", "d.csv has no names"),
        ("d.csv", "y;z\n1,234;2\n7;4\n", "row 2, column 1 ('y'): '1,234' can be misread"),
        ("d.csv", "y,z\n123456789012345678,2\nNA,4\n", "row 3, column 1 ('y'): 'NA'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, file, text, message):
    (tmp_path / file).write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        keys_of(tmp_path, file, "y")


def test_a_pickle_is_never_loaded_and_unused_data_are_refused(tmp_path):
    np.savez(tmp_path / "d.npz", y=np.array([{}], object))
    with pytest.raises(InputError, match="y: not an array of numbers"):
        keys_of(tmp_path, "d.npz", "y")
    with pytest.raises(InputError, match="no function of t.py names it"):  # noqa: RUF043
        keys_of(tmp_path, "d.npz", "z=1")
