"""The tutorial, in a real kernel on the loopback interface."""

import html
import re

import nbformat
import pytest
from support import ROOT, SMALL, sweep

TUTORIAL = ROOT / "docs/tutorial.ipynb"
CHECKS = """
assert summary["rank"].sel(sampler="mala").values.tolist() == [1, 1, 1]
assert (chains["posterior/x"].values == traces["posterior/x"].values[:2]).all()
means = fitted["posterior_mean"].mean(["h", "seed"]).squeeze().values
slope = dose @ data["response"] / (dose @ dose)
assert np.allclose(means, [slope, np.std(data["response"] - slope * dose)], atol=0.02), means
"""


def test_the_tutorial_is_stored_without_outputs_and_its_links_lead_to_files():
    for cell in nbformat.read(TUTORIAL, 4).cells:
        assert not cell.get("outputs") and not cell.get("execution_count")
        for target in re.findall(r"\]\(([^)#]+)", cell.source * (cell.cell_type == "markdown")):
            assert (TUTORIAL.parent / target).exists()


def executed(sources, folder):
    """The outputs of each cell."""
    from nbclient import NotebookClient

    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    client = NotebookClient(notebook, kernel_name="python3", timeout=1800)
    client.create_kernel_manager().ip = "127.0.0.1"
    client.execute(cwd=str(folder))
    return [cell.outputs for cell in notebook.cells]


def printed(outputs):
    return "".join(output.get("text", "") for output in outputs)


@pytest.mark.slow
def test_the_tutorial_runs_shows_its_answers_and_is_reused_after_a_restart(tmp_path):
    cells = [cell.source for cell in nbformat.read(TUTORIAL, 4).cells if cell.cell_type == "code"]
    outputs = executed([*cells, CHECKS], tmp_path)[1]
    shown = [output.data["text/html"] for output in outputs if "data" in output]
    assert '<progress value="72" max="72">' in shown[0]
    assert (tmp_path / "results/walk/answer.txt").read_text() in printed(outputs)
    assert shown[-1].startswith("<iframe") and "<h1>walk</h1>" in html.unescape(shown[-1])
    assert (tmp_path / "efficiency.pdf").stat().st_size > 1000

    edit = "dose[50] += 1e-9\nchainsweep.run(fit | {'samplers': 'nuts'}, workers=0);"
    _, again, edited = executed([cells[0], "# a comment\n" + cells[-1], edit], tmp_path)
    assert "0 runs to do, 16 reused" in printed(again)
    assert "4 runs to do, 0 reused" in printed(edited)


@pytest.mark.slow
def test_every_plot_shows_inline(tmp_path):
    sweep(tmp_path, **SMALL)
    opening = "import chainsweep\nsummary = chainsweep.open_summary('results/trial')"
    plot = "chainsweep.plots.acceptance(summary, against='h');"
    own = "import matplotlib.pyplot as plt\nplt.plot([1, 2]);"
    _, *cells = executed([opening, plot, plot, own], tmp_path)
    assert [sum("image/png" in at.get("data", {}) for at in cell) for cell in cells] == [1, 1, 1]
