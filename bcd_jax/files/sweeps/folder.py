"""A folder that sweeps can be resumed in: it has one writer, and keeps their finished runs."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bcd_jax.files.lease import sole_writer
from bcd_jax.files.neighbours import spare_other_results
from bcd_jax.files.output import as_folder, earlier_result, output_folder, writing_to
from bcd_jax.files.scratch import PARTIAL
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
    every = [*names, *left_out]

    def may_replace() -> bool:
        return overwrite or any(map(os.path.exists, results.values()))

    with writing_to(folder):
        spare_other_results(folder, every)
        earlier_result(folder, left_out, overwrite)
        earlier_result(folder, names, may_replace())
    with sole_writer(folder), _tidied(folder):
        checkpoints = {
            name: Checkpoint(plan, results[name], folder / _CHUNKS / name, overwrite)
            for name, plan in plans.items()
        }
        needed = sum(map(_bytes_to_write, checkpoints.values()))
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
def _tidied(folder: Path) -> Iterator[None]:
    """For the sole writer, who knows that whatever is half written was left by a killed one."""
    with writing_to(folder):
        for leftover in (*folder.glob(f"{_SCRATCH}*"), *folder.glob(f"{_CHUNKS}/*/{PARTIAL}*")):
            if leftover.is_dir():
                shutil.rmtree(leftover, ignore_errors=True)
            else:
                leftover.unlink()
    try:
        yield
    finally:
        for empty in (*folder.glob(f"{_CHUNKS}/*"), folder / _CHUNKS):
            with contextlib.suppress(OSError):
                empty.rmdir()
