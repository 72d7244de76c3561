"""Where to run: this machine, a job queue, or a Dask scheduler that is already running."""

import os
import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, model_validator

from chainsweep.errors import InputError
from chainsweep.experiment.document import read_yaml
from chainsweep.experiment.units import to_seconds, to_size, to_walltime
from chainsweep.settings import Count, Index, Settings, as_list, to_whole, unknown, validated

if TYPE_CHECKING:
    from distributed import Client

MOST_LOCAL_WORKERS = 1024
DASHBOARD_PORT = 8787
WORKER_OPTIONS = ("--worker-port", "--lifetime", "--lifetime-stagger")


def _one_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError(f"expected one line of text, got {text!r:.60}")
    return text


def _one_host(host: str) -> str:
    """Refuse a wildcard, for which Dask would listen everywhere and probe a public address."""
    wildcard = not re.fullmatch(r"[\w.-]+", host)
    with suppress(OSError):
        wildcard = wildcard or socket.inet_aton(host) == bytes(4)
    if wildcard:
        raise ValueError(f"expected the name or IPv4 address of one machine, got {host!r}")
    return host


def _address(address: str) -> str:
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    if parts.scheme not in ("tcp", "tls") or not parts.port or parts.path.strip("/"):
        raise ValueError(f"expected tls://HOST:PORT or tcp://HOST:PORT, got {address!r}")
    return f"{parts.scheme}://{_one_host(parts.hostname or '')}:{parts.port}"


def _worker_options(given: tuple[str, ...]) -> tuple[str, ...]:
    words = tuple(word for text in given for word in text.replace("=", " ").split())
    if len(words) % 2 or not set(words[::2]) <= set(WORKER_OPTIONS):
        raise ValueError(f"only {', '.join(WORKER_OPTIONS)} may be given, each with a value")
    return words


def _dashboard_port(given: object) -> int:
    if isinstance(given, bool):
        return DASHBOARD_PORT if given else 0
    return to_whole(given)


def _open_client(client: object) -> object:
    from distributed import Client

    if not isinstance(client, Client) or client.asynchronous or client.status != "running":
        expected = "a file or a distributed.Client, which must be open and not asynchronous"
        raise ValueError(f"expected {expected}; got {client!r:.60}")
    return client


Line = Annotated[str, AfterValidator(_one_line)]
Lines = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Host = Annotated[str, AfterValidator(_one_host)]
Port = Annotated[int, Field(ge=1, le=65535), BeforeValidator(to_whole)]
Dashboard = Annotated[int, Field(ge=0, le=65535), BeforeValidator(_dashboard_port)]  # 0: none
Seconds = Annotated[int, BeforeValidator(to_seconds)]
Size = Annotated[str, BeforeValidator(to_size)]


class Cluster(Settings):
    """Any place to run. Keys of Dask's that would weaken TLS or add threads are left out."""

    model_config = Settings.model_config | {"coerce_numbers_to_str": True}


class Local(Cluster):
    """Worker processes on this machine. None is one for each CPU, and 0 is this process itself."""

    workers: Annotated[Index, Field(le=MOST_LOCAL_WORKERS)] | None = None
    dashboard: Dashboard = 0


class Borrowed(Cluster):
    """The workers behind a user's own `distributed.Client`."""

    client: Annotated[Any, AfterValidator(_open_client)]


class Running(Cluster):
    """A Dask scheduler that someone else starts and stops."""

    address: Annotated[str, AfterValidator(_address)]
    tls_ca_file: FilePath | None = None
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    timeout: Seconds = 60

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if self.tls_ca_file or self.tls_cert or self.tls_key:
            if not self.address.startswith("tls://"):
                raise ValueError("address: TLS files are given, so it must start with tls://")
            if not (self.tls_ca_file and self.tls_cert):
                raise ValueError("tls_ca_file and tls_cert are needed together")
        return self


class Listener(Settings):
    """Where the driver listens, when that differs from the workers' interface."""

    host: Host | None = None
    interface: Line | None = None
    port: Port | None = None


