"""Scores of families in a continuous table, in batches on every core."""

import functools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np
from jax import Array

from bcd_jax._base.compilation import MATRIX_KERNELS, cached_program, on_cpu
from bcd_jax.mechanisms import basis, noise
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.laplace import Evidence, log_evidence, size_class

_BATCH = 16
_HELD = 64  # families whose residuals are in memory at once
_EXPLORING_ROWS = 1000
_PROMISING = 14  # a χ² that one in twenty unrelated variables reaches


class LocationScale:
    """The evidence that a child is m(mean parents) + v(variance parents) × noise.

    Args:
        values: [rows, N].
        used: [N, rows], the rows that count for each child.
        pool: Runs the batches.
    """

    most_parents = basis.MOST_PARENTS

    def __init__(self, values: np.ndarray, used: np.ndarray, pool: Executor) -> None:
        columns = np.stack([basis.standardise(column) for column in values.T])
        self.children = [noise.describe(*own) for own in zip(columns, used, strict=True)]
        functions = basis.build_basis(columns)
        self._basis, self._probes = (
            jax.device_put(basis.padded_basis(functions)),
            basis.probes(functions),
        )
        self._used = used.astype(np.float32)
        self._pool = pool

    def __call__(self, families: Sequence[Family]) -> np.ndarray:
        scores = np.array([fit.log_evidence for fit in self.fit(families, residuals=False)], float)
        return np.where(np.isfinite(scores), scores, -np.inf)

    def promising(self, families: Sequence[Family]) -> list[list[int]]:
        parts = (families[start : start + _HELD] for start in range(0, len(families), _HELD))
        surprise = np.concatenate([self._dependence(part).max(axis=1) for part in parts])
        # With many rows, faint links would draw the search into large families far from the
        # posterior. Those that matter are found among the neighbours of the likely families.
        surprise *= min(_EXPLORING_ROWS / self._used.shape[1], 1)
        return [np.argsort(-row)[: np.sum(row > _PROMISING)].tolist() for row in surprise]

    def _dependence(self, families: Sequence[Family]) -> np.ndarray:
        """How much of the residuals, and of their size, each variable explains [families, 2, N].

        Without any dependence, these are χ² with `basis.PROBES` degrees of freedom.
        """
        used = self._used[[family.child for family in families], None]
        residuals = np.array([fit.residuals for fit in self.fit(families)]).clip(-4, 4)
        signals = np.stack([residuals, np.abs(residuals)], axis=1)
        signals = (signals - np.average(signals, 2, used + 0 * signals, keepdims=True)) * used
        signals /= np.sqrt(np.mean(signals**2, axis=2, keepdims=True)) + 1e-12
        explained = np.sum((signals.reshape(-1, signals.shape[-1]) @ self._probes) ** 2, axis=-1)
        return explained.T.reshape(len(families), 2, -1)

    def fit(
        self, families: Sequence[Family], curved: bool = True, residuals: bool = True
    ) -> list[Evidence]:
        """Unless `curved`, the means are linear. Without `residuals`, those are None."""
        terms = [basis.family_terms(members(f.mean), members(f.variance), curved) for f in families]
        alike: dict[Any, list[int]] = {}
        for index, family in enumerate(families):
            kind = size_class(terms[index]), type(self.children[family.child]).__name__
            alike.setdefault(kind, []).append(index)

        def run(indices: list[int]) -> list[Evidence]:
            padded = indices + indices[:1] * (_BATCH - len(indices))
            children = [families[index].child for index in padded]
            batch = (
                _stack([self.children[child] for child in children]),
                self._used[children],
                _stack([terms[index] for index in padded]),
            )
            size, count = np.int32(size_class(terms[indices[0]])), np.int32(len(indices))
            arguments = self._basis, size, count, batch
            program = cached_program(fit_batch, MATRIX_KERNELS, *arguments)
            found = jax.device_get(program(*arguments))
            kept: Any = found.residuals if residuals else [None] * _BATCH
            return list(map(Evidence, found.log_evidence, kept))[: len(indices)]

        batches = [
            indices[start : start + _BATCH]
            for _, indices in sorted(alike.items(), reverse=True)  # the slowest first
            for start in range(0, len(indices), _BATCH)
        ]
        fits: dict[int, Evidence] = {}
        for indices, found in zip(batches, self._pool.map(run, batches), strict=True):
            fits.update(zip(indices, found, strict=True))
        return [fits[index] for index in range(len(families))]


def working_bytes(rows: int, variables: int, threads: int) -> int:
    """An upper estimate: the basis and its copies, each thread's terms, and the held residuals."""
    return 4 * rows * (80 * (variables + 8) + 8 * basis.MOST_TERMS * threads + 12 * _HELD)


def fit_batch(table: Array, size: Array, count: Array, batch: Any) -> Evidence:
    """Of the first `count` families in a batch. The rest is padding."""
    return fit_in_turn(table, size, count, batch) if on_cpu() else fit_at_once(table, size, batch)


def fit_at_once(table: Array, size: Array, batch: Any) -> Evidence:
    return jax.vmap(functools.partial(log_evidence, table, size))(*batch)


def fit_in_turn(table: Array, size: Array, count: Array, batch: Any) -> Evidence:
    """On a CPU, one family stays in the cache, and takes only the steps that it needs."""

    def fit_one(index: Array, found: Evidence) -> Evidence:
        one = log_evidence(table, size, *jax.tree.map(lambda x: x[index], batch))
        return jax.tree.map(lambda each, new: each.at[index].set(new), found, one)

    used = batch[1]
    return jax.lax.fori_loop(0, count, fit_one, Evidence(used[:, 0], used))


def _stack(trees: list[Any]) -> Any:
    return type(trees[0])(*map(np.array, zip(*trees, strict=True)))
