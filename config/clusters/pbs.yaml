# chainsweep run FILE --cluster pbs.yaml [--dry-run]
scheduler: pbs
jobs: 8              # the most at once
cores: 4             # for each job; one worker runs on each core
memory: 8GB          # for each job
walltime: 1:30:00    # hours:minutes:seconds; an expired job is replaced
interface: ib0       # the network between this machine and the nodes: see `ip -brief address`
queue: workq
# account: my-project
# resource_spec: nodes=1:ppn=4,mem=8gb   # for Torque; the default suits PBS Pro
