"""Loading, hashing and calling a user's Python."""
