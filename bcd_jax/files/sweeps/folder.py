"""A folder that sweeps can be resumed in: it has one writer, and keeps their finished runs."""

import contextlib
import os
import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from bcd_jax._base.errors import InputError
from bcd_jax.files.output import PARTIAL, as_folder, earlier_result, output_folder, writing_to
from bcd_jax.files.sweeps.checkpoint import Checkpoint
from bcd_jax.files.sweeps.chunks import chunk_files
from bcd_jax.files.sweeps.storage import require_storable
from bcd_jax.sweeps.plan import Plan

_CHUNKS = "chunks"
_SCRATCH = f"{PARTIAL}sweep-"
_COORDINATE_BYTES = 20  # of a run in a chunk


@contextlib.contextmanager
def resumable_folder(
    out: str | os.PathLike[str],
    names: Sequence[str],
    plans: Mapping[str, Plan],
    overwrite: bool,
    left_out: Sequence[str] = (),
) -> Iterator[tuple[Path, dict[str, Checkpoint]]]:
    """Yield a scratch folder, as `output_folder` does, and a checkpoint for each named plan.

    A plan's result is `NAME.nc`. An earlier result that has one of those is extended, unless it
    has any of the files that this one has `left_out`.
    """
    for plan in plans.values():
        require_storable(plan)
    folder = as_folder(out)
    results = {name: folder / f"{name}.nc" for name in plans}

    def may_replace() -> bool:
        return overwrite or any(map(os.path.exists, results.values()))

    with writing_to(folder):
        earlier_result(folder, left_out, overwrite)
        earlier_result(folder, names, may_replace())
    with _sole_writer(folder):
        checkpoints = {
            name: Checkpoint(plan, results[name], folder / _CHUNKS / name, overwrite)
            for name, plan in plans.items()
        }
        needed = sum(map(_bytes_to_write, checkpoints.values()))
        every = [*names, *left_out]
        try:
            with output_folder(folder, every, may_replace(), needed, _SCRATCH) as scratch:
                yield scratch, checkpoints
        except BaseException as error:
            if any(chunk_files(folder / _CHUNKS / name) for name in plans):
                error.add_note(f"Finished runs are kept in {folder}: the same command resumes.")
            raise
        for checkpoint in checkpoints.values():
            checkpoint.drop_chunks()


def _bytes_to_write(checkpoint: Checkpoint) -> int:
    plan, left = checkpoint.tally.plan, checkpoint.tally.left
    return plan.result_bytes + left * (plan.result_bytes // plan.total_runs + _COORDINATE_BYTES)


@contextlib.contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    """The system drops the lock when its holder dies, so a killed sweep leaves none to break."""
    lock, writer = filelock.FileLock(folder / ".lock", blocking=False), folder / ".writer"
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            who = "another process"
            with contextlib.suppress(OSError, ValueError):
                who = writer.read_text("utf-8") or who
            raise InputError(
                f"`out` {folder} is being written by {who}: wait for it, or choose another folder"
            ) from None
    try:
        with writing_to(folder):
            _remove_leftovers(folder)
            writer.write_text(f"process {os.getpid()} on {socket.gethostname()}", "utf-8")
        yield
    finally:
        writer.unlink(missing_ok=True)
        for empty in (*folder.glob(f"{_CHUNKS}/*"), folder / _CHUNKS):
            with contextlib.suppress(OSError):
                empty.rmdir()
        lock.release()


def _remove_leftovers(folder: Path) -> None:
    """What a killed writer had begun."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        shutil.rmtree(scratch, ignore_errors=True)
    for file in folder.glob(f"{_CHUNKS}/*/{PARTIAL}*"):
        file.unlink()
