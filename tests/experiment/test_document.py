import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.errors import InputError
from chainsweep.experiment.document import MAX_BYTES, read_yaml

SAMPLE = "target: gaussian\nsamplers:\n  - {name: rwm, label: é}\nh: [0.1, 1e-3]  # steps\n"
BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i + 1}: &a{i + 1} {{<<: [{', '.join([f'*a{i}'] * 9)}]}}\n" for i in range(30)
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("yaml") / "experiment.yaml"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_yaml(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "  \n\n"])
def test_editors_save_the_same_experiment(read, encoding, end):
    assert read(SAMPLE.replace("\n", end), encoding) == {
        "target": "gaussian",
        "samplers": [{"name": "rwm", "label": "é"}],
        "h": [0.1, 0.001],
    }


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("x: 1e-3", 0.001),
        ("x: 010", 10),
        ("x: no", "no"),
        ("x: 1:30:00", "1:30:00"),
        ("x: 2024-13-01", "2024-13-01"),
        ("x: =", "="),
        ("x: [0,5]", [0, 5]),
        ("x: [[1,2], [3,4]]", [[1, 2], [3, 4]]),
        ("x: [1,2,\n  3,4]", [1, 2, 3, 4]),
        (r"x: data\new.csv", r"data\new.csv"),
        ("name: 010", "010"),
        ("label: 1.10", "1.10"),
        ("label: true", "true"),
        ("label: Bob’s 5\xa0km", "Bob’s 5\xa0km"),
        ("label: '“a”'", "“a”"),
        ("a: &a {h: 1, k: 1}\nb: &b {<<: *a, h: 2}\nx: {<<: *b}", {"h": 2, "k": 1}),
    ],
)
def test_values(read, line, value):
    assert list(read(line).values())[-1] == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("h: 1\nseeds: 2\nh: 3", "line 3: h: repeated key"),
        ("a:\n  - {h: 1, 'h': 1}", "line 2: h: repeated key"),
        ("a: 1\nlabel: “mala”", "line 2: .* curly quotes"),
        ("a:\xa01\nb: 2", "line 1 holds a non-breaking"),
        ("a:\n\xa0\xa0b: 2", "line 2: holds a non-breaking"),
        ("a: {h:\xa01}", "line 1: holds a non-breaking"),
        ("label: a\xa0# note", "line 1: holds a non-breaking"),
        ("h: [0,5, 1,5]", "0,5 may be one number or two"),
        ("dimension: [10,000]", "10,000 may be one number or two"),
        ("a:\n\tb: 1", "line 2: .*not tabs"),
        ("```yaml\na: 1\n```", "backticks"),
        (r'A: "C:\Users\a.csv"', "Windows path"),
        ("a: 1\n---\na: 2", "line 2: .*one experiment"),
        ("%YAML 1.1\n---\na: 010", "only version 1.2"),
        ("a: {{ b }}", "a key must be a word"),
        ("a: !!python/name:len", "line 1: could not determine a constructor"),
        ("a: !!bool maybe", "maybe"),
        ("a: &a [*a]", "alias holds itself"),
        ("# nothing", "is empty"),
        ("- a", "key: value"),
        pytest.param("a: " + "[" * 600, "nested too deeply", id="deep"),
        pytest.param(BOMB, "expands to more than", id="aliases"),
        pytest.param("#" * (MAX_BYTES + 1), "larger than 1 MB", id="huge"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"experiment\.yaml: .*{cause}"):
        read(text)


def test_unreadable_files(read, tmp_path):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(SAMPLE, "cp1252")
    with pytest.raises(InputError, match="No such file"):
        read_yaml(tmp_path / "absent.yaml")


@given(st.lists(st.integers() | st.floats(allow_nan=False, allow_infinity=False)))
def test_numbers_read_as_json_reads_them(read, numbers):
    assert read(json.dumps({"x": numbers})) == {"x": numbers}
