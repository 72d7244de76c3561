"""The summary of a simulation study, which pools its fits over the replicates."""
