"""A distribution over graphs: equally weighted samples, edge probabilities and one selection."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np

from bcd_jax._base.errors import NumericalError
from bcd_jax._base.wording import require_known
from bcd_jax.graphs.influence import Influences
from bcd_jax.graphs.kinds import MOMENTS, with_union
from bcd_jax.graphs.paths import descendants
from bcd_jax.graphs.selection import select

# How far outside [0, 1] a sum of probabilities in float32 may land.
_ROUNDING = 1e-3


class GraphDistribution(NamedTuple):
    """Each dict has the kinds of edge as its keys, and in every matrix the row is the cause."""

    names: tuple[str, ...]
    samples: dict[str, np.ndarray]  # bool [S, d, d]
    probabilities: dict[str, np.ndarray]  # [d, d]
    selected: dict[str, np.ndarray]  # bool [d, d]
    # Of the selected graph's directions, as in graphs/grounds.py. None if they are not known.
    grounds: np.ndarray | None = None
    influences: Influences = MappingProxyType({})  # of the likelier edges
    # Of a series: [lags from 0, d, d], with each variable's own past. All else is at any lag.
    lags: Mapping[str, np.ndarray] = {}

    @classmethod
    def from_samples(
        cls,
        names: Sequence[str],
        samples: Mapping[str, np.ndarray],
        probabilities: Mapping[str, np.ndarray] | None = None,
        before: np.ndarray | None = None,
    ) -> Self:
        """From equally weighted graphs.

        Args:
            samples: Boolean [S, d, d] under "mean" and "variance", or under "any" alone.
            probabilities: [d, d] for each kind, "any" included, if the method knows them better
                than the samples do.
            before: A known order, boolean [d, d], that the selected graphs must keep.
        """
        graphs = with_union({kind: np.asarray(graph, bool) for kind, graph in samples.items()})
        if probabilities is None:
            probabilities = {
                kind: graph.sum(axis=0, dtype=np.int32) / len(graph)
                for kind, graph in graphs.items()
            }
        chances = {kind: _without_rounding(probabilities[kind]) for kind in graphs}
        return cls(tuple(names), graphs, chances, select(names, chances, before))

    @classmethod
    def of_a_series(cls, names: Sequence[str], samples: np.ndarray, before: np.ndarray) -> Self:
        """The summary graphs of equally weighted mean and variance graphs [2, S, lags, d, d]."""
        by_lag = with_union(dict(zip(MOMENTS, samples, strict=True)))
        lags = {kind: graphs.mean(axis=0) for kind, graphs in by_lag.items()}
        others = ~np.eye(len(names), dtype=bool)
        graphs = {kind: graphs.any(axis=1) & others for kind, graphs in by_lag.items()}
        chances = {kind: graph.mean(axis=0) for kind, graph in graphs.items()}
        selected = select(names, chances, before, lags["any"][0])
        return cls(tuple(names), graphs, chances, selected, lags=lags)

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(self.samples)

    @property
    def link_probabilities(self) -> np.ndarray:
        """Symmetric [d, d]: of an edge of any kind, in either direction."""
        if self.lags:
            return np.mean(self.samples["any"] | self.samples["any"].mT, axis=0)
        return np.minimum(self.probabilities["any"] + self.probabilities["any"].T, 1)

    def places(self, *names: str) -> tuple[int, ...]:
        texts = list(map(str, names))
        require_known(texts, self.names, "the posterior has no such variable")
        return tuple(map(self.names.index, texts))

    def path_probability(self, source: int, target: int, kind: str = "any") -> float:
        return float(descendants(self.samples[kind], source)[:, target].mean())

    def union(self) -> Self:
        """With only the kind "any"."""
        parts = self.samples, self.probabilities, self.selected
        influences = {key: one for key, one in self.influences.items() if key[0] == "any"}
        samples, probabilities, selected = ({"any": part["any"]} for part in parts)
        lags = {"any": self.lags["any"]} if self.lags else {}
        return type(self)(
            self.names, samples, probabilities, selected, self.grounds, influences, lags
        )

    def mostly_moves_the_mean(self, cause: int, effect: int) -> bool:
        """Whether this edge, if it exists, likelier moves the mean than the variance alone."""
        either = self.probabilities["any"]
        return self.probabilities.get("mean", either)[cause, effect] >= either[cause, effect] / 2


def _without_rounding(probability: np.ndarray) -> np.ndarray:
    """The matrix within [0, 1], and 0 on its diagonal."""
    clipped = np.asarray(probability, float).clip(0, 1 - np.eye(len(probability)))
    if not (abs(clipped - probability) <= _ROUNDING).all():
        raise NumericalError("the method gave edge probabilities that are NaN or outside [0, 1]")
    return clipped
