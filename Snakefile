# Experiment files -> runs on Dask -> summary.zarr -> report.html.
# `chainsweep run` drives this file. It also runs bare, and as a module of another workflow.
from snakemake.utils import min_version

min_version("9.11")


include: "workflow/rules/common.smk"


rule all:
    input:
        sweeps.conclusion,


include: "workflow/rules/sample.smk"
include: "workflow/rules/aggregate.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/papers.smk"
