"""Reading and validating users' files."""
