# chainsweep run FILE --cluster sge.yaml [--dry-run]
scheduler: sge
jobs: 8              # the most at once
cores: 4             # for each job; one worker runs on each core
memory: 8GB          # for each job
walltime: 1:30:00    # hours:minutes:seconds; an expired job is replaced
interface: eth0      # the network between this machine and the nodes: see `ip -brief address`
queue: all.q
# Each site names its own resources, so ask here for the cores and memory given above.
resource_spec: h_vmem=2G
job_extra_directives: [-pe smp 4]
