# What a bare `snakemake --cores N` runs. `chainsweep run` does not read this file.
experiments: [config/quickstart.yaml]
results: results
workers: null  # local workers; null follows --cores
cluster: null  # or a file such as config/clusters/slurm.yaml
