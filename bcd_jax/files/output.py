"""The folder that a command writes to: checked before the work, and filled only after it.

A result is written in a hidden scratch folder, and moves into place when it is whole. It never
replaces the command's own input, or the result of another command.
"""

import contextlib
import errno
import itertools
import os
import secrets
import shutil
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import filelock

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed

# Room for figures, tables and the page, beside the trajectories.
_SMALL_FILES_BYTES = 20 * 10**6

# For each command that shares file names with another: a file that it alone writes, and those.
_SHARING = {
    "audit": ("verdict.json", ("summary.csv", "report.html")),
    "discover": ("edges.csv", ("report.html",)),
    "reproduce": ("claims.csv", ("summary.csv", "report.html")),
    "sweep": ("sweep.nc", ("summary.csv",)),
}
_MADE_FROM_A_GRAPH = (
    "score.json",
    *(f"effect.{form}" for form in ("json", "html", "png", "pdf")),
    *(f"suggestions.{form}" for form in ("csv", "html")),
)

PARTIAL = ".partial-"  # begins the name of whatever is still being written
_LOCK = ".lock"
_FAILED_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS)

# All releases must agree on this, or filelock will not let one take over from another.
_LEASE_SECONDS = 10.0


@contextlib.contextmanager
def output_folder(
    out: str | os.PathLike[str],
    names: Sequence[str],
    overwrite: bool,
    needed_bytes: int = 0,
    prefix: str = PARTIAL,
    *,
    inputs: Iterable[object] = (),
) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `out` if the block ends well.

    Files in `out` with one of the `names` are an earlier result. It is refused or, with
    `overwrite`, replaced as a whole once the new one is complete. What other commands made from it
    is then set aside. Their results, and any paths among the `inputs`, are never replaced.
    """
    folder = as_folder(out)
    with contextlib.ExitStack() as stack:
        with writing_to(folder):
            _spare_inputs(folder, names, inputs)
            _in_the_way(folder, names, overwrite)
            folder.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(folder)
            _require_room(folder, needed_bytes + _SMALL_FILES_BYTES)
            scratch = stack.enter_context(_scratch_folder(folder, prefix))
        with _naming_failed_writes(scratch):
            yield scratch
            for file in scratch.iterdir():
                _flush(file)
        try:
            earlier, outdated = _in_the_way(folder, names, overwrite)
        except InputError as error:
            raise InputError(
                f"another result appeared in `out` {folder} meanwhile; this one is kept in "
                f"{_keep(scratch)}"
            ) from error
        try:
            aside = _set_aside(folder, outdated) if outdated else None
            _move_in(scratch, folder, earlier)
        except BaseException as error:
            error.add_note(f"The files that are not yet in place are kept in {_keep(scratch)}")
            raise
    if aside:
        moved = listed(file.name for file in outdated)
        warnings.warn(f"moved {moved} to {aside}, as the result is a new one", stacklevel=4)


def _in_the_way(
    folder: Path, names: Sequence[str], overwrite: bool
) -> tuple[list[Path], list[Path]]:
    """The files of the earlier result, and those that were made from it."""
    spare_other_results(folder, names)
    return (
        earlier_result(folder, names, overwrite),
        earlier_result(folder, _outdated_by(names), overwrite),
    )


def _require_room(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise InputError(
            f"`out` {folder} has {free / 1e6:,.0f} MB free and the result needs about "
            f"{needed / 1e6:,.0f} MB"
        )


def _move_in(scratch: Path, folder: Path, earlier: Iterable[Path]) -> None:
    """In such an order that a kill leaves no old table or page beside new files.

    A stored result is never absent, and comes first: a folder can be completed from it.
    """
    stored = {file.name for file in scratch.glob("*.nc")}
    for file in earlier:
        if file.name not in stored:
            file.unlink()
    for file in sorted(scratch.iterdir(), key=lambda file: file.name not in stored):
        file.replace(folder / file.name)


def as_folder(out: str | os.PathLike[str]) -> Path:
    folder = checks.path("out", out)
    with writing_to(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"`out` {folder} is a file, not a folder")
    return folder


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """For the steps before the work, where an error of the system means a bad `out`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"`out` {folder} cannot be written to: {error.strerror}") from error


