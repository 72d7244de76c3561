"""The two papers' figures and claims."""
