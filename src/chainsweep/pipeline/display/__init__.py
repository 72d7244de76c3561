"""Messages and progress bars, on a terminal or in Jupyter."""
