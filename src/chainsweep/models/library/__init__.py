"""Models that another library defines, such as Stan or PyMC. It is what they mean."""
