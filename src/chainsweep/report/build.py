"""An experiment's report."""

from pathlib import Path

from chainsweep.report.text import plain_answer
from chainsweep.store.results import ANSWER, REPORT
from chainsweep.store.summaries import read_summary


def write_report(folder: Path) -> None:
    answer = plain_answer(read_summary(folder))
    (folder / "figures").mkdir(exist_ok=True)
    (folder / ANSWER).write_text(answer)
    (folder / REPORT).write_text("")
