"""One writer at a time, for a folder whose work can be resumed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from bcd_jax._base.errors import InputError
from bcd_jax.files.output import writing_to

# All releases must agree on this, or filelock will not let one take over from another.
_LEASE_SECONDS = 10.0


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold the folder by a lease, which the holder keeps renewing and any file system can store.

    That of a killed process is taken over: at once on its own host, and elsewhere as it runs out.
    """
    lease = filelock.SoftFileLease(
        folder / ".lease", lease_duration=_LEASE_SECONDS, heartbeat_interval=_LEASE_SECONDS / 10
    )
    with contextlib.ExitStack() as stack:
        with writing_to(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(lease.acquire(timeout=1.2 * _LEASE_SECONDS))
            except filelock.Timeout:
                raise InputError(f"`out` {folder} {_refusal(lease)}") from None
        yield


def _refusal(lease: filelock.SoftFileLease) -> str:
    if (owner := lease.owner) is None:
        return f"is locked: if no command is writing to it, delete {lease.lock_file}"
    host = owner.hostname.partition("?pidns-")[0]  # without filelock's mark of a container
    return f"is being written by process {owner.pid} on {host}: wait, or choose another folder"
