"""A simulation study: many small fits, of which only the statistics are kept."""
