"""From a summary to figures, tables and a page."""
