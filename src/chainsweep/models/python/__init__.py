"""Models that are written in NumPy."""
