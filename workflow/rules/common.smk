import os
import sys
from pathlib import Path

from chainsweep.pipeline.bundle import PAPERS
from chainsweep.pipeline.workflow import ConfiguredExperiments

study = ConfiguredExperiments(config)

# -P keeps a user's `random.py` in the working folder from standing in for a library.
CHAINSWEEP = [sys.executable, "-Pm", "chainsweep"]
CONCLUSION = study.common_log("answers.txt")


def no_environment(wildcards):
    """Jobs run in Snakemake's own Python, even under `--use-conda`. `--lint` wants that said."""
    return None


def results_folder(wildcards=None):
    """Taken from a rule's output, which carries any `prefix:` of a module."""
    return str(Path(rules.aggregate.output.summary).parents[1])


def experiment_file(wildcards):
    return str(study.files[wildcards.name])


def force(file):
    """Rebuild a file of the results folder as `--forcerun` does, without making it a target."""
    path = os.path.normpath(f"{results_folder()}/{file}")
    workflow.dag.forcefiles.update([path, os.path.abspath(path)])  # see `study.updated_path`


def code_and_data(wildcards):
    """Runs are shared and too many to declare, so the plan says when they have failed or gone."""
    if stale := study.stale_output(wildcards.name, results_folder()):
        force(f"{wildcards.name}/{stale}")
    # `local` keeps a module's `prefix:` off the user's own files.
    return [local(file) for file in study.sources(wildcards.name)]


def paper_summaries(wildcards):
    if study.is_page_stale(wildcards.paper, results_folder()):
        force(f"papers/{wildcards.paper}/report.html")
    return study.paper_summaries(wildcards.paper)


def every_report(wildcards):
    """The pages, or the markers that stand in for those which cannot be declared."""
    for alias, name in study.aliases.items():
        if study.stale_output(name, results_folder()):
            force(f".logs/{alias}.done")
    return study.each("report.html") + [study.path(f".logs/{alias}.done") for alias in study.aliases]


def reports_and_conclusion(wildcards):
    """The answers are printed only if something has to be done."""
    stale = [name for name in study.names if study.stale_output(name, results_folder())]
    return study.each("report.html") + [CONCLUSION] * bool(stale)
