"""Snakemake's side of things: starting the workflow, and the steps that its rules call."""
