"""A blank or a word is named if it harms the model, and passed on if the model expects it."""

import numpy as np
import pandas as pd
import pytest
from users_file import python_log_density

from chainsweep.errors import InputError
from chainsweep.experiment.grid import build_grid

TABLE = """\
Plots of 2020

height,seen,grazed,soil,block,level,flag,arm,gene,wet
1.5,TRUE,TRUE,clay,0,0.0,TRUE,1,1,yes
,FALSE,FALSE,sand,1,1.0,FALSE,0,X,no
2.5,TRUE,,,,0.0,TRUE,unknown,2,no
NA,TRUE,FALSE,loam,1,1.0,FALSE,1,1,yes
0.5,TRUE,TRUE,clay,0,1.0,FALSE,0,X,no
"""
COLUMNS = TABLE.split("\n")[2].split(",")


def target_of(folder, value, data="d.csv", more=""):
    names = ", ".join(name for name in [*COLUMNS, "data"] if name in value)
    source = f"import numpy as np, pandas as pd\ndef log_density(x, {names}):\n"
    (folder / "m.py").write_text(f"{source}    return -x @ x + np.sum({value})\n{more}")
    (folder / "d.csv").write_text(TABLE)
    experiment = {"target": {"name": "m.py", "data": data}, "samplers": "rwm", "h": 1}
    return build_grid(experiment | {"dimension": 2}, folder).setups[0].target


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("height * x[0]", r"d.csv: row 5, column 1 \('height'\): the entry is empty"),
        ("height[seen] * x[0]", r"row 7, column 1 \('height'\): 'NA'"),
        ("np.nan_to_num(np.sum(height), nan=-np.inf)", "row 5, column 1"),
        ("height * block", "column [15]"),
        ("x[0] * (height > 1)", "row 5, column 1.* as it would 0.5"),
        ("x[block]", "row 6, column 5"),
        ("x[block.astype(int)]", "row 6, column 5"),
        ("np.unique(block, return_inverse=True)[1]", "row 6, column 5.* as it would 2.0"),
        ("np.ones(5)[~grazed]", "row 6, column 3"),
        ("np.where(grazed, x[0], x[1])", "row 6, column 3.* as it would True"),
        ("np.where(grazed, x[0], np.isnan(x[1]))", "row 6, column 3.* as it would True"),
        ("np.unique(soil, return_inverse=True)[1]", "row 6, column 4"),
        ("x[0] * (soil == 'sand')", "row 6, column 4.* as it would clay"),
        ("arm * x[0]", r"row 6, column 8 \('arm'\): 'unknown'"),
        ("x[0] * (arm == 1)", r"row 6, column 8 \('arm'\): 'unknown'"),
        ("np.where(wet, x[0], x[1])", r"row 4, column 10 \('wet'\): 'yes'.* is text"),
        ("np.ones(5)[wet]", "`wet` is text"),
        ("x[level]", r"`level` holds floats such as 1.0, which .astype\(int\)"),
        ("-flag", r"`flag` holds True and False, which .astype\(int\)"),
        ("x[flag]", "`flag` holds True and False"),
    ],
)
def test_what_harms_the_model_is_named(tmp_path, value, message):
    with pytest.raises(InputError, match=message):
        target_of(tmp_path, value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("np.nansum(height)", 4.5),
        ("np.nan_to_num(height, nan=0.5)", 5.5),
        ("height[height == height]", 4.5),
        ("height[height > 0]", 4.5),
        ("pd.Series(height).sum()", 4.5),
        ("height[flag]", 4.0),
        ("np.where(pd.isna(grazed), True, grazed)", 3),
        ("np.nan_to_num(grazed.astype(float))", 2),
        ("1.0 * (grazed == True) - 2.0 * (grazed == False)", -2),
        ("soil[~pd.isna(soil)] == 'clay'", 2),
        ("np.unique(gene, return_inverse=True)[1]", 5),
        ("gene == 'X'", 2),
        ("wet == 'yes'", 2),
        ("wet == 'unsure'", 0),
        ("1 - flag", 3),
    ],
)
def test_what_the_model_expects_is_passed_on(tmp_path, value, expected):
    assert python_log_density(target_of(tmp_path, value), np.zeros(2)) == expected


