"""Finished runs: a batch of them, and all that a plan has so far."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bcd_jax.sweeps.plan import Plan

# What is kept of runs, by name. The first axes are those of the runs.
Arrays = dict[str, np.ndarray]


class Runs(NamedTuple):
    places: np.ndarray  # [runs]  in the plan's flattened grid
    outcome: Arrays

    @classmethod
    def joined(cls, batches: Sequence["Runs"]) -> "Runs":
        outcome = {
            name: np.concatenate([batch.outcome[name] for batch in batches])
            for name in batches[0].outcome
        }
        return cls(np.concatenate([batch.places for batch in batches]), outcome)

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + sum(values.nbytes for values in self.outcome.values())

    def select(self, which: slice | np.ndarray) -> "Runs":
        return Runs(self.places[which], {name: x[which] for name, x in self.outcome.items()})

    def pieces(self, most_bytes: int) -> Iterator["Runs"]:
        step = max(most_bytes * len(self.places) // self.nbytes, 1)
        for start in range(0, len(self.places), step):
            yield self.select(slice(start, start + step))


class FinishedRuns:
    """Takes a plan's runs in any order."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.done = np.zeros(plan.total_runs, bool)
        self.left = plan.total_runs
        self._flat: Arrays = {}

    def add(self, runs: Runs) -> None:
        for name, values in runs.outcome.items():
            if name not in self._flat:
                self._flat[name] = np.empty((len(self.done), *values.shape[1:]), values.dtype)
            self._flat[name][runs.places] = values
        self.left -= int(np.count_nonzero(~self.done[runs.places]))
        self.done[runs.places] = True

    @property
    def work_left(self) -> int:
        return self.left * self.plan.learner.cost()

    def outcome(self) -> Arrays:
        """In the plan's shape."""
        if not self.done.all():
            raise RuntimeError(f"{np.sum(~self.done)} runs have not been trained")
        return {name: x.reshape(*self.plan.shape, *x.shape[1:]) for name, x in self._flat.items()}


def pack(arrays: Mapping[str, Any]) -> bytes:
    """As NumPy's `.npz`, in which each array has a checksum."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(packed: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        # NumPy reads as far as a header tells it to, and so can stop short of the checksum.
        if damaged := archive.zip.testzip():
            raise ValueError(f"the checksum of {damaged} differs")
        return dict(archive)
