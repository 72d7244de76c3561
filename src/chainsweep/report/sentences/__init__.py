"""The report's prose: the answer, what is not trusted, and the paragraph of methods."""
