rule report:
    input:
        sweeps.path("{name}/summary.zarr"),
    output:
        report(sweeps.path("{name}/report.html"), category="{name}"),
        report(directory(sweeps.path("{name}/figures")), patterns=["{figure}.png"], category="{name}"),
        directory(sweeps.path("{name}/tables")),
        sweeps.path("{name}/answer.txt"),
    log:
        sweeps.path("{name}/logs/report.log"),
    wildcard_constraints:
        name=sweeps.name_pattern,
    params:
        python=sys.executable,
        call=lambda wildcards: sweeps.call("report", name=wildcards.name),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        STEP


rule reports:
    input:
        sweeps.each("report.html"),


# Last, so that a failed run holds up no summary or report.
rule conclude:
    input:
        sweeps.each("report.html"),
    output:
        touch(sweeps.conclusion),
    log:
        f"{sweeps.conclusion}.log",
    params:
        python=sys.executable,
        call=lambda wildcards: sweeps.call("conclude", names=sweeps.names),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        STEP
