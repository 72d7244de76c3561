"""A user's target, as the rest of the program knows it."""
