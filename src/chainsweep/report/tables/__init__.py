"""The rows and columns of each table."""
