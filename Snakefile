# Experiment files -> runs on Dask -> summary.zarr -> report.html. See docs/workflow.md.
# It runs bare in a checkout, and inside another workflow by `include` or as a `module`.
from snakemake.utils import min_version

min_version("9.12")


include: "workflow/rules/common.smk"


rule all:
    input:
        reports_and_conclusion,


include: "workflow/rules/sample.smk"
include: "workflow/rules/aggregate.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/papers.smk"
include: "workflow/rules/aliased.smk"
