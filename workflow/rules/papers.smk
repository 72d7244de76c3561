rule papers:
    input:
        [sweeps.path(f"papers/{paper}/report.html") for paper in PAPERS],


rule paper:
    input:
        sweeps.paper_summaries,
    output:
        report(sweeps.path("papers/{paper}/report.html"), category="papers"),
        directory(sweeps.path("papers/{paper}/figures")),
    log:
        sweeps.path("papers/{paper}/logs/paper.log"),
    wildcard_constraints:
        paper=sweeps.paper_pattern,
    params:
        python=sys.executable,
        call=lambda wildcards: sweeps.call("paper", name=wildcards.paper),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        STEP
