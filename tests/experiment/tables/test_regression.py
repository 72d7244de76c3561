import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.errors import InputError
from chainsweep.experiment.tables.regression import regression

TABLE = "a,y,2020,who\n2,10,5,ann\n4,20,-5,bo\n6,60,0,cy\n"


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression")

    def fit(text, response="y", predictors=None, standardize=True):
        (folder / "t.csv").write_text(text)
        entry = {"file": "t.csv", "header": True} if text is TABLE else "t.csv"  # 2020 is a name
        return regression(entry, folder, response, predictors, standardize)

    return fit


def test_centres_and_scales(fit):
    A, y, names, scales, _ = fit(TABLE, predictors=[2020, "a"])
    assert A.tolist() == [[1, -1], [-1, 0], [0, 1]]
    assert (y.tolist(), names, scales.tolist()) == ([-20, -10, 30], ("2020", "a"), [5, 2])
    A, _, _, scales, _ = fit(TABLE, predictors=["a"], standardize=False)
    assert (A.tolist(), scales.tolist()) == ([[-2], [0], [2]], [1])


def test_a_name_is_matched_loosely_only_when_none_fits_better(fit):
    text = "PRICE, Floor  Area ,t,T,Gro\u0308ße\n1,5,2,7,1\n2,3,4,1,0\n6,4,9,1,8\n"
    found = fit(text, "price", ["floor_area", "T", " t ", "GRÖSSE"])
    assert found.names == ("Floor Area", "T", "t", "Gro\u0308ße")
    assert found.y.tolist() == [-2, -1, 3]
    assert found.reading.endswith("response 'PRICE' on 4 predictors")


def test_an_unnamed_index_is_left_out_and_a_named_one_may_be_asked_for(fit):
    rows = "0,2,1\n1,4,0\n2,5,7\n"
    assert fit(",a,y\n" + rows).names == fit("Unnamed: 0,a,y\n" + rows).names == ("a",)
    assert fit("t,a,y\n" + rows, predictors=["t", "a"]).names == ("t", "a")


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        (TABLE, {}, r"row 2, column 4 \('who'\)"),
        (TABLE, {"response": "yy"}, "did you mean 'y'"),
        (TABLE, {"predictors": ["a", "Y"]}, "'y' is listed twice"),
        (TABLE, {"predictors": ["a", "A"]}, "'a' is listed twice"),
        ("Cost,COST\n5,2\n", {"response": "cost"}, "fits columns 1 .'Cost'. and 2 .'COST'."),
        (TABLE, {"predictors": ["a", "y"]}, "'y' is listed twice"),
        (TABLE, {"predictors": ["a", "a"]}, "'a' is listed twice"),
        (TABLE, {"predictors": []}, "no predictor"),
        ("a,a,y\n5,2,3\n4,5,6\n", {}, "'a' fits columns 1 .* and 2 .*rename"),
        ("a,y\n0.1,1\n0.1,2\n0.1,4\n", {}, "'a' is constant"),
        ("a,y\n1e200,1\n0,2\n0,4\n", {}, "'a' is too large"),
        ("a,y\n5,1\n3,2\n", {}, "at least 3 rows"),
        ("5.5,1\n3,2\n", {}, "no names; put a row of names"),
        ("X,a,y\n1,2,1\n2,4,0\n3,5,7\n", {}, r"\('X'\) seems to number the rows"),
        ("a,patient_id,y\n2,17,1\n4,12,0\n5,31,7\n", {}, "'patient_id'.* number the rows"),
        ("who,a,y\nann,2,1\nbo,4,0\nTotal,6,1\n", {"predictors": ["a"]}, "row 4 .* totals"),
    ],
)
def test_refusals(fit, text, keys, cause):
    with pytest.raises(InputError, match=rf"t\.csv: .*{cause}"):
        fit(text, **keys)


@given(st.integers(0, 2**32), st.booleans())
def test_slopes_are_those_of_least_squares_with_an_intercept(fit, seed, standardize):
    data = np.random.default_rng(seed).normal([5, -30, 2], [1, 100, 0.1], (12, 3))
    text = "a,b,y\n" + "\n".join(",".join(map(str, row)) for row in data)
    A, y, _, scales, _ = fit(text, standardize=standardize)
    truth = np.linalg.lstsq(np.c_[data[:, :2], np.ones(12)], data[:, 2])[0][:2]
    np.testing.assert_allclose(np.linalg.lstsq(A, y)[0] / scales, truth, rtol=1e-7)
