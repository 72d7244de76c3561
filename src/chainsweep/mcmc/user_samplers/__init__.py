"""Users' own samplers."""
