import re
import subprocess
import sys
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from chainsweep.errors import InputError
from chainsweep.experiment.tables.files import read_array, read_table
from chainsweep.experiment.tables.source import MAX_BYTES, names_a_file

VALUES = [[59, 32.1, -0.5], [48, 21.6, 1510.25], [72, 0.023, 7]]
NAMES = ("age", "bmi", "cost")
BODY = "59,32.1,-0.5\n48,21.6,1510.25\n72,0.023,7\n"
CLEAN = "age,bmi,cost\n" + BODY
FINITE = st.floats(allow_nan=False, allow_infinity=False)
MATRICES = arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 4)), elements=FINITE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="module")
def read(folder):
    def read(text, **keys):
        (folder / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        values, names, _ = read_array({"file": "t.csv", **keys}, folder)
        return values.tolist(), names

    return read


@pytest.fixture
def workbook(tmp_path):
    def read(sheets, **keys):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "t.XLSX")
        values, names, _ = read_array({"file": "t.XLSX", **keys}, tmp_path)
        return values.tolist(), names

    return read


def each_line(form):
    return lambda text: "".join(form.format(line) + "\n" for line in text.splitlines())


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVED = {
    "clean": str,
    "bom, crlf": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "cr, no last end": lambda t: t.strip().replace("\n", "\r"),
    "decimal commas": european,
    "thousands points": lambda t: european(t).replace("1510", "1.510"),
    "thousands spaces": lambda t: european(t).replace("1510", "1\u202f510"),
    "thousands commas": lambda t: t.replace("1510.25", '"1,510.25"'),
    "tabs": lambda t: t.replace(",", "\t"),
    "tabs, decimal commas": lambda t: european(t).replace(";", "\t"),
    "spaces": lambda t: each_line("  {} ")(t.replace(",", "   ")),
    "spaces, blank rows": lambda t: t.replace(",", " ").replace("\n", "\n  \n\n"),
    "non-breaking spaces": lambda t: t.replace(",", ",\xa0"),
    "padded": lambda t: t.replace(",", " ,\t"),
    "quoted": lambda t: each_line('"{}"')(t.replace(",", '", "')),
    "quoted decimal commas": lambda t: each_line('"{}"')(european(t).replace(";", '","')),
    "unicode minus": lambda t: t.replace("-", "−"),
    "title": lambda t: "Patients of 2020\n" + t,
    "padded title": lambda t: '"Patients, all",,\n,,\n' + t,
    "blank rows": lambda t: "\n" + t.replace("\n", "\n,,\n\n"),
    "empty columns": each_line(",,{},"),
    "sep": lambda t: "sep=;\n" + european(t),
    "comments": lambda t: '#made by us\n# 5" disks; a, b\n' + t.replace("\n72", "\n# a\n72"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_clean_numbers(read, save):
    assert read(save(CLEAN)) == (VALUES, NAMES)
    assert read(save(BODY)) == (VALUES, None)


@pytest.mark.parametrize(
    ("text", "values", "names"),
    [
        (",a,b\n7,1.5,2\n3,4,5\n", [[1.5, 2], [4, 5]], ("a", "b")),
        ('"","a"\n"x",1.5\n"y",4\n', [[1.5], [4]], ("a",)),
        ('"a" "b"\n"1" 1.5 2\n"2" 4 5\n', [[1.5, 2], [4, 5]], ("a", "b")),
        (",0,1\n0,1.5,2\n1,4,5\n", [[1.5, 2], [4, 5]], ("0", "1")),
        ("# a b\n1.5 2\n4 5\n", [[1.5, 2], [4, 5]], ("a", "b")),
        ('"a\n(kg)",b\n1,2\n4,5\n', [[1, 2], [4, 5]], ("a (kg)", "b")),
        ("Title\n\nbody mass\n1.5\n# note\n2\n\n\n", [[1.5], [2]], ("body mass",)),
        ("Title\n\n1.5,2\n4,5\n", [[1.5, 2], [4, 5]], None),
        ("a;b\n1,234;0,5\n", [[1.234, 0.5]], ("a", "b")),
        ("1.5,\n2,\n", [[1.5], [2]], None),
        ("1.5,2,3", [[1.5, 2, 3]], None),
        ("7", [[7]], None),
    ],
)
def test_layouts(read, text, values, names):
    assert read(text) == (values, names)


@pytest.mark.parametrize(
    ("text", "key", "setting", "values"),
    [
        ("a;b\n1,234;5\n", "decimal", ",", [[1.234, 5]]),
        ("a;b\n1,234;5\n", "decimal", ".", [[1234, 5]]),
        ("a;b\n1.234;5\n", "decimal", ",", [[1234, 5]]),
        ("a\tb\n1.234\t0,5\n1,5\t1\n", "decimal", ",", [[1234, 0.5], [1.5, 1]]),
        ('a,b\n"1,234",0.5\n', "decimal", ".", [[1234, 0.5]]),
        ("1,5\n2,5\n", "decimal", ",", [[1.5], [2.5]]),
        ("1,5\n2,5\n", "separator", "comma", [[1, 5], [2, 5]]),
        ("mass, kg\n1,5\n2\n3\n", "decimal", ",", [[1.5], [2], [3]]),
        ("1,5 2,5\n3,5 4\n", "decimal", ",", [[1.5, 2.5], [3.5, 4]]),
        ("1,050.5\n2,100.5\n", "decimal", ".", [[1050.5], [2100.5]]),
        ("0,1,2\n4,5,7\n", "header", True, [[4, 5, 7]]),
        ("0,1,2\n4,5,7\n", "header", False, [[0, 1, 2], [4, 5, 7]]),
        ("2019,2020\n1.5,2\n", "header", True, [[1.5, 2]]),
        ("0\n1.5\n2.5\n", "header", True, [[1.5], [2.5]]),
        ("y,400,410\n1.5,2,3\n", "header", True, [[1.5, 2, 3]]),
        ("a,b\n5,1\n2,1\n4,1\n11,3\n", "skip_footer", 1, [[5, 1], [2, 1], [4, 1]]),
        ("5\n2\n4\n11\n", "skip_footer", 0, [[5], [2], [4], [11]]),
        (",a\nx,5\nTotal,5\n", "skip_footer", 1, [[5]]),
        ("n,a\n1,5\n2,5\n3,7\n", "row_names", True, [[5], [5], [7]]),
        ("n,a\n1,5\n2,5\n3,7\n", "row_names", False, [[1, 5], [2, 5], [3, 7]]),
        (",a\n1.5,5\n2.5,5\n", "row_names", False, [[1.5, 5], [2.5, 5]]),
        ("who,a\nann,5\nbo,6\n", "row_names", True, [[5], [6]]),
        ("3,.5\n0,.5\n4,1\n1,2\n2,7\n", "row_names", True, [[0.5], [0.5], [1], [2], [7]]),
        ("410.5,400.5\n" + "1.5,2\n1,3\n" * 3, "header", True, [[1.5, 2], [1, 3]] * 3),
        (
            "7;2;5\n" + "1,5;2,5;9,5\n8,5;0,5;1,5\n" * 3,
            "header",
            True,
            [[1.5, 2.5, 9.5], [8.5, 0.5, 1.5]] * 3,
        ),
        ("y\n1\n\n2\n", "skip_blank_rows", True, [[1], [2]]),
        ("Title\ny\n1\n2\n", "skip_rows", 1, [[1], [2]]),
        ("Year,2020\na,b\n1,2\n", "skip_rows", 1, [[1, 2]]),
        ("é\n1\n".encode("cp1252"), "encoding", "cp1252", [[1]]),
        ("a\n1\n".encode("utf-16-le"), "encoding", "utf-16-le", [[1]]),
    ],
)
def test_an_ambiguous_file_names_the_key_that_settles_it(read, text, key, setting, values):
    with pytest.raises(InputError, match=rf"t\.csv: .*`{key}"):
        read(text)
    assert read(text, **{key: setting})[0] == values


BAD_ENTRIES = ["NA", "nan", "-inf", "1e999", "#N/A", "#DIV/0!", "####", "1.2x", "1_0", "<5", "O.5"]


@pytest.mark.parametrize("bad", [*BAD_ENTRIES, "about 3.5", "TRUE", '""'])
@pytest.mark.parametrize("width", [1, 3])
def test_a_bad_entry_anywhere_is_refused_with_its_place(read, bad, width):
    for i, j in np.ndindex(3, width):
        rows = [[str(value) for value in row[:width]] for row in VALUES]
        rows[i][j] = bad
        with pytest.raises(InputError, match=rf"row {i + 2}, column {j + 1}\b"):
            read("\n" + "\n".join(map(",".join, rows)))


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("Title\n\n,a,b\n\n,1,2\n,3,\n", {}, r"row 6, column 3 \('b'\): the entry is empty"),
        ("1.5,,\n1,2,3\n4,5,6\n", {}, "row 1, column 2"),
        ("NA,NA\n1.5,2\n", {}, "row 1, column 1"),
        ("ann,,\nbo,1,2\ncy,3,5\n", {"row_names": True}, "row 1, column 2"),
        ("y\n\n1\n2\n", {}, "row 2, column 1: the entry is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "row 3, column 3"),
        ("a b c\n1 2 3\n4 5\n", {}, "row 3, column 3"),
        ('a,b\n1,"2\n3,4\n', {}, "row 2: a quotation mark"),
        ("a;b\n1.5;2\n2,5;3\n", {}, "row 3, column 1"),
        ("# y\n1.5\n2.5\n", {"header": True}, "row 1 or the next may be the header"),
        ("a,b\n", {}, "no data"),
        ("", {}, "no data"),
        (CLEAN, {"heder": True}, "did you mean 'header'"),
        (CLEAN, {"encoding": "klingon"}, "encoding"),
        pytest.param("1," * 5000 + "\n1.5" * 5000, {"separator": ","}, "past the limit", id="big"),
    ],
)
def test_refusals(read, text, keys, cause):
    with pytest.raises(InputError, match=rf"t\.csv: .*{cause}"):
        read(text, **keys)


def test_only_the_columns_asked_for_are_read(tmp_path):
    (tmp_path / "t.csv").write_text('who,a,note,b\n#1,1.5,"1,5",2\nbo,3,,4\n')
    assert read_table("t.csv", tmp_path).numbers(["b", "a"]).tolist() == [[2, 1.5], [4, 3]]


def test_workbooks(workbook):
    placed = [["Title"], [], *([None, *row] for row in [NAMES, *VALUES])]
    assert workbook({"notes": [["Read me"]], "data": placed}) == (VALUES, NAMES)
    as_text = [[f" {value}".replace(".", ",") for value in row] for row in VALUES]
    assert workbook({"data": as_text}) == (VALUES, None)
    assert workbook({"data": [[1.234], ["1.234"]]}, decimal=",")[0] == [[1.234], [1234]]
    sheets = {"2019": [[5]], "2020": VALUES}
    assert workbook(sheets, sheet=2020)[0] == VALUES
    with pytest.raises(InputError, match=r"2019, 2020.*`sheet"):
        workbook(sheets)
    with pytest.raises(InputError, match="unknown sheet"):
        workbook(sheets, sheet="202")


def test_a_sheet_is_found_whatever_its_case_or_padding(workbook):
    sheets = {"Raw Data ": [[5]], "a b": [[6]], "A_B": [[7]]}
    found = [workbook(sheets, sheet=name)[0] for name in ("raw data", "a b", "A_B")]
    assert found == [[[5]], [[6]], [[7]]]
    with pytest.raises(InputError, match="sheets a b, A_B; choose"):
        workbook(sheets, sheet="a_b")


@pytest.mark.parametrize("declared", ["A1", "A1:B2", "C3:C3", "A1:XFD1048576"])
def test_the_size_that_a_workbook_declares_is_not_believed(tmp_path, workbook, declared):
    workbook({"notes": [["Read me"]], "data": [NAMES, *VALUES]})
    with (
        zipfile.ZipFile(tmp_path / "t.XLSX") as old,
        zipfile.ZipFile(tmp_path / "u.xlsx", "w") as new,
    ):
        for name in old.namelist():
            text = re.sub('(?<=<dimension ref=")[^"]*', declared, old.read(name).decode())
            new.writestr(name, text)
    values, names, _ = read_array("u.xlsx", tmp_path)
    assert (values.tolist(), names) == (VALUES, NAMES)


def test_a_format_far_from_the_data_does_not_make_a_sheet_large(tmp_path):
    book = openpyxl.Workbook()
    for row in VALUES:
        book.active.append(row)
    book.active["XFD100000"].number_format = "0.00"
    book.save(tmp_path / "t.xlsx")
    assert read_array("t.xlsx", tmp_path).values.tolist() == VALUES


@given(st.integers(0, 2**32), st.integers(2, 5), st.sampled_from(["%.2f", "%g"]))
def test_the_first_row_of_plain_data_is_not_taken_for_a_header(folder, seed, width, style):
    matrix = np.random.default_rng(seed).lognormal(size=(20, width))
    np.savetxt(folder / "n.dat", matrix, style)
    assert read_array("n.dat", folder).values.tolist() == np.loadtxt(folder / "n.dat").tolist()


@pytest.mark.parametrize(
    ("text", "keys", "line"),
    [
        (BODY, {}, "3 rows and 3 columns; no header; separator comma; decimal point"),
        ("y\n7\n", {}, "1 row and 1 column; header 'y'"),
        (
            "Title\n\n;a;b\nx;1,5;2\ny;3;4\nSource: us\n",
            {"skip_footer": 1},
            "2 rows and 2 columns; header 'a', 'b'; separator semicolon; decimal comma; left out"
            " all above row 3 and all below row 5 and the row names in column 1",
        ),
    ],
)
def test_one_line_says_what_was_read(tmp_path, text, keys, line):
    (tmp_path / "t.csv").write_text(text)
    assert read_array({"file": "t.csv", **keys}, tmp_path).reading == line


@pytest.mark.parametrize("bad", [None, True, "#DIV/0!", "=B3", pd.Timestamp("2020-01-02")])
def test_a_bad_entry_in_a_workbook(workbook, bad):
    with pytest.raises(InputError, match="row 4, column 3"):
        workbook({"data": [[], [None, "a", "b"], [None, 5, 1], [None, 6, bad]]})


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 1, 2)])
def test_npy_keeps_its_shape(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.full(shape, 3, ">i2"))
    values, names, _ = read_array("a.npy", tmp_path)
    assert (values.shape, values.dtype, names) == (shape, float, None)
    assert (values == 3).all()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        ([{}], "not an array of numbers"),
        ([1j], "real"),
        ([], "real"),
        ([1, np.nan], r"index \[1\]"),
    ],
)
def test_npy_refusals(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", np.array(array))
    with pytest.raises(InputError, match=cause):
        read_array("a.npy", tmp_path)


def test_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my data").mkdir()
    (tmp_path / "my data/t.CSV").write_text(CLEAN)
    for value in ["my data\\t.CSV", "~/my data/t.CSV", Path("my data/t.CSV")]:
        assert names_a_file(value)
        assert read_array(value, tmp_path)[0].tolist() == VALUES
    assert all(map(names_a_file, ["a.xls", {"file": "a"}]))
    assert not any(map(names_a_file, ["age", 1.5, ["a.csv"], {"sweep": [1]}]))


def test_files_that_are_not_read(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    for name in ["t.xlsx", "t.npy"]:
        (tmp_path / name).write_text(CLEAN)
    for value, cause in {
        "huge.csv": "limit of 250 MB",
        "t.xlsx": "not a readable",
        "t.npy": "not an array",
        "t.xls": "save it as",
        "absent.csv": "no such file",
        f"file://{tmp_path}/huge.csv": "only local files",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_array(value, tmp_path)


def test_pandas_is_not_imported_with_the_package():
    code = "import sys, chainsweep.experiment.tables.regression; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(MATRICES, st.sampled_from([",.", "\t.", " .", ";,"]), st.booleans())
def test_what_pandas_writes_comes_back_bit_for_bit(folder, matrix, marks, index):
    frame = pd.DataFrame(matrix).add_prefix("x")
    frame.to_csv(
        folder / "p.csv", sep=marks[0], decimal=marks[1], index=index, float_format="%.17e"
    )
    values, names, _ = read_array({"file": "p.csv", "skip_footer": 0}, folder)
    assert (values.tobytes(), names) == (matrix.tobytes(), tuple(frame))


@given(MATRICES)
def test_what_numpy_writes_comes_back_bit_for_bit(folder, matrix):
    np.savetxt(folder / "n.txt", matrix)
    values, *_ = read_array({"file": "n.txt", "skip_footer": 0}, folder)
    assert (values.shape, values.tobytes()) == (matrix.shape, matrix.tobytes())


@given(st.integers(0, 10**30), st.integers(-320, 270))
def test_long_decimals_are_correctly_rounded(read, digits, power):
    exact = (digits + Fraction(1, 2)) * Fraction(10) ** power
    assert read(f"{digits}.5e{power}")[0] == [[exact.numerator / exact.denominator]]


def test_a_column_of_true_and_false_is_one_and_zero(read, folder):
    flags = [[1.5, 1], [2.5, 0], [0.5, 1]]
    assert read("t,event\n1.5,TRUE\n2.5,False\n0.5,true\n") == (flags, ("t", "event"))
    pd.DataFrame(flags, columns=["t", "event"]).astype({"event": bool}).to_excel(
        folder / "flags.xlsx", index=False
    )
    assert read_array("flags.xlsx", folder)[0].tolist() == flags
    with pytest.raises(InputError, match=r"row 3, column 2.*'NA'"):
        read("t,event\n1.5,TRUE\n2.5,NA\n0.5,FALSE\n")


def long_table(separator, usual, unusual):
    """One row, which a sample of the rows passes over, differs from the others."""
    rows = [("a", "b"), *[usual] * 500]
    rows[7] = unusual
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("separator", "usual", "unusual", "expected"),
    [
        (";", ("1,234", "2"), ("1,234", "0,5"), [1.234, 0.5]),
        (";", ("1.234", "2"), ("1.234", "0.5"), [1.234, 0.5]),
        (";", ("1", "2"), ("1", "1.234,5"), [1, 1234.5]),
        (",", ("1.5", "2"), ("−3", '"1,234.5"'), [-3, 1234.5]),
    ],
)
def test_one_row_of_many_may_show_the_decimal_mark(read, separator, usual, unusual, expected):
    assert read(long_table(separator, usual, unusual))[0][6] == expected


@pytest.mark.parametrize(
    ("separator", "usual", "unusual", "cause"),
    [
        (";", ("1", "2"), ("1", "2.000"), r"row 8, column 2 \('b'\): '2.000' can be misread"),
        ("\t", ("1.234", "2"), ("1.234", "0,5"), "row 2, column 1 .* can be misread"),
        (",", ("1.5", "2"), ("1.5", "NA"), "row 8, column 2 .*'NA' is not a finite"),
        (",", ("1.5", "2", ""), ("1.5", "2", "7"), "row 8, column 3: '7' has no name"),
        (",", ("1.5", "2"), ("1.5",), "row 8, column 2: the entry is missing"),
        (",", ("1.5", "2"), ('a "b', 'c" d', "2"), "row 8, column 3"),
        (",", ("1.5", "2"), ('"1.5', "2"), "row 8: a quotation mark is not closed"),
    ],
)
def test_one_bad_row_of_many_is_found(read, separator, usual, unusual, cause):
    with pytest.raises(InputError, match=cause):
        read(long_table(separator, usual, unusual))
