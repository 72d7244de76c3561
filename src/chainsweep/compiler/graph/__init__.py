"""The recorded program: a graph of numbers and flat vectors."""
