"""Functions that each draw on one Matplotlib axis. `plots` reuses their docstrings."""
