"""A folder that sweeps can be resumed in: it has one writer, and keeps their finished runs."""

import contextlib
import json
import os
import shutil
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from bcd_jax._base.errors import InputError
from bcd_jax._base.progress import Advance
from bcd_jax._base.versions import versions
from bcd_jax._base.wording import listed
from bcd_jax.files.output import (
    PARTIAL,
    as_folder,
    earlier_result,
    output_folder,
    sole_writer,
    spare_other_results,
    writing_to,
)
from bcd_jax.files.sweeps import (
    Stored,
    chunk_files,
    load_sweep,
    read_chunk,
    require_storable,
    write_chunk,
)
from bcd_jax.sweeps.execute import ALONE, execute
from bcd_jax.sweeps.hosts import Hosts
from bcd_jax.sweeps.layout import Layout
from bcd_jax.sweeps.plan import Plan, first_difference
from bcd_jax.sweeps.results import grid_axes, label
from bcd_jax.sweeps.runs import FinishedRuns, Runs

_CHUNKS = "chunks"
_SCRATCH = f"{PARTIAL}sweep-"
_COORDINATE_BYTES = 20  # of a run in a chunk

# A kill loses about this share of the time so far, and a day's work makes some 1500 files.
_SHARE_AT_RISK = 0.02
_LONGEST_WAIT_SECONDS = 60
_WAY_OUT = "choose another folder, or start afresh with `overwrite`"


class Checkpoint:
    """The runs of `plan` in an earlier `result` and in the `chunks` folder.

    With `overwrite`, the earlier result is passed over and chunks with other settings are
    deleted. Chunks that fit are always used, so that the same command resumes.
    """

    def __init__(self, plan: Plan, result: Path, chunks: Path, overwrite: bool) -> None:
        self.finished = FinishedRuns(plan)
        self._plan, self._chunks = plan, chunks
        self._versions: list[dict[str, str]] = []
        self._machine: dict[str, str] = {}
        self._absorbed: list[Path] = []  # chunks that hold nothing beyond this plan's result
        if result.exists() and not overwrite:
            self._take_result(result)
        for file in chunk_files(chunks):
            self._take_chunk(file, overwrite)

    def complete(self, layout: Layout, advance: Advance, hosts: Hosts = ALONE) -> xr.Dataset:
        """Train the missing runs, saving them on the way."""
        if self.finished.left:
            self._note_versions()
        self._unsaved: list[Runs] = []
        self._start = self._saved_at = time.monotonic()
        try:
            execute(self.finished, layout, advance, self._save_when_due, hosts)
        finally:
            self._save()
        *earlier, latest = self._versions
        attributes = {"versions": json.dumps(latest), **self._machine}
        if earlier:
            attributes["earlier_versions"] = json.dumps(earlier)
        return label(self._plan, layout, self.finished.outcome()).assign_attrs(attributes)

    def drop_chunks(self) -> None:
        """Call once the result is in place."""
        for file in self._absorbed:
            file.unlink(missing_ok=True)

    def _take_result(self, file: Path) -> None:
        try:
            dataset = load_sweep(file)
        except InputError as error:
            raise InputError(f"{error}; {_WAY_OUT}") from error
        if "checksum" not in dataset.encoding:
            raise InputError(f"{file} was saved by another program, and may be changed: {_WAY_OUT}")
        stored = _as_stored(dataset)
        self._require_same_settings(file, stored)
        for name, axis in self._plan.axes.items():
            if len(lost := np.setdiff1d(stored.coordinates[name], axis)):
                values = listed(f"{value:g}" for value in lost)
                what = f"`runs` {lost[-1] + 1}" if name == "run" else f"`{name}` {values}"
                raise InputError(
                    f"{file} has {what}, so this sweep would drop finished runs: "
                    f"ask for those too, {_WAY_OUT}"
                )
        self._add(stored)
        self._machine = {"machine": dataset.attrs["machine"]}

    def _take_chunk(self, file: Path, overwrite: bool) -> None:
        stored = read_chunk(file, self._plan)
        if stored is None:
            warnings.warn(f"{file} is damaged, so its runs are trained again", stacklevel=2)
            self._absorbed.append(file)
        elif overwrite and self._other_setting(stored):
            file.unlink()
        else:
            self._require_same_settings(file, stored)
            if self._add(stored):
                self._absorbed.append(file)

    def _other_setting(self, stored: Stored) -> str | None:
        shared_axes = self._plan.axes.keys() & stored.coordinates.keys()
        return first_difference(stored.config, self._plan.arguments(), {"runs", *shared_axes})

    def _require_same_settings(self, file: Path, stored: Stored) -> None:
        if other := self._other_setting(stored):
            raise InputError(f"{file} holds runs with {other}: use its settings, {_WAY_OUT}")

    def _add(self, stored: Stored) -> bool:
        """Whether the plan has a place for every one of them."""
        runs = Runs(self._plan.places(stored.coordinates), stored.outcome)
        wanted = runs.places >= 0
        if wanted.any():
            self.finished.add(runs if wanted.all() else runs.select(wanted))
            self._versions += [one for one in stored.versions if one not in self._versions]
        return bool(wanted.all())

    def _note_versions(self) -> None:
        now = versions()
        earlier = [one for one in self._versions if one != now]
        if earlier:
            other = listed(f"{k} {v}" for k, v in earlier[-1].items() if v != now.get(k))
            warnings.warn(
                f"the stored runs were made with {other}, so new ones may not match them "
                "exactly; `overwrite` trains a finished sweep afresh",
                stacklevel=2,
            )
        self._versions, self._machine = [*earlier, now], {}

    def _save_when_due(self, batches: list[Runs]) -> None:
        self._unsaved += batches
        now = time.monotonic()
        if now - self._saved_at >= min(_SHARE_AT_RISK * (now - self._start), _LONGEST_WAIT_SECONDS):
            self._save()

    def _save(self) -> None:
        if self._unsaved:
            batches, self._unsaved = self._unsaved, []
            self._absorbed.append(write_chunk(self._chunks, self._plan, Runs.joined(batches)))
            self._saved_at = time.monotonic()


def _as_stored(dataset: xr.Dataset) -> Stored:
    if "lam" not in dataset.coords:
        dataset = dataset.expand_dims(lam=[0.0])
    grid = (*grid_axes(dataset), "run")
    points = np.meshgrid(*(dataset[name].values for name in grid), indexing="ij")
    arrays = {str(name): x.transpose(*grid, ...).values for name, x in dataset.items()}
    attributes = dataset.attrs
    return Stored(
        json.loads(attributes["config"]),
        [*json.loads(attributes.get("earlier_versions", "[]")), json.loads(attributes["versions"])],
        {name: values.ravel() for name, values in zip(grid, points, strict=True)},
        {name: x.reshape(-1, *x.shape[len(grid) :]) for name, x in arrays.items()},
    )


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
    plan, left = checkpoint.finished.plan, checkpoint.finished.left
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
