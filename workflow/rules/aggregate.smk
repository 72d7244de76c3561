rule aggregate:
    input:
        manifest=study.updated_path("{name}/manifest.json"),
    output:
        summary=directory(study.path("{name}/summary.zarr")),
        table=study.path("{name}/runs.csv"),
    log:
        study.path("{name}/logs/aggregate.log"),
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
        "{params.chainsweep:q} aggregate --results={params.results:q}"
        " --keep-going --owner=$PPID -- {params.experiment:q} > {log:q} 2>&1"
