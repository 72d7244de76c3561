# chainsweep run FILE --cluster lsf.yaml [--dry-run]
scheduler: lsf
jobs: 8              # the most at once
cores: 4             # for each job; one worker runs on each core
memory: 8GB          # for each job
walltime: 1:30:00    # hours:minutes:seconds; LSF is given 01:30
interface: ib0       # the network between this machine and the nodes: see `ip -brief address`
queue: normal
# project: my-project
# lsf_units: mb      # of memory limits; read from lsf.conf unless given
