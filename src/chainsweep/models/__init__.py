"""Users' models: the `Model` interface, and in `python/` its implementation for NumPy code."""
