# Snakemake empties a folder that is an output, and users keep their own files in figures/ and
# tables/. So the figures are declared through a link, which is all that it can remove.
rule report:
    input:
        summary=study.path("{name}/summary.zarr"),
    output:
        page=report(study.path("{name}/report.html"), category="{name}"),
        answer=study.path("{name}/answer.txt"),
        figures=report(
            directory(study.path("{name}/.chainsweep/figures")),
            patterns=["{figure}.png"],
            category="{name}",
        ),
    log:
        study.path("{name}/logs/report.log"),
    wildcard_constraints:
        name=study.name_pattern,
    params:
        chainsweep=CHAINSWEEP,
        experiment=experiment_file,
        results=results_folder,
    localrule: True
    conda:
        no_environment
    shell:
        "{params.chainsweep:q} report --results={params.results:q}"
        " --keep-going --owner=$PPID -- {params.experiment:q} > {log:q} 2>&1"


# With every report built, the same command prints the answers, and fails if any run did.
# It comes last, so that a failed run holds up no summary or report.
rule conclude:
    input:
        every_report,
    output:
        CONCLUSION,
    log:
        study.common_log("conclude.log"),
    params:
        chainsweep=CHAINSWEEP,
        experiments=lambda wildcards: [str(study.files[name]) for name in study.names],
        results=results_folder,
    localrule: True
    conda:
        no_environment
    shell:
        "{params.chainsweep:q} report --results={params.results:q}"
        " --owner=$PPID -- {params.experiments:q} 2>&1 | tee -- {output:q} {log:q}"