def test_data_from_memory_and_whole_tables_are_named_too(tmp_path):
    frame = pd.DataFrame({"height": pd.array([1, None], "Int64"), "b": 1.5}, index=[10, 20])
    (tmp_path / "whole.csv").write_text("a,b\n1.5,2\n\n7,\n")
    (tmp_path / "d.json").write_text('{"height": [[1, 2], [null, 3]]}')
    for value, data, place in [
        ("height", frame, "row 20, column 'height': nan"),
        ("data", frame, "row 20, column 'height': nan"),
        ("height", {"height": [1.0, 2.0, np.nan]}, r"height: index \[2\]"),
        ("height", {"height": np.array([1.5, "n.d.", 3], object)}, r"index \[1\]: 'n.d.'"),
        ("height", "d.json", r"d.json: height: index \[1, 0\]"),
        ("data", "whole.csv", r"whole.csv: row 4, column 2 \('b'\)"),
    ]:
        with pytest.raises(InputError, match=place):
            target_of(tmp_path, value, data)
    assert (
        python_log_density(target_of(tmp_path, "np.nansum(data)", "whole.csv"), np.zeros(2)) == 10.5
    )


def test_a_guess_outside_the_support_is_not_blamed_on_the_data(tmp_path):
    imputed = "np.log(np.where(np.isnan(height), x[0] - 20, height))"
    masked = "np.log(x[0] + np.array([1, 1, -1000, 1, 1])[flag])"
    for value, x in (imputed, 21.0), (masked, 1001.0):
        assert np.isfinite(python_log_density(target_of(tmp_path, value), np.full(2, x)))


def test_a_blank_in_a_samplers_key_is_named(tmp_path):
    (tmp_path / "s.py").write_text("def propose(x, h, target, rng, scale): return x + scale, 0.0")
    (tmp_path / "scale.csv").write_text("scale\n0.5\nNA\n")
    sampler = {"name": "s.py", "scale": "scale.csv"}
    with pytest.raises(InputError, match="row 3, column 1"):
        build_grid({"target": "gaussian", "dimension": 2, "samplers": sampler}, tmp_path)


def test_a_blank_is_mentioned_when_parameters_fails(tmp_path):
    source = """\
import numpy as np
def parameters(soil): return {"a": {"shape": len(np.unique(soil))}}
def log_density(a): return -a @ a
"""
    (tmp_path / "m.py").write_text(source)
    (tmp_path / "d.csv").write_text(TABLE)
    with pytest.raises(InputError, match="TypeError.*row 6, column 4"):  # noqa: RUF043
        build_grid({"target": {"name": "m.py", "data": "d.csv"}, "samplers": "nuts"}, tmp_path)


@pytest.mark.parametrize(
    "source",
    [
        "parameters = {'a': {}}\ndef log_density(a): return -a * a\ndef monitor(a, rng): ...",
        "parameters = {'a': {}}\ndef log_density(a): return -a * a\ndef criterion(a, rng): ...",
        "parameters = {'a': {}}\ndef log_density(a, rng): return -a * a",
        "def parameters(rng): return {'a': {}}\ndef log_density(a): return -a * a",
        "dimension = 1\ndef log_density(x): return -x @ x\ndef monitor(x, rng): ...",
    ],
)
def test_only_start_and_draw_may_take_rng(tmp_path, source):
    (tmp_path / "m.py").write_text(source)
    with pytest.raises(InputError, match="takes `rng`, which only `start` and `draw`"):
        build_grid({"target": "m.py", "samplers": "nuts"}, tmp_path)


@pytest.mark.parametrize(
    ("setup", "caught"),
    [("np.seterr(all='raise')", "FloatingPointError"), ("", "RuntimeWarning")],
)
def test_code_that_catches_floating_point_errors_gets_them(tmp_path, setup, caught):
    (tmp_path / "m.py").write_text(f"""\
import warnings, numpy as np
{setup}
def log_density(x):
    with warnings.catch_warnings(action="error"):
        try: return np.log(x[0]) - x[0]
        except {caught}: return -np.inf
""")
    with np.errstate(all="warn"):
        grid = build_grid({"target": "m.py", "samplers": "rwm", "h": 1, "dimension": 1}, tmp_path)
    assert python_log_density(grid.setups[0].target, -np.ones(1)) == -np.inf
