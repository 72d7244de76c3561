"""The two papers' figures, and a verdict on each of their claims."""
