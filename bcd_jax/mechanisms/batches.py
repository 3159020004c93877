"""A table as the arrays that fits read, and the program that fits a batch of families to them."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcd_jax._base.compilation import FITTING_KERNELS, on_cpu, stored_program
from bcd_jax.mechanisms import basis, passes
from bcd_jax.mechanisms.columns import ColumnModel
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.laplace import Fit, fit_family
from bcd_jax.mechanisms.likelihood import Likelihood
from bcd_jax.mechanisms.passes import Problem
from bcd_jax.mechanisms.terms import Terms

_BASIS_STEP = 16 * (basis.FIRST_CURVE + basis.MOST_CURVES)  # so that short tables share a program
_KEPT_ROWS = 2**23  # of likelihoods. On more, making one again costs little beside its fit
# A CPU gains only the cost of a call from a batch, and cannot be stopped within one.
_CPU_FAMILIES, _CPU_CELLS = 8, 2**22
# An accelerator fits its batch side by side, and each of these cells takes about 20 bytes.
_ACCELERATOR_FAMILIES, _ACCELERATOR_CELLS = 256, 2**27


class Prepared(NamedTuple):
    """A complete table, with its rows padded to their room."""

    rows: int  # before that
    blocks: np.ndarray  # [blocks with rows, functions, rows of a block]  the basis
    on_device: Array  # the same with its padding. A CPU keeps one copy for both
    likelihood: Callable[[int, int], Likelihood]  # of a column on one of its scales

    @classmethod
    def of(cls, models: Sequence[ColumnModel], values: np.ndarray, pool: Executor) -> Self:
        room, length = passes.room_for(len(values)), passes.block_rows()
        functions = sum(model.cause.shape.rows for model in models)
        height = len(basis.CONSTANT_ROWS) + functions
        padding = -functions % _BASIS_STEP if room == passes.LEAST_ROOM else 0
        blocks = _aligned_zeros((room // length, height + padding, length))
        parts = np.split(values, range(length, len(values), length))

        def fill(block: np.ndarray, part: np.ndarray) -> None:
            each = (model.cause.at(column) for model, column in zip(models, part.T, strict=True))
            stacked = basis.stacked(each, len(part))
            block[: len(stacked), : len(part)] = stacked

        list(pool.map(fill, blocks, parts))

        @functools.lru_cache(max(_KEPT_ROWS // room, 1))
        def likelihood(column: int, scale: int) -> Likelihood:
            padded = np.pad(values[:, column], (0, room - len(values)), mode="edge")
            return models[column].effects[scale].likelihood(padded)

        return cls(len(values), blocks[: len(parts), :height], jax.device_put(blocks), likelihood)

    def batch_size(self, capacity: int) -> int:
        """For families with room for so many terms."""
        room = passes.room_for(self.rows)
        if on_cpu():
            return int(np.clip(_CPU_CELLS // (capacity * room), 1, _CPU_FAMILIES))
        cells = capacity * (passes.block_rows() + capacity) + 16 * room
        return int(np.clip(_ACCELERATOR_CELLS // cells, 1, _ACCELERATOR_FAMILIES))

    def fit(self, used: np.ndarray, families: list[Family], terms: list[Terms]) -> list[Fit]:
        """One batch, whose likelihoods are of one kind. `used` [N, rows] are the rows' weights.

        A fit's root is cut to its real terms, and its slopes and information to the blocks.
        """
        count, size = len(families), self.batch_size(len(terms[0].group))
        families = families + families[:1] * (size - count)
        terms = terms + terms[:1] * (size - count)
        weights = np.zeros((size, passes.room_for(self.rows)), np.float32)
        weights[:, : self.rows] = used[[family.child for family in families]]
        likelihoods = [self.likelihood(family.child, family.scale) for family in families]
        batch = _stack(likelihoods), weights, _stack(terms)
        numbers = np.array([len(self.blocks), max(map(passes.size_class, terms)), count], np.int32)
        arguments = self.on_device, *numbers, batch
        fits = jax.device_get(stored_program(fit_batch, FITTING_KERNELS, *arguments)(*arguments))
        length = len(self.blocks) * self.blocks.shape[-1]
        fits = fits._replace(
            densities=fits.densities[..., : self.rows],
            residuals=fits.residuals[..., : self.rows],
            slopes=fits.slopes[..., :length],
            information=fits.information[..., :length],
        )
        each = list(map(Fit, *fits))[:count]
        cut = (
            f._replace(root=f.root[: t.real, : t.real]) for f, t in zip(each, terms, strict=False)
        )
        return [
            Fit._make(map(np.array, fit)) for fit in cut
        ]  # copies, so the batch's arrays can go


def fit_batch(functions: Array, blocks: Array, size: Array, count: Array, batch: Any) -> Fit:
    """Of the first `count` families in a batch. The rest is padding."""
    if on_cpu():
        return fit_in_turn(functions, blocks, size, count, batch)
    return fit_at_once(functions, blocks, size, batch)


def fit_at_once(functions: Array, blocks: Array, size: Array, batch: Any) -> Fit:
    return jax.vmap(lambda *own: fit_family(Problem(functions, blocks, size, *own)))(*batch)


def fit_in_turn(functions: Array, blocks: Array, size: Array, count: Array, batch: Any) -> Fit:
    """On a CPU, one family stays in the cache, and takes only the steps that it needs."""

    fit = jax.jit(lambda *own: fit_family(Problem(functions, blocks, size, *own)))  # traced once

    def fit_one(index: Array, found: Fit) -> Fit:
        one = fit(*jax.tree.map(lambda x: x[index], batch))
        return jax.tree.map(lambda each, new: each.at[index].set(new), found, one)

    shapes = jax.eval_shape(fit, *jax.tree.map(lambda x: x[0], batch))
    empty = jax.tree.map(lambda x: jnp.zeros((len(batch[1]), *x.shape)), shapes)
    return jax.lax.fori_loop(0, count, fit_one, empty)


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """JAX takes an array on a CPU without a copy only if it starts on a line of the cache."""
    floats = np.zeros(np.prod(shape) + 16, np.float32)
    return floats[-floats.ctypes.data % 64 // 4 :][: np.prod(shape)].reshape(shape)


def _stack(trees: list[Any]) -> Any:
    return type(trees[0])(*map(np.array, zip(*trees, strict=True)))
