# One job fans a whole experiment out onto Dask: a job for each run would cost seconds apiece.
# The manifest is updated in place, since it records which runs are known to be whole.
rule sample:
    input:
        code_and_data,
    output:
        update(study.updated_path("{name}/manifest.json")),
    log:
        study.path("{name}/logs/sample.log"),
    wildcard_constraints:
        name=study.name_pattern,
    params:
        chainsweep=CHAINSWEEP,
        experiment=experiment_file,
        results=results_folder,
        where=lambda wildcards, threads: study.where(threads),
    threads: 1024  # all that --cores allows
    localrule: True
    conda:
        no_environment
    shell:
        "{params.chainsweep:q} sample --results={params.results:q} {params.where:q}"
        " --keep-going --owner=$PPID -- {params.experiment:q} 2>&1 | tee -i -- {log:q}"
