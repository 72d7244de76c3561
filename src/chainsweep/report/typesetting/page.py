"""One self-contained page from sections, with its figures and tables saved beside it."""

import base64
import functools
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from chainsweep.report.typesetting.style import journal_style
from chainsweep.report.typesetting.table import Table
from chainsweep.store.files import whole_file
from chainsweep.store.ledger import REPORTING, StageFiles, link_figures
from chainsweep.store.results import ANSWER, FIGURES, FORMS, REPORT

DPI, SCREEN_DPI = 200, 128  # of the PNG, and at which the page shows it
LONGEST_FILE = 20_000  # characters of a listing
KEY = re.compile(r"`([^`]+)`")  # how messages mark what is typed in an experiment file
PNG = {"compress_type": zlib.Z_RLE}  # quicker than the default, on figures that are mostly blank


@dataclass
class Chart:
    """A figure, drawn when it is saved. `name` is its files' stem, so never a user's text."""

    name: str
    caption: str
    draw: Callable[[], Figure]
    folder = FIGURES

    def __post_init__(self) -> None:
        self.caption = " ".join(self.caption.split())  # sentences that do not apply leave gaps

    def save(self, folder: Path) -> None:
        """Write the figure into a folder, as PDF and PNG."""
        with journal_style():
            figure = self.draw()
            with whole_file(folder / f"{self.name}.pdf") as file:
                figure.savefig(file, format="pdf", metadata={"CreationDate": None})
            with whole_file(folder / f"{self.name}.png") as file:
                figure.savefig(file, format="png", dpi=DPI, pil_kwargs=PNG)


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
    """Replace the page, figures, tables and answer that we last wrote in a folder.

    Other files there are left alone. No text is read as markup.
    """
    record = StageFiles(folder, REPORTING)
    sections = [
        Section(section.title, [_freely_named(block, record) for block in section.blocks])
        for section in sections
        if any(section.blocks)
    ]
    with record.replacing() as draft:
        for block in (block for section in sections for block in section.blocks):
            if isinstance(block, Chart | Table):
                block.save(draft / block.folder)
        for name, text in (ANSWER, answer), (REPORT, _html(draft, title, subtitle, sections)):
            with whole_file(draft / name) as file:
                file.write(text.encode())
    link_figures(folder)


def _freely_named(block: Block, record: StageFiles) -> Block:
    """If a user's own file is called `scaling.pdf`, ours becomes `scaling-2.pdf`."""
    if not isinstance(block, Chart | Table):
        return block
    kind, name, number = block.folder, block.name, 1
    while any(record.is_foreign(f"{kind}/{name}.{form}") for form in FORMS[kind]):
        number += 1
        name = f"{block.name}-{number}"
    return replace(block, name=name)


@functools.cache
def _template() -> jinja2.Template:
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    return jinja2.Template(source, autoescape=True, trim_blocks=True)


def _html(folder: Path, title: str, subtitle: str, sections: Sequence[Section]) -> str:
    def image(chart: Chart) -> tuple[str, int]:
        png = (folder / FIGURES / f"{chart.name}.png").read_bytes()
        width = int.from_bytes(png[16:20])  # in pixels, from the file's header
        return base64.b64encode(png).decode(), width * SCREEN_DPI // DPI

    return _template().render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        kind=lambda block: type(block).__name__,
        image=image,
        pieces=KEY.split,
        every_row=slice(None),
    )
