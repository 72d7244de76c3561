# A step runs in the Python that runs Snakemake, where chainsweep is installed.
# So under --use-conda it needs no more than a shell.
channels: [conda-forge, nodefaults]
dependencies: [bash]
