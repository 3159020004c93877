"""What to adjust for: the columns that come before the cause in the sampled graphs.

Those are all that the cause and the outcome do not lead to, with or without an edge to either. A
confounder too weak for an edge is thus among them. A column that the knowledge lets follow the
cause and not precede it is left out, since it cannot confound and may carry a weak part of the
effect. So a randomised treatment is adjusted only for what is known to come first.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.effects.least_squares import LeastSquares
from bcd_jax.effects.measures import TAIL
from bcd_jax.effects.model import Model
from bcd_jax.effects.rows import Rows
from bcd_jax.graphs.paths import descendants

_FEWEST_GRAPHS = 10  # with the cause first. With fewer, all are taken with their reverse paths cut
_MOST_COLUMNS = 60
_MOST_SETS = 4  # that are fitted
_NEGLIGIBLE = 0.5  # standard errors between two answers. Mixing those widens an interval by 3%


class Order(NamedTuple):
    """Of the graphs in which the cause can come before the outcome."""

    edges: np.ndarray  # [graphs, N, N]
    earlier: np.ndarray  # [graphs, N]
    bystanders: list[int]  # causes of the outcome that could follow the cause, and seem not to
    usable: np.ndarray  # [rows]  those in which no experiment breaks the way to the outcome
    reverse_probability: float

    @classmethod
    def of(cls, model: Model, cause: int, outcome: int) -> Self:
        before, possible = model.known.before, model.possible
        after_cause, after_outcome = (
            descendants(model.edges | before, i) for i in (cause, outcome)
        )
        graphs = ~after_outcome[:, cause]
        graphs |= graphs.sum() < _FEWEST_GRAPHS
        earlier = ~(after_cause | after_outcome)[graphs] & (possible[:, cause] | ~possible[cause])
        earlier[:, [cause, outcome]] = False

        edges = model.edges[graphs]
        breaks = descendants(edges.swapaxes(1, 2), outcome) & ~earlier
        is_beside = (breaks & ~descendants(edges, cause)).mean(axis=0) > 0.5
        bystanders = [one for one in np.flatnonzero(is_beside).tolist() if one != cause]
        breaks[:, cause], breaks[:, outcome] = False, True
        usable = ~model.intervened[:, breaks.mean(axis=0) > TAIL].max(axis=1, initial=False)
        reverse = descendants(model.graphs.samples["any"] | before, outcome)[:, cause].mean()
        return cls(edges, earlier, bystanders[:_MOST_COLUMNS], usable, float(reverse))

    def relevant(self, rows: Rows, cause: int, outcome: int) -> list[int]:
        """The earlier columns. Of too many: the cause's parents, and those most like either end."""
        columns = np.flatnonzero(self.earlier.mean(axis=0) >= TAIL)
        if len(columns) > _MOST_COLUMNS:
            lines = [rows.functions(i).lines * np.sqrt(rows.weights) for i in (cause, outcome)]
            units = np.vstack(lines) / np.linalg.norm(np.vstack(lines), axis=1)[:, None].clip(1e-9)
            likeness = [
                np.abs(rows.functions(column).lines * np.sqrt(rows.weights) @ units.T).max()
                for column in columns.tolist()
            ]
            parents = self.edges[:, :, [cause, outcome]].any(axis=2).mean(axis=0)[columns]
            columns = columns[np.lexsort([likeness, parents > 0.25])[-_MOST_COLUMNS:]]
        return sorted(columns.tolist())


class Adjustment(NamedTuple):
    columns: list[int]
    probability: float  # of the graphs that it stands for
    has_disputed: bool  # whether those adjust for the most disputed column


def adjustments(
    order: Order, regressions: LeastSquares, cause: int, outcome: int, columns: Sequence[int]
) -> tuple[list[Adjustment], int | None]:
    """A few sets that stand for all graphs, the likeliest first, and the most disputed column.

    The graphs are split by one column at a time, while that changes a plain regression's answer.
    """
    sets, which = np.unique(order.earlier[:, columns], axis=0, return_inverse=True)
    shares = np.bincount(which.ravel()) / len(which)
    if len(sets) == 1:
        return [Adjustment(list(columns), 1, False)], None
    members = [np.compress(one, columns).tolist() for one in sets]
    slopes, errors = zip(*(regressions.slopes(cause, outcome, one) for one in members), strict=True)
    answers = np.array(slopes) / np.min(errors, axis=0)

    leaves, disputed = [np.ones(len(sets), bool)], None
    while len(leaves) < _MOST_SETS:
        gains = np.array([_gains(sets, shares * leaf, answers) for leaf in leaves])
        if not gains.any():
            break
        index, place = divmod(int(gains.argmax()), len(columns))
        leaf, disputed = leaves.pop(index), place if disputed is None else disputed
        leaves += [leaf & sets[:, place], leaf & ~sets[:, place]]

    found = []
    for leaf in leaves:
        apart = np.abs(answers - np.average(answers, 0, shares * leaf)).max(axis=1)
        best = np.lexsort([-shares, apart // _NEGLIGIBLE, ~leaf])[0]
        has_it = disputed is not None and bool(sets[best, disputed])
        found.append(Adjustment(members[best], float(shares @ leaf), has_it))
    found.sort(key=lambda one: -one.probability)
    return found, None if disputed is None else columns[disputed]


def _gains(sets: np.ndarray, shares: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """For each column, the variance of the answers between the sets with it and those without."""
    sides = np.stack([sets.T, ~sets.T]) * shares
    sizes = sides.sum(axis=2)
    means = sides @ answers / sizes.clip(1e-9)[..., None]
    gaps = np.abs(means[0] - means[1]).max(axis=1)
    matters = (gaps > _NEGLIGIBLE) & (sizes.min(axis=0) >= TAIL)
    return matters * gaps**2 * sizes.prod(axis=0) / shares.sum()
