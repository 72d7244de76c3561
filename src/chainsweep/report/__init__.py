"""From a summary to figures, tables and a page.

`view`, `ranking` and `comparison` read the summary into tables. `sentences/`, `tables/` and
`figures/` make the report's parts from those, and `build` puts them in order.
"""
