"""The only code that knows how results lie on disk."""