def earlier_result(folder: Path, names: Sequence[str], overwrite: bool) -> list[Path]:
    """The files with these names, which are refused without `overwrite`."""
    found = [folder / name for name in names if os.path.lexists(folder / name)]
    for file in found:
        if file.is_dir():
            raise InputError(f"`out` {folder} has a folder where the file {file.name} would go")
    if found and not overwrite:
        raise InputError(
            f"`out` {folder} already holds a result ({found[0].name}): choose another folder, "
            "or replace it with `overwrite`"
        )
    return found


def write_atomically(file: Path, content: bytes) -> None:
    """The file appears whole or not at all, even if the process is killed or the disk is full."""
    partial = file.with_name(PARTIAL + file.name)
    try:
        partial.write_bytes(content)
        _flush(partial)
        partial.replace(file)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
    finally:
        partial.unlink(missing_ok=True)


def _flush(file: Path) -> None:
    """Or a power cut could keep the new name and lose the contents."""
    try:
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
    except OSError as error:  # a network's disk may say only now that it is full
        error.filename = str(file)
        raise


def _spare_inputs(folder: Path, names: Collection[str], inputs: Iterable[object]) -> None:
    """Refuse to write `names` if one of them is among the inputs, under whatever path."""
    paths = [checks.path("path", one) for one in inputs if isinstance(one, str | os.PathLike)]
    for path, name in itertools.product(paths, names):
        if path.exists() and (folder / name).exists() and path.samefile(folder / name):
            raise InputError(
                f"the result would replace its own input, {folder / name}: choose another folder "
                "for `out`"
            )


def spare_other_results(folder: Path, names: Collection[str]) -> None:
    """Refuse to write `names` if one of them belongs to the result of another command."""
    for command, (own, shared) in _SHARING.items():
        taken = [name for name in shared if name in names and (folder / name).exists()]
        if taken and own not in names and (folder / own).exists():
            raise InputError(
                f"`out` {folder} holds a result of bcd {command}, which would lose its "
                f"{listed(taken)}: choose another folder"
            )


def _outdated_by(names: Collection[str]) -> tuple[str, ...]:
    """The files of other commands that would seem to be about a new result with these names."""
    return _MADE_FROM_A_GRAPH if _SHARING["discover"][0] in names else ()


def _set_aside(folder: Path, files: Collection[Path]) -> Path:
    """Move outdated files to a folder of their own, and return it."""
    places = (folder / f"outdated-{number}" for number in itertools.count(1))
    aside = next(place for place in places if not os.path.lexists(place))
    aside.mkdir()
    for file in files:
        file.rename(aside / file.name)
    return aside


@contextlib.contextmanager
def _scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A new folder, which is gone after the block. A lock beside it says that it is in use."""
    # On Windows, files from a `mkdtemp` folder would keep its owner-only rights when they move.
    scratch = parent / f"{prefix}{secrets.token_hex(6)}"
    scratch.mkdir()
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_lock_of(scratch))
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """Delete the scratch folders of processes that were killed."""
    for lock in parent.glob(f"{PARTIAL}*{_LOCK}"):
        scratch = lock.with_suffix("")
        with contextlib.suppress(OSError), _lock_of(scratch):  # a Timeout is an OSError
            shutil.rmtree(scratch)


def _keep(scratch: Path) -> Path:
    """Give the folder a visible name, under which nothing deletes it."""
    return scratch.rename(scratch.with_name(scratch.name.replace(PARTIAL, "kept-", 1)))


@contextlib.contextmanager
def _naming_failed_writes(scratch: Path) -> Iterator[None]:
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
        try:
            yield
        except (OSError, InputError) as error:
            if lease.compromise is None and lease.is_lock_held_by_us:
                raise
            raise OSError(
                f"another process took over `out` {folder} while this one stood still: when that "
                "one has ended, the same command resumes"
            ) from error


def _refusal(lease: filelock.SoftFileLease) -> str:
    if (owner := lease.owner) is None:
        return f"is locked: if no command is writing to it, delete {lease.lock_file}"
    host = owner.hostname.partition("?pidns-")[0]  # without filelock's mark of a container
    return f"is being written by process {owner.pid} on {host}: wait, or choose another folder"
