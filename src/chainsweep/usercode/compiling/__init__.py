"""Compiling a user's function, and comparing the result with plain Python."""
