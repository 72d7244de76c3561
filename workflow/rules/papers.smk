rule papers:
    input:
        [study.updated_path(f"papers/{paper}/report.html") for paper in PAPERS],


# The page is updated in place: chainsweep alone knows which files beside it are its own.
rule paper:
    input:
        paper_summaries,
    output:
        page=report(update(study.updated_path("papers/{paper}/report.html")), category="papers"),
    log:
        study.path("papers/{paper}/logs/paper.log"),
    wildcard_constraints:
        paper=study.paper_pattern,
    params:
        chainsweep=CHAINSWEEP,
        results=results_folder,
    localrule: True
    conda:
        no_environment
    shell:
        "{params.chainsweep:q} report --results={params.results:q} --paper={wildcards.paper}"
        " --keep-going --owner=$PPID 2>&1 | tee -- {log:q}"
