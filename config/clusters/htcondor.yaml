# chainsweep run FILE --cluster htcondor.yaml [--dry-run]
# The nodes must share the results folder and the Python environment with this machine.
scheduler: htcondor
jobs: 32             # the most at once
cores: 1             # for each job; one worker runs on each core
memory: 2GB          # for each job
disk: 1GB
walltime: 1:30:00    # hours:minutes:seconds; an expired job is replaced
interface: eth0      # the network between this machine and the nodes: see `ip -brief address`
job_extra_directives:
  should_transfer_files: "NO"
