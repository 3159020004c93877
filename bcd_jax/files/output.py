"""The folder that a command writes to: checked before the work, and filled only after it."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError

PARTIAL = ".partial-"  # begins the name of whatever is still being written
# Room for figures, tables and the page, beside the trajectories.
_SMALL_FILES_BYTES = 20 * 10**6


@contextlib.contextmanager
def output_folder(
    out: str | os.PathLike[str],
    names: Sequence[str],
    overwrite: bool,
    needed_bytes: int = 0,
    prefix: str = PARTIAL,
) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `out` if the block ends well.

    Files in `out` with one of the `names` are an earlier result. It is refused or, with
    `overwrite`, replaced as a whole once the new one is complete. Other files are never touched.
    """
    folder = as_folder(out)
    with writing_to(folder):
        earlier_result(folder, names, overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        free, needed = shutil.disk_usage(folder).free, needed_bytes + _SMALL_FILES_BYTES
        if free < needed:
            raise InputError(
                f"`out` {folder} has {free / 1e6:,.0f} MB free and the result needs about "
                f"{needed / 1e6:,.0f} MB"
            )
        scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=folder))
    try:
        yield scratch
        # Stored results go first: a folder that has one can be completed from it.
        files = sorted(scratch.iterdir(), key=lambda file: file.suffix != ".nc")
        for file in files:
            _flush(file)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    try:
        earlier = earlier_result(folder, names, overwrite)
    except InputError as error:
        raise InputError(
            f"another result appeared in `out` {folder} meanwhile; this one is kept in {scratch}"
        ) from error
    fresh = {file.replace(folder / file.name) for file in files}
    for file in set(earlier) - fresh:
        file.unlink()
    scratch.rmdir()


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
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
