"""Many independent calls through Dask: on this machine, in a queue's jobs, or on a user's cluster.

    driver        `connect` opens a Client, and `pool` submits a task for each batch of items
    host          Dask's scheduler (`host`); for a queue, it also submits the jobs (`fleet`)
    Dask worker   one for each job (`node`), or one in the host; each thread runs `supervisor`
    worker        a process for each such thread (`forkserver`), which makes the calls (`tasks`)

Users' code runs only in the last. So it cannot crash a Dask worker or hold its GIL, and a Dask
worker that falls silent is on a bad node. With `workers=0` there is only `inline`, and no Dask.
"""