class Queue(Cluster):
    """Jobs in a batch queue, each making one run at a time on each of its cores."""

    scheduler: ClassVar[str]

    jobs: Count
    cores: Count
    memory: Size
    walltime: Annotated[int, BeforeValidator(to_walltime)]  # in seconds
    interface: Line | None = None
    host: Host | None = None
    scheduler_options: Listener = Field(default_factory=Listener)
    dashboard: Dashboard = 0
    processes: Count | None = None
    death_timeout: Seconds = 60
    job_name: Annotated[str, Field(pattern=r"^[\w.-]+$")] = "chainsweep"
    python: Line | None = None
    shebang: Line | None = None
    local_directory: Line | None = None
    log_directory: Path | None = None
    job_script_prologue: Lines | None = None
    job_directives_skip: Lines | None = None
    worker_extra_args: Annotated[Lines, AfterValidator(_worker_options)] = ()

    @model_validator(mode="after")
    def _check_network_and_threads(self) -> Self:
        options = self.scheduler_options
        if not (self.interface or self.host or options.interface or options.host):
            raise ValueError(
                "interface: name the network that joins this machine to the nodes, such as ib0 "
                "(`ip -brief address` lists them), or give this machine's `host`"
            )
        if self.processes not in (None, self.cores):
            raise ValueError(
                "processes: must equal `cores`, since each core makes one run at a time"
            )
        return self


class _ShellQueue(Queue):
    """A queue whose job is a shell script with directives in its comments."""

    queue: Line | None = None
    job_extra_directives: Lines | None = None


class Slurm(_ShellQueue):
    scheduler = "slurm"
    account: Line | None = None
    job_cpu: Count | None = None
    job_mem: Line | None = None


class Pbs(_ShellQueue):
    scheduler = "pbs"
    account: Line | None = None
    resource_spec: Line | None = None


class Sge(_ShellQueue):
    scheduler = "sge"
    project: Line | None = None
    resource_spec: Line | None = None


class Lsf(_ShellQueue):
    scheduler = "lsf"
    project: Line | None = None
    ncpus: Count | None = None
    mem: Count | None = None
    lsf_units: Annotated[str, Field(pattern="^(?i:[kmgt]b?)$")] | None = None
    use_stdin: bool = True


class HtCondor(Queue):
    scheduler = "htcondor"
    disk: Size
    job_extra_directives: dict[str, str | bool] = Field(default_factory=dict)
    submit_command_extra: Lines | None = None
    cancel_command_extra: Lines | None = None


KINDS: dict[str, type[Cluster]] = {"local": Local} | {
    kind.scheduler: kind for kind in (Slurm, Pbs, Sge, Lsf, HtCondor)
}


def choose_cluster(cluster: "Path | Client | None", workers: int | None) -> Cluster:
    """Read the choice of where to run: a cluster file, a user's client, or None for this machine.

    `workers` is how many on this machine: None is one for each CPU, and 0 runs in this process.
    """
    count = {} if workers is None else {"workers": workers}
    if cluster is None:
        return validated(Local, count)
    kind: type[Cluster]
    if isinstance(cluster, str | os.PathLike):
        where, keys = str(cluster), _read_keys(Path(cluster))
        name = str(keys.pop("scheduler", "")).lower()
        if name and name not in KINDS:
            raise InputError(f"{where}: scheduler: {unknown('scheduler', name, KINDS)}")
        if not name and "address" not in keys:
            raise InputError(f"{where}: give `scheduler` ({', '.join(KINDS)}) or an `address`")
        kind = KINDS.get(name, Running)
    else:
        where, keys, kind = "cluster", {"client": cluster}, Borrowed
    if count and kind is not Local:
        raise InputError(f"{where}: this decides the number of workers; leave out `workers`")
    return validated(kind, keys | count, where)


def _read_keys(file: Path) -> dict[str, Any]:
    """Spell keys with underscores, and make paths relative to the file."""
    keys: dict[str, Any] = {}
    for written, value in read_yaml(file).items():
        key = str(written).replace("-", "_")
        if key in keys:
            raise InputError(f"{file}: {written}: repeated key")
        if isinstance(value, str) and (key.startswith("tls_") or key == "log_directory"):
            value = file.absolute().parent / os.path.expanduser(os.path.expandvars(value))  # noqa: PTH111
        keys[key] = value
    return keys
