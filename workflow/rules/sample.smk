# One job fans out a whole experiment: a job for each cell would cost seconds apiece.
rule sample:
    input:
        sweeps.request,
    output:
        touch(sweeps.path("{name}/logs/sampled")),
    log:
        sweeps.path("{name}/logs/sample.log"),
    wildcard_constraints:
        name=sweeps.name_pattern,
    params:
        python=sys.executable,
        call=sweeps.sample_call,
    threads: 4096  # all that --cores allows
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        STEP
