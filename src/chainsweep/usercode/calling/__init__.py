"""Calling a user's function as plain Python, and reporting its faults."""
