"""One self-contained page from sections, with its figures and tables saved beside it."""

import base64
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from chainsweep.report.style import journal_style
from chainsweep.report.tables import Table, numeric_columns
from chainsweep.store.files import whole_file, writing
from chainsweep.store.results import ANSWER, REPORT

FIGURES, TABLES = "figures", "tables"
DPI = 200


@dataclass
class Chart:
    """`draw` is called in the journal style. The name is that of the files, so never a user's."""

    name: str
    caption: str
    draw: Callable[[], Figure]

    def save(self, folder: Path) -> None:
        with journal_style():
            figure = self.draw()
            with whole_file(folder / f"{self.name}.pdf") as file:
                figure.savefig(file, format="pdf", metadata={"CreationDate": None})
            with whole_file(folder / f"{self.name}.png") as file:
                figure.savefig(file, format="png", dpi=DPI)


@dataclass
class Listing:
    """Text shown as it is, such as an experiment file, folded under a title."""

    title: str
    text: str
    unfolded: bool = False


Block = str | list[str] | Chart | Table | Listing  # a string is a paragraph, a list is bulleted


@dataclass
class Section:
    """It is left out if it has no blocks. The first section is set larger."""

    title: str
    blocks: Sequence[Block]


def write_page(
    folder: Path, title: str, sections: Sequence[Section], answer: str, subtitle: str = ""
) -> None:
    """Replace a folder's figures, tables and answer, and last its page. All text stays text."""
    sections = [section for section in sections if any(section.blocks)]
    blocks = [block for section in sections for block in section.blocks]
    with writing(folder / REPORT):
        (folder / REPORT).unlink(missing_ok=True)
        for name in FIGURES, TABLES:
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / name).mkdir(exist_ok=True)
    for block in blocks:
        if isinstance(block, Chart | Table):
            block.save(folder / (FIGURES if isinstance(block, Chart) else TABLES))
    for name, text in (ANSWER, answer), (REPORT, _html(folder, title, subtitle, sections)):
        with whole_file(folder / name) as file:
            file.write(text.encode())


def _html(folder: Path, title: str, subtitle: str, sections: Sequence[Section]) -> str:
    def image(chart: Chart) -> tuple[str, int]:
        png = (folder / FIGURES / f"{chart.name}.png").read_bytes()
        return base64.b64encode(png).decode(), int.from_bytes(png[16:20]) * 128 // DPI

    source = files(__package__).joinpath("page.html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        kind=lambda block: type(block).__name__,
        image=image,
        numeric_columns=numeric_columns,
    )
