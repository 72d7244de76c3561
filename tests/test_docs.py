"""The manual's generated parts are current, its links lead somewhere, and its examples run."""

import json
import re
import runpy
import shutil

import jsonschema
import pytest
from support import ROOT, sweep_file

import chainsweep
from chainsweep.experiment.document import read_yaml
from chainsweep.experiment.schema import ExperimentFile

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "results/README.md"]
EXPERIMENT_PAGES = "convergence", "models", "own-sampler", "samplers", "sweeps", "targets", "tuning"
SCHEMA = json.loads((ROOT / "workflow/schemas/experiment.schema.json").read_text())


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def test_generated_files_are_current():
    for path, content in runpy.run_path(ROOT / "docs/generate.py")["documents"]().items():
        assert path.read_text() == content, "run `make docs`"


def anchors(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.+)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "docs/tutorial.ipynb"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.slow
def test_the_schema_takes_every_shipped_experiment_and_catches_a_typo():
    shipped = [
        keys for file in ROOT.glob("config/**/*.yaml") if "target" in (keys := read_yaml(file))
    ]
    assert len(shipped) > 10
    for keys in shipped:
        jsonschema.validate(keys, SCHEMA)
    assert SCHEMA["properties"].keys() == ExperimentFile.model_fields.keys()
    for typo in {"drawz": 10}, {"samplers": [{"name": "hmc", "step": 3}]}:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(shipped[0] | typo, SCHEMA)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(pytest.param(f"docs/{page}.md", marks=pytest.mark.slow) for page in EXPERIMENT_PAGES),
    ],
)
def test_a_pages_experiments_run(page, tmp_path):
    shutil.copy(ROOT / "config/examples/dose_response.csv", tmp_path)
    for code in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)", code):
            (tmp_path / named[1]).write_text(code)
    assert blocks(page, "yaml")
    for number, text in enumerate(blocks(page, "yaml")):
        (file := tmp_path / f"example{number}.yaml").write_text(text)
        statuses = set(sweep_file(file, tmp_path / "results")["status"].values.flat)
        assert "ok" in statuses
        assert "failed" not in statuses


@pytest.mark.slow
def test_the_python_examples_run(tmp_path, monkeypatch):
    """In this order, since `results` opens what `ranking` has made."""
    shutil.copytree(ROOT / "config", tmp_path / "config")
    monkeypatch.chdir(tmp_path)
    for page in "ranking", "results", "reports", "python", "diagnostics":
        exec(blocks(f"docs/{page}.md", "python")[0], names := {})
    assert re.match("ESS .* R-hat", names["summary"]["trust_reason"].item())


def test_the_version_is_the_same_everywhere():
    for file in "pyproject.toml", "CITATION.cff", "CHANGELOG.md":
        assert chainsweep.__version__ in (ROOT / file).read_text()
