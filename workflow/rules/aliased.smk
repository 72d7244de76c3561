# Snakemake cannot name the files of an experiment that is called `a{b}` or `a<b>`.
# So one job takes it through all three stages.
rule aliased_experiment:
    output:
        touch(study.path(".logs/{alias}.done")),
    log:
        study.path(".logs/{alias}.log"),
    params:
        chainsweep=CHAINSWEEP,
        experiment=lambda wildcards: str(study.files[study.aliases[wildcards.alias]]),
        results=results_folder,
        where=lambda wildcards, threads: study.where(threads),
    threads: 1024  # all that --cores allows
    localrule: True
    conda:
        no_environment
    shell:
        """
        options=(--results={params.results:q} --keep-going --owner=$PPID -- {params.experiment:q})
        {params.chainsweep:q} sample {params.where:q} "${{options[@]}}" 2>&1 | tee -i -- {log:q}
        {params.chainsweep:q} aggregate "${{options[@]}}" >> {log:q} 2>&1
        {params.chainsweep:q} report "${{options[@]}}" >> {log:q} 2>&1
        """
