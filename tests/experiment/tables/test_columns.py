"""The types in which data reach a user's functions."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chainsweep
from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid
from chainsweep.experiment.tables.named import NamedData
from chainsweep.settings import digest, plain

IDS = [900719925474099301, 900719925474099302, 900719925474099303]
BLANKS = st.sampled_from(["", "NA", "NaN", "n/a", "null", "#N/A", "None"])
INTEGERS = st.integers(-(10**6), 10**6).map(str)
FLOATS = st.floats().flatmap(lambda x: st.sampled_from([repr(x), f"{x:.3e}", f"{x:.1f}"]))
FLAGS = st.sampled_from(["TRUE", "FALSE", "True", "false"])
WORDS = st.sampled_from(["oak", "red fir", '"a, b"', "T", "1_0", "2020-01-02", "<5", "é", "-"])
KINDS = [INTEGERS, FLOATS, FLAGS, WORDS, INTEGERS | FLOATS, FLOATS | WORDS, INTEGERS | FLAGS]
ENTRIES = st.sampled_from(
    [*KINDS, *(kind | BLANKS for kind in KINDS), st.integers(0, 2**64).map(str)]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("columns")


def contents(array):
    return {"U": "O"}.get(array.dtype.kind, array.dtype.kind), repr(array.tolist())


@given(ENTRIES.flatmap(lambda entries: st.lists(entries, min_size=1, max_size=6)))
def test_a_column_is_what_pandas_reads(folder, entries):
    text = "other,y\n" + "".join(f"0.5,{entry}\n" for entry in entries)
    (folder / "t.csv").write_text(text, "utf-8")
    column = NamedData({"file": "t.csv", "skip_footer": 0}, folder).entry("y")
    assert contents(column) == contents(pd.read_csv(io.StringIO(text))["y"].to_numpy())


FRAME = pd.DataFrame(
    {
        "mass": [1.5, np.nan, 2000.25],
        "litter": [4, 1000, 2],
        "male": [True, False, True],
        "ringed": [True, np.nan, False],
        "island": ["St. Kilda", "Rùm, north", "a_b"],
        "nest": ["x", np.nan, "y"],
    }
)


@pytest.mark.parametrize("file", ["a.csv", "german.csv", "a.tsv", "a.xlsx"])
def test_every_layout_gives_the_same_types(tmp_path, file):
    FRAME.to_csv(tmp_path / "a.csv")
    FRAME.to_csv(tmp_path / "a.tsv", sep="\t", index=False, na_rep="NA")
    (tmp_path / "german.csv").write_text("Vögel\n\n" + FRAME.to_csv(sep=";", decimal=","), "utf-8")
    FRAME.to_excel(tmp_path / "a.xlsx", index=False)
    data = NamedData(file, tmp_path)
    for name, column in FRAME.items():
        assert contents(data.entry(name)) == contents(column.to_numpy())
    assert "'litter' as integers, 'male' as booleans, 'ringed' as booleans with" in data.reading


def received(folder, **keys):
    (folder / "m.py").write_text("def log_density(x, y): return -x @ x")
    experiment = {"target": {"name": "m.py", **keys}, "samplers": "rwm", "h": 1, "dimension": 1}
    return build_grid(experiment, folder).setups[0].target.user.keys["y"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([1.0, 2.0]), np.array([1.0, 2.0])),
        (np.float32([0.5, 2]), np.float32([0.5, 2])),
        (np.uint8([1, 200]), np.uint8([1, 200])),
        (pd.array(IDS, "Int64"), np.array(IDS)),
        (pd.array([1, None], "Int64"), np.array([1, np.nan])),
        (pd.array([True, False], "boolean"), np.array([True, False])),
        (pd.array([True, None], "boolean"), np.array([True, np.nan], object)),
        (pd.array(["a", None], "string"), np.array(["a", np.nan], object)),
        (pd.Categorical(["b", "a"]), np.array(["b", "a"])),
        (pd.Categorical([7, 3]), np.array([7, 3])),
        (np.array(["2020-01-02"], "M8[s]"), np.array(["2020-01-02"], "M8[s]")),
    ],
)
def test_a_frame_keeps_its_types(folder, column, expected):
    found = received(folder, data=pd.DataFrame({"y": column}))
    assert (found.dtype, repr(found.tolist())) == (expected.dtype, repr(expected.tolist()))


@pytest.mark.parametrize("values", [IDS, [True, False, True], ["oak", "elm", "oak"]])
def test_ids_masks_and_text_survive_every_way_in(tmp_path, values):
    pd.DataFrame({"y": values}).to_csv(tmp_path / "y.csv", index=False)
    (tmp_path / "y.json").write_text(f'{{"y": {pd.Series(values).to_json(orient="values")}}}')
    np.savez(tmp_path / "y.npz", y=values)
    ways = [{"data": file} for file in ("y.csv", "y.json", "y.npz")] + [{"data": {"y": values}}]
    ways += [{"y": each} for each in ("y.csv", np.array(values), pd.DataFrame({"y": values}))]
    for keys in [*ways, {"y": [values]}]:
        assert repr(np.asarray(received(tmp_path, **keys)).tolist()) == repr(values)


def test_long_ids_are_never_rounded(tmp_path):
    with pytest.raises(InputError, match="row 1, column 'y'.*round its long"):  # noqa: RUF043
        received(tmp_path, data=pd.DataFrame({"y": pd.array([IDS[0], None], "Int64")}))
    with pytest.raises(InputError, match="round the long integers of column 2"):
        received(tmp_path, y=pd.DataFrame({"a": 0.5, "id": IDS}))


@pytest.mark.parametrize("repeats", [1, 100])
def test_any_change_in_data_changes_their_hash(repeats):
    dates = np.array(["2020-01-02", "2020-01-03"], "M8[D]")
    arrays = [IDS[:2], IDS[1:], [1, 0], [True, False], [1.0, 0.0], ["1", "0"], ["1", "O"], dates]
    arrays += [dates + 1, np.array(["a", np.nan], object), np.array(["b", np.nan], object)]
    hashes = {digest(plain(np.tile(each, repeats))) for each in arrays}
    assert len(hashes) == len(arrays)


MODEL = """\
import numpy as np, pandas as pd
parameters = {"mean": {}}
def log_density(mean, y, kept, kind, ring):
    rows = kept & ~np.isnan(y) & pd.notna(kind) & (kind != "chick") & (ring == ring[0])
    return -0.5 * np.sum((y[rows] - mean) ** 2) * 1e4
"""


@pytest.mark.slow
def test_typed_columns_reach_workers_and_an_edit_is_sampled_again(tmp_path):
    (tmp_path / "m.py").write_text(MODEL)
    (tmp_path / "e.yaml").write_text("target: {name: m.py, data: d.csv}\nsamplers: nuts\nseeds: 2")
    rows = [(1, True, "adult", 0), (3, True, "adult", 0), (None, True, "adult", 0)]
    rows += [
        (50, False, "adult", 0),
        (8, True, "chick", 0),
        (90, True, None, 0),
        (16, True, "x", 1),
    ]
    frame = pd.DataFrame(rows, columns=["y", "kept", "kind", "ring"])
    frame["ring"] += IDS[0]
    for edit, expected in [({}, 2), ({"chick": "adult"}, 4), ({IDS[1]: IDS[0]}, 20 / 3)]:
        frame.replace(edit).to_csv(tmp_path / "d.csv", index=False)
        summary = chainsweep.run(tmp_path / "e.yaml", tmp_path / "out", workers=1)
        assert summary["posterior_mean"].mean() == pytest.approx(
            expected, abs=0.01
        )  # over 50 errors
