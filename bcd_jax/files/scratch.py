"""The hidden folder in which a result is written before it moves into place."""

import contextlib
import errno
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from bcd_jax._base.errors import InputError

PARTIAL = ".partial-"  # begins the name of whatever is still being written
_LOCK = ".lock"
_FAILED_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS)


@contextlib.contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A new folder, which is gone after the block. A lock beside it says that it is in use."""
    scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_lock_of(scratch))
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def remove_abandoned(parent: Path) -> None:
    """Delete the scratch folders of processes that were killed."""
    for lock in parent.glob(f"{PARTIAL}*{_LOCK}"):
        scratch = lock.with_suffix("")
        with contextlib.suppress(OSError), _lock_of(scratch):  # a Timeout is an OSError
            shutil.rmtree(scratch)


def keep(scratch: Path) -> Path:
    """Give the folder a visible name, under which nothing deletes it."""
    return scratch.rename(scratch.with_name(scratch.name.replace(PARTIAL, "kept-", 1)))


@contextlib.contextmanager
def naming_failed_writes(scratch: Path) -> Iterator[None]:
    """Make a failed write name its file, by the place that it would have had beside `scratch`."""
    try:
        yield
    except Exception as raised:
        if (error := _failed_write(raised)) is None:
            raise
        if error.filename is None:
            # The system names no file once it is open, so it is the one that changed last.
            changed = {file: file.stat().st_mtime_ns for file in scratch.iterdir()}
            files = sorted(file for file in changed if changed[file] == max(changed.values()))
        else:
            files = [Path(error.filename)]
        places = [scratch.parent / file.name if file.parent == scratch else file for file in files]
        error.filename = " or ".join(map(str, places or [scratch.parent]))
        raise error from None


def _failed_write(error: BaseException | None) -> OSError | None:
    """It may lie behind another error, as when matplotlib goes on to close a half-written PDF."""
    if isinstance(error, InputError):  # which has its own words, as for a method of the user's
        return None
    while error is not None and not (isinstance(error, OSError) and error.errno in _FAILED_WRITE):
        error = error.__context__
    return error


def _lock_of(scratch: Path) -> filelock.BaseFileLock:
    # A soft lock needs no help from the file system, and yields only if its process is surely dead.
    return filelock.SoftFileLock(f"{scratch}{_LOCK}", blocking=False)
