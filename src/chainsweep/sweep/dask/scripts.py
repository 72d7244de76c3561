from chainsweep.sweep.dask.queues import cluster_class, job_options, job_script, log_folder

__all__ = ["cluster_class", "job_options", "job_script", "log_folder"]
