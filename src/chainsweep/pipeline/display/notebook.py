"""What a user sees in Jupyter. It is plain HTML, so it needs no widgets."""

import html
import sys
import time
from collections.abc import Iterator
from typing import Any

REDRAW_SECONDS = 0.2
PAGE_HEIGHT = 640  # pixels


def is_in_kernel() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def bar(outcomes: Iterator[Any], total: int, title: str) -> Iterator[Any]:
    """Yield the outcomes, and show a progress bar."""
    from IPython.display import display

    def drawn(done: int) -> dict[str, str]:
        count, gauge = f"{done}/{total}", f'<progress value="{done}" max="{total}"></progress>'
        return {
            "text/html": f"{gauge} {html.escape(title)} {count}",
            "text/plain": f"{title} {count}",
        }

    shown, last = display(drawn(0), raw=True, display_id=True), time.monotonic()
    for done, outcome in enumerate(outcomes, 1):
        if done == total or time.monotonic() - last > REDRAW_SECONDS:
            shown.update(drawn(done), raw=True)
            last = time.monotonic()
        yield outcome


def show_page(page: str, otherwise: str) -> None:
    """Show a report in an iframe, or the text `otherwise` in a console that has no HTML."""
    from IPython.display import display

    # A link to a section would otherwise load the notebook's own address in the frame.
    page = page.replace('href="#', 'href="about:srcdoc#')
    style = f"width: 100%; height: {PAGE_HEIGHT}px; border: 1px solid #d5d9de"
    frame = f'<iframe title="Report" sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'
    display({"text/html": frame, "text/plain": otherwise}, raw=True)
