"""Durmus and Moulines' talk on EI-MALA, one section a file."""
