import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsweep.errors import InputError
from chainsweep.experiment.units import to_walltime
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.settings import Local, choose_cluster

EXAMPLES = Path(__file__).parents[3] / "config/clusters"
SLURM = {"scheduler": "slurm", "jobs": 2, "cores": 2, "memory": "1GB", "walltime": "1:30:00"}
SLURM |= {"interface": "lo"}


def test_the_default_is_as_many_workers_as_a_containers_quota_allows(monkeypatch, tmp_path):
    monkeypatch.setattr("dask.system.CPU_COUNT", 1)
    with open_pool(choose_cluster(None, None), tmp_path, notify=print) as pool:
        assert len(pool.client.nthreads()) == 1
    assert choose_cluster(None, 5) == Local(workers=5)


@pytest.mark.parametrize(
    ("file", "workers"), [(None, -1), (None, 10**6), (EXAMPLES / "pbs.yaml", 0)]
)
def test_a_bad_number_of_workers_is_refused(file, workers):
    with pytest.raises(InputError, match="workers"):
        choose_cluster(file, workers)


def test_there_is_an_example_of_each_kind_and_reading_them_needs_no_dask():
    program = """
import pathlib, sys
from chainsweep.sweep.dask.connect import open_pool
from chainsweep.sweep.dask.settings import choose_cluster
for file in sorted(pathlib.Path(sys.argv[1]).glob("*.yaml")):
    print(type(choose_cluster(file, None)).__name__)
print("dask" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, EXAMPLES], text=True)
    assert printed.split() == ["HtCondor", "Lsf", "Pbs", "Running", "Sge", "Slurm", "False"]


@pytest.mark.parametrize(
    "text", ["1:30:00", "01:30:00", "0-01:30:00", "90m", "1h30m", "90 minutes", "1.5h"]
)
def test_ninety_minutes(text):
    assert to_walltime(text) == 5400


@given(st.integers(0, 30), st.integers(0, 99), st.integers(0, 59), st.integers(1, 59))
def test_both_ways_to_write_a_time_agree(d, h, m, s):
    seconds = 86400 * d + 3600 * h + 60 * m + s
    assert to_walltime(f"{d}-{h}:{m:02}:{s:02}") == to_walltime(f"{d}d {h}h {m}m {s}s") == seconds


def test_hyphens_and_paths(cluster_from, tmp_path):
    cluster = cluster_from(**SLURM, **{"job-extra-directives": "--qos=x", "log-directory": "logs"})
    assert cluster.job_extra_directives == ("--qos=x",)
    assert cluster.log_directory == tmp_path / "logs"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"walltime": None}, "walltime: this key is required"),
        ({"walltime": 90}, "walltime: 90 is ambiguous"),
        ({"walltime": "1:30"}, "walltime: '1:30' is ambiguous"),
        ({"walltime": "0:00:00"}, "walltime: must be longer"),
        ({"waltime": "1h"}, "did you mean 'walltime'"),
        ({"scheduler": None, "schedular": "slurm"}, "give `scheduler`"),
        ({"scheduler": "slrum"}, "did you mean 'slurm'"),
        ({"address": "tcp://127.0.0.1:1"}, "unknown key 'address'"),
        ({"interface": None}, "interface: name the network"),
        ({"host": "0.0.0.0"}, "host: expected the name"),
        ({"scheduler_options": {"host": "0"}}, "scheduler_options.host: expected the name"),
        ({"scheduler_options": {"dashboard_address": ":80"}}, "unknown key 'dashboard_address'"),
        ({"memory": 8}, "memory: expected a size with its unit"),
        ({"jobs": 0}, "jobs: input should be greater"),
        ({"security": False}, "unknown key 'security'"),
        ({"protocol": "tcp://"}, "unknown key 'protocol'"),
        ({"processes": 1}, "processes: must equal `cores`"),
        ({"worker_extra_args": ["--nthreads", "4"]}, "worker_extra_args: only"),
        ({"worker_extra_args": ["--lifetime 1h --protocol=tcp"]}, "worker_extra_args: only"),
        ({"queue": "a\nrm x"}, "queue: expected one line"),
        ({"job_cpu": 1, "job-cpu": 2}, "job-cpu: repeated key"),
        ({"dashboard": "0.0.0.0:8787"}, "dashboard: expected a number"),
    ],
)
def test_a_bad_queue_is_refused_by_file_key_and_cause(cluster_from, change, message):
    keys = {key: value for key, value in (SLURM | change).items() if value is not None}
    with pytest.raises(InputError, match=f"cluster.yaml: .*{message}"):
        cluster_from(**keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"address": "inproc://x"}, "expected tls://HOST:PORT"),
        ({"address": "localhost"}, "expected tls://HOST:PORT"),
        ({"address": "tcp://0.0.0.0:1"}, "one machine"),
        ({"address": "tls://localhost:1", "tls_cert": "absent"}, "tls_cert: path does not"),
        ({"address": "tls://localhost:1", "tls_cert": "cluster.yaml"}, "needed together"),
        ({"address": "localhost:1", "tls_cert": "cluster.yaml"}, "must start with tls://"),
    ],
)
def test_a_bad_address_is_refused(cluster_from, keys, message):
    with pytest.raises(InputError, match=message):
        cluster_from(**keys)
