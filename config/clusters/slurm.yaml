# chainsweep run FILE --cluster slurm.yaml [--dry-run]
scheduler: slurm
jobs: 8              # the most at once
cores: 4             # for each job; one worker runs on each core
memory: 8GB          # for each job
walltime: 1:30:00    # hours:minutes:seconds; an expired job is replaced
interface: ib0       # the network between this machine and the nodes: see `ip -brief address`
queue: compute       # the partition
# account: my-project
# job_extra_directives: [--qos=normal]
# job_script_prologue: [module load python]
