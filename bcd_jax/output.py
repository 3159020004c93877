"""The folder that a command writes to: checked before the work, and filled only after it."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bcd_jax.errors import InputError

# Room for figures, tables and the page, beside the trajectories.
_SMALL_FILES_BYTES = 20 * 10**6


@contextlib.contextmanager
def output_folder(
    out: str | os.PathLike[str], names: Sequence[str], overwrite: bool, needed_bytes: int = 0
) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `out` if the block ends well.

    Files in `out` with one of the `names` are an earlier result. It is refused or, with
    `overwrite`, replaced as a whole once the new one is complete. Other files are never touched.
    """
    if not isinstance(out, str | os.PathLike) or not str(out):
        raise InputError(f"`out` must be the path of a folder, got {out!r}")
    folder = Path(out).expanduser()
    try:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"`out` {folder} is a file, not a folder")
        _earlier_result(folder, names, overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        free, needed = shutil.disk_usage(folder).free, needed_bytes + _SMALL_FILES_BYTES
        scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
    except OSError as error:
        raise InputError(f"`out` {folder} cannot be written to: {error.strerror}") from error
    try:
        if free < needed:
            raise InputError(
                f"`out` {folder} has {free / 1e6:,.0f} MB free and the result needs about "
                f"{needed / 1e6:,.0f} MB"
            )
        yield scratch
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    try:
        earlier = _earlier_result(folder, names, overwrite)
    except InputError as error:
        raise InputError(
            f"another result appeared in `out` {folder} meanwhile; this one is kept in {scratch}"
        ) from error
    fresh = {file.replace(folder / file.name) for file in sorted(scratch.iterdir())}
    for file in set(earlier) - fresh:
        file.unlink()
    scratch.rmdir()


def _earlier_result(folder: Path, names: Sequence[str], overwrite: bool) -> list[Path]:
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
