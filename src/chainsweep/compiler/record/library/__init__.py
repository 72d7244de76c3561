"""The functions of NumPy, SciPy and pandas that can be recorded."""
