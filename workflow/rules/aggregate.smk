rule aggregate:
    input:
        sweeps.path("{name}/logs/sampled"),
    output:
        directory(sweeps.path("{name}/summary.zarr")),
        sweeps.path("{name}/runs.csv"),
    log:
        sweeps.path("{name}/logs/aggregate.log"),
    wildcard_constraints:
        name=sweeps.name_pattern,
    params:
        python=sys.executable,
        call=lambda wildcards: sweeps.call("aggregate", name=wildcards.name),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        STEP
