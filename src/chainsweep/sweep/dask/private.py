"""A folder that only the user can read, which lasts as long as one pool.

It holds the TLS key, and the data that every worker loads.
"""

import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from chainsweep.errors import ChainsweepError, ClusterError
from chainsweep.store.files import writing

KEY = "key.pem"
# Another machine's driver cannot be looked up, but a living one touches its folder.
ABANDONED_SECONDS = 7 * 24 * 3600


def one_line(error: BaseException) -> str:
    """Name an `error`. Our own errors' messages stand alone."""
    message = " ".join(str(error).split())
    if isinstance(error, ChainsweepError):
        return message
    return ": ".join(filter(None, [type(error).__name__, message]))


@contextmanager
def private_folder(parent: Path) -> Iterator[Path]:
    """Make the folder in `parent`, and remove any that a killed driver left beside it."""
    with writing(parent):
        parent.mkdir(exist_ok=True)
        prefix = f"chainsweep-pool-{os.getpid()}@{socket.gethostname()}@"
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        if folder.stat().st_mode & 0o077:
            raise ClusterError(f"{parent} is on a file system that cannot keep a key private")
        for other in parent.glob("chainsweep-pool-*"):
            with suppress(OSError):
                if _is_stale(other):
                    shutil.rmtree(other)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _is_stale(folder: Path) -> bool:
    owner, status = re.match(r"chainsweep-pool-(\d{1,9})@(.*)@", folder.name), folder.lstat()
    if not owner or status.st_uid != os.getuid():
        return False
    if owner[2] == socket.gethostname():
        return not psutil.pid_exists(int(owner[1]))
    return time.time() - status.st_mtime > ABANDONED_SECONDS


def write_private(path: Path, content: bytes) -> None:
    with writing(path):
        path.touch(mode=0o600)
        path.write_bytes(content)


def new_key() -> bytes:
    """Make a key with its certificate. Unlike Dask's, it is backdated for clocks that lag."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=chainsweep")
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=365),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + secret
