"""Functions that each draw on one Matplotlib axis. `plots` makes them public."""
