"""Named parameters: what a user declares, and the maps that free them of their constraints."""
