"""A variable with its parents: the unit that has an evidence."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Step(NamedTuple):
    """A jump of the mean. With a partner, by how much that changes the jump."""

    parent: int
    cut: float  # on its line
    partner: int = -1  # another mean parent: its line or its levels, or its own step
    partner_cut: float = np.inf

    @property
    def parents(self) -> int:
        return 1 << self.parent | (1 << self.partner if self.partner >= 0 else 0)


class Family(NamedTuple):
    """Sets of variables are bit masks. A model with one graph leaves `variance` empty.

    The last two fields are its *form*. Forms are summed over like sets of parents, and a graph
    does not show them.
    """

    child: int
    mean: int = 0
    variance: int = 0
    scale: int = 0  # among those on which the child can be modelled
    steps: tuple[Step, ...] = ()

    @property
    def roles(self) -> tuple[int, int]:
        return self.mean, self.variance

    @property
    def parents(self) -> int:
        return self.mean | self.variance

    @property
    def columns(self) -> int:
        return self.parents | 1 << self.child

    def with_parents(self, mean: int, variance: int) -> "Family":
        """In the same form, as far as these allow."""
        steps = self.steps and tuple(step for step in self.steps if not step.parents & ~mean)
        return Family(self.child, mean, variance, self.scale, steps)

    def with_mean_parents(self, added: int) -> "Family":
        return self._replace(mean=self.mean | added)

    def on_scale(self, scale: int) -> list["Family"]:
        """As it is, and without the variance edges beside mean edges, which a wrong scale makes."""
        variances = {self.variance, self.variance & ~self.mean}
        return [self._replace(variance=variance, scale=scale) for variance in sorted(variances)]

    def without(self, *parents: int) -> "Family":
        kept = ~sum(1 << parent for parent in parents)
        return self.with_parents(self.mean & kept, self.variance & kept)


def at_all_lags(variable: int, variables: int, lags: int) -> range:
    """Its places in a table with lags."""
    return range(variable, (lags + 1) * variables, variables)


def at_any_lag(mask: int, variables: int, lags: int) -> int:
    """With each variable in the place of its lags."""
    width, present = (lags + 1) * variables, (1 << variables) - 1
    found = mask >> width << width
    for start in range(0, width, variables):
        found |= mask >> start & present
    return found


def members(mask: int) -> list[int]:
    found = []
    while mask:
        lowest = mask & -mask
        found.append(lowest.bit_length() - 1)
        mask ^= lowest
    return found


def as_mask(flags: np.ndarray) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def as_flags(masks: Iterable[int], variables: int) -> np.ndarray:
    """Booleans [masks, variables], without any members beyond those."""
    width, kept = -(-variables // 8), (1 << variables) - 1
    each = ((mask & kept).to_bytes(width, "little") for mask in masks)
    packed = np.frombuffer(b"".join(each), np.uint8)
    return np.unpackbits(packed.reshape(-1, width), axis=1, count=variables, bitorder="little") > 0


def contains(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """From flags [a, N] and [b, N], whether each of the first has all of each of the second."""
    # BLAS now and then leaves this flag raised, although the arrays hold only 0 and 1.
    with np.errstate(invalid="ignore"):
        return (~larger).astype(np.float32) @ smaller.T.astype(np.float32) == 0


def families_of(mean: np.ndarray, variance: np.ndarray) -> list[Family]:
    """Of one pair of graphs [parents, N]."""
    return list(map(Family, range(len(mean.T)), map(as_mask, mean.T), map(as_mask, variance.T)))


def edges_at(lags: Sequence[int], parents: Sequence[int]) -> np.ndarray:
    """[N, N], of the edges at any of these lags, from each variable's mask. None is a loop."""
    size = len(parents)
    flags = as_flags(parents, (max(lags) + 1) * size).reshape(size, -1, size)
    return flags[:, lags].any(axis=1).T & ~np.eye(size, dtype=bool)


def graph_of(families: Sequence[Family]) -> np.ndarray:
    """[N, N], of the edges of either kind within a step, in one family for each column."""
    return edges_at([0], [family.parents for family in families])


def distinct_families(
    samples: np.ndarray | Sequence[np.ndarray], child: int
) -> tuple[list[Family], np.ndarray]:
    """One column's families in graphs [2, samples, N, N], and which of them each sample has."""
    parents = np.stack([graphs[..., child] for graphs in samples])
    packed = np.packbits(np.hstack(list(parents)), axis=1)
    _, examples, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    means, variances = (map(as_mask, own[examples]) for own in parents)
    return list(map(Family, [child] * len(examples), means, variances)), which
