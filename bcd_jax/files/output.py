"""The folder that a command writes to: checked before the work, and filled only after it."""

import contextlib
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed
from bcd_jax.files import neighbours
from bcd_jax.files.scratch import (
    PARTIAL,
    keep,
    naming_failed_writes,
    remove_abandoned,
    scratch_folder,
)

# Room for figures, tables and the page, beside the trajectories.
_SMALL_FILES_BYTES = 20 * 10**6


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
            neighbours.spare_inputs(folder, names, inputs)
            _in_the_way(folder, names, overwrite)
            folder.mkdir(parents=True, exist_ok=True)
            remove_abandoned(folder)
            _require_room(folder, needed_bytes + _SMALL_FILES_BYTES)
            scratch = stack.enter_context(scratch_folder(folder, prefix))
        with naming_failed_writes(scratch):
            yield scratch
            for file in scratch.iterdir():
                _flush(file)
        try:
            earlier, outdated = _in_the_way(folder, names, overwrite)
        except InputError as error:
            raise InputError(
                f"another result appeared in `out` {folder} meanwhile; this one is kept in "
                f"{keep(scratch)}"
            ) from error
        try:
            aside = neighbours.set_aside(folder, outdated) if outdated else None
            _move_in(scratch, folder, earlier)
        except BaseException as error:
            error.add_note(f"The files that are not yet in place are kept in {keep(scratch)}")
            raise
    if aside:
        moved = listed(file.name for file in outdated)
        warnings.warn(f"moved {moved} to {aside}, as the result is a new one", stacklevel=4)


def _in_the_way(
    folder: Path, names: Sequence[str], overwrite: bool
) -> tuple[list[Path], list[Path]]:
    """The files of the earlier result, and those that were made from it."""
    neighbours.spare_other_results(folder, names)
    return (
        earlier_result(folder, names, overwrite),
        earlier_result(folder, neighbours.outdated_by(names), overwrite),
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
