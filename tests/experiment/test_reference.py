import json

import numpy as np
import pytest

from chainsweep.errors import InputError
from chainsweep.experiment.reference import read_reference

NAMES = ["beta[0]", "beta[1]", "sigma", "L[0, 0]", "L[0, 1]", "L[1, 0]", "L[1, 1]"]
BARE = {"header": False, "comments": False}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "truth.csv").write_text(text)
        return read_reference("truth.csv", tmp_path, NAMES)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,mean,sd\nbeta[0],1,0.5\nbeta[1],2,0.5\nsigma,3,0.5\n",
        "Name;SD;Mean\r\nbeta[0];0,5;1\r\nbeta[1];0,5;2\r\nsigma;0,5;3\r\n",
        ",mean,sd,hdi_3%\nbeta[0],1,0.5,0\nbeta[1],2,0.5,0\nsigma,3,0.5,0\n",
        "Unnamed: 0,mean,sd\nbeta[0],1,0.5\nbeta[1],2,0.5\nsigma,3,0.5\n",
        ",param,mean,sd\n0,beta[0],1,0.5\n1,beta[1],2,0.5\n2,sigma,3,0.5\n",
        "name,of,mean,sd\n,beta[0],1,0.5\n,beta[1],2,0.5\n,sigma,3,0.5\n",
        '"variable","mean","sd"\n"lp__",NA,NA\n"beta[1]",1,0.5\n"beta[2]",2,0.5\n"sigma",3,0.5\n',
    ],
)
def test_tables_of_moments_are_read_as_libraries_write_them(read, text):
    found = read(text)
    assert dict(zip(found.names, found.mean, strict=True)) == {
        "beta[0]": 1,
        "beta[1]": 2,
        "sigma": 3,
    }
    assert (found.sd == 0.5).all()
    assert np.isinf(found.ess).all()


def test_a_stated_error_gives_the_ess(read):
    found = read("name,mean,sd,mcse_mean,ess_bulk\nsigma,1,2,0.1,7\nbeta[0],1,2,0.0,900\n")
    np.testing.assert_allclose(found.ess, [400, 900])


def test_draws_are_the_same_from_a_table_an_archive_and_stan(read, tmp_path):
    draws = np.random.default_rng(0).normal(size=(40, 7))
    arrays = {"beta": draws[:, :2], "sigma": draws[:, 2], "L": draws[:, 3:].reshape(-1, 2, 2)}
    by_chain = {name: each.reshape(4, 10, *each.shape[1:]) for name, each in arrays.items()}
    np.savez(tmp_path / "a.npz", **by_chain, energy=np.ones(3))
    (tmp_path / "a.json").write_text(json.dumps({k: v.tolist() for k, v in arrays.items()}))
    rows = "\n".join("-1," + ",".join(map(repr, row)) for row in draws.tolist())
    stan = read(f"# model = m\nlp__,beta.1,beta.2,sigma,L.1.1,L.1.2,L.2.1,L.2.2\n{rows}\n")
    assert "counted from 1" in stan.reading
    for found in stan, *(read_reference(name, tmp_path, NAMES) for name in ("a.npz", "a.json")):
        assert list(found.names) == NAMES
        np.testing.assert_array_equal(found.draws, draws.T)


def cmdstan(first, saved="true", thin=1, adapted=True, header=True, comments=True):
    """A chain of 25 steps of warm-up, each drawn as 999, and 60 draws that count up."""
    notes = ["# method = sample (Default)", "#     num_samples = 60", "#     num_warmup = 25"]
    notes += [f"#     save_warmup = {saved}", f"#     thin = {thin} (Default)"]
    warm_up = ["-9,999"] * len(range(0, 25, thin)) * (saved in ("1", "true"))
    end = ["# Adaptation terminated", "# Step size = 0.9", "# 1, 2"] * adapted
    draws = [f"-1,{first + k}" for k in range(0, 60, thin)]
    lines = [*notes, *["lp__,sigma"] * header, *warm_up, *end, *draws, "# ", "#  Elapsed Time: 1"]
    return "".join(f"{line}\n" for line in lines if comments or line[0] != "#")


@pytest.mark.parametrize("later", [{}, {"header": False}, {"comments": False}, BARE])
@pytest.mark.parametrize("saved", ["1", "true", "0", "false"])
@pytest.mark.parametrize(("thin", "adapted"), [(1, True), (3, True), (2, False)])
def test_cmdstans_warm_up_is_left_out_of_each_chain(read, saved, thin, adapted, later):
    text = cmdstan(0, saved, thin, adapted) + cmdstan(60, saved, thin, adapted, **later)
    found = read(text)
    assert found.draws.tolist() == [list(range(0, 120, thin))]
    assert ("warm-up" in found.reading) == ("999" in text)


def test_a_file_whose_warm_up_was_cut_by_hand_loses_no_draw(read):
    assert read(cmdstan(0).replace("-9,999\n", "")).draws.tolist() == [list(range(60))]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,mean,sd\nbeta[1],1,1\nsigma,1,1\n", "from 0 or from 1"),
        ("name,mean,sd\nbeta[0],1,1\nbeta[1],1,1\nbeta[2],1,1\n", r"has no 'beta\[2\]'"),
        ("name,mean,sd\nsigma,1,1\nsigma,2,1\n", "'sigma' is repeated"),
        ("name,mean,sd\ntau,1,1\nmu,1,1\n", "none of its names"),
        ("name,mean,var\nsigma,1,1\nmu,1,1\n", "`name`, `mean` and `sd`"),
        ("name,mean,sd\nsigma,1,-1\nmu,1,1\n", "sigma: its sd"),
        ("name,mean,sd\nsigma,,1\nmu,1,1\n", "empty"),
        ("name,mean,sd\n,1,1\n,2,1\n", "column 1 is empty"),
        ("1.5,2\n3.5,4\n", "expected a header"),
        ("sigma,mu\n1,2\n3,4\n", "2 draws cannot"),
    ],
)
def test_what_could_be_misread_is_refused_by_name(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
