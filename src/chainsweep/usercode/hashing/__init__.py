"""The hash of code that is not traced: all that it holds, and all that it may read as it runs."""
