"""What every method returns: how likely each graph is, given the table."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bcd_jax import checks, formats
from bcd_jax.errors import InputError, NumericalError
from bcd_jax.graphs.edges import selected_edges, summary
from bcd_jax.graphs.kinds import KINDS, MOMENTS, with_union
from bcd_jax.graphs.paths import descendants
from bcd_jax.graphs.selection import select
from bcd_jax.wording import counted, require_known

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

# How far outside [0, 1] a sum of probabilities in float32 may land.
_ROUNDING = 1e-3


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior:
    """A distribution over causal graphs. Printing it lists the strongest edges.

    `discover` and `load_posterior` make one; the constructor is not public.

    A "mean" edge moves its effect's mean and a "variance" edge its variance; "any" is either.
    Categorical methods give only "any". In every matrix the row is the cause.

    Attributes:
        names: The variables, in the order of the rows and columns.
        method, config, versions: What was run, with which arguments and libraries.
        warnings: Reasons to doubt the result.
        notes: How the table was read, and other facts about the run.
        diagnostics: The method's own measures of fit and convergence.
    """

    names: tuple[str, ...]
    method: str
    config: dict[str, Any]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    diagnostics: dict[str, Any]
    versions: dict[str, str]
    _samples: dict[str, np.ndarray]  # kind → bool [S, d, d]
    _probabilities: dict[str, np.ndarray]  # kind → [d, d]
    _selected: dict[str, np.ndarray]  # kind → bool [d, d]

    @property
    def kinds(self) -> tuple[str, ...]:
        """("mean", "variance", "any"), or ("any",) from a categorical method."""
        return tuple(self._samples)

    def probabilities(self, kind: str = "any") -> "pd.DataFrame":
        """The probability of each edge, as `frame.loc[cause, effect]`."""
        return self._labelled(self._probabilities[self._kind(kind)])

    def selected(self, kind: str = "any") -> "pd.DataFrame":
        """The one graph to report, as a boolean `frame.loc[cause, effect]`.

        Each pair of variables gets the likeliest of no edge and the two directions, unless that
        would close a cycle. The graphs of all kinds share an order, and "any" is their union.
        """
        return self._labelled(self._selected[self._kind(kind)])

    def edges(self) -> "pd.DataFrame":
        """The rows of `edges.csv`: every ordered pair and kind, the likeliest pairs first."""
        import pandas as pd

        rows, columns = np.nonzero(~np.eye(len(self.names), dtype=bool))
        order = np.argsort(-self._probabilities["any"][rows, columns], kind="stable")
        table = [
            (
                self.names[row],
                self.names[column],
                kind,
                self._probabilities[kind][row, column],
                self._selected[kind][row, column],
            )
            for row, column in zip(rows[order], columns[order], strict=True)
            for kind in self.kinds
        ]
        return pd.DataFrame(table, columns=["cause", "effect", "kind", "probability", "selected"])

    def sample(self, n: int | None = None, *, seed: int = 0) -> dict[str, np.ndarray]:
        """Boolean [n, d, d] for each kind: drawn with replacement or, without `n`, all there are.

        Graphs with the same index belong together.
        """
        stored = len(self._samples["any"])
        random = np.random.default_rng(checks.seed(seed))
        rows = (
            np.arange(stored) if n is None else random.integers(stored, size=checks.whole("n", n))
        )
        return {kind: graphs[rows] for kind, graphs in self._samples.items()}

    def edge_probability(self, cause: str, effect: str, kind: str = "any") -> float:
        """The probability that `cause` acts on `effect` directly."""
        return float(self._probabilities[self._kind(kind)][self._places(cause, effect)])

    def path_probability(self, cause: str, effect: str, kind: str = "any") -> float:
        """The share of samples in which edges of this kind lead from `cause` to `effect`."""
        source, target = self._places(cause, effect)
        return float(descendants(self._samples[self._kind(kind)], source)[:, target].mean())

    def expectation(self, function: Callable[..., ArrayLike]) -> Any:
        """The average of `function(mean_graph, variance_graph)` over the samples.

        The graphs are boolean [d, d], in the order of `names`. With only the kind "any", the call
        is `function(graph)`. A function that answers yes or no gives the probability of yes.
        """
        samples = self.sample()
        graphs = [samples[kind] for kind in (MOMENTS if "mean" in samples else ["any"])]
        average = np.mean([np.asarray(value, float) for value in map(function, *graphs)], axis=0)
        return average if average.ndim else float(average)

    def to_networkx(self) -> "nx.DiGraph":
        """The selected graph. Each edge has its `probability` and its `kind`.

        The kind is "mean", "variance" or "both", beside a `mean_probability` and a
        `variance_probability`; or "any" from a categorical method.
        """
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self.names)
        for cause, effect, kind, chances in selected_edges(self):
            split = {f"{key}_probability": chances[key] for key in MOMENTS if key in chances}
            graph.add_edge(cause, effect, kind=kind, probability=chances["any"], **split)
        return graph

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a file for `bcd_jax.load_posterior`. In a folder, its name is `posterior.nc`."""
        from bcd_jax.graphs.storage import save_posterior

        save_posterior(self, path, checks.switch("overwrite", overwrite))

    def __str__(self) -> str:
        return summary(self)

    def __repr__(self) -> str:
        return (
            f"<Posterior from {self.method}: {counted(len(self.names), 'variable')}, "
            f"{counted(self._selected['any'].sum(), 'selected edge')}, "
            f"{counted(len(self._samples['any']), 'sample')}>"
        )

    def _repr_html_(self) -> str:
        """Lets a notebook show the selected graph."""
        from bcd_jax.report.drawing import draw
        from bcd_jax.report.page import render

        drawing = draw(self.names, selected_edges(self))
        headline = summary(self).splitlines()[0]
        return render("posterior.html", posterior=self, drawing=drawing, headline=headline)

    def _kind(self, kind: str) -> str:
        if checks.one_of("kind", kind, KINDS) not in self.kinds:
            raise InputError(f"`kind` must be any: this posterior has no separate {kind} graph")
        return kind

    def _places(self, cause: str, effect: str) -> tuple[int, int]:
        pair = str(cause), str(effect)
        require_known(pair, self.names, "the posterior has no such variable")
        return self.names.index(pair[0]), self.names.index(pair[1])

    def _labelled(self, matrix: np.ndarray) -> "pd.DataFrame":
        import pandas as pd

        causes = pd.Index(self.names, name="cause")
        return pd.DataFrame(matrix, causes, causes.rename("effect"), copy=True)


def from_samples(
    names: Sequence[str],
    samples: Mapping[str, np.ndarray],
    *,
    probabilities: Mapping[str, np.ndarray] | None = None,
    before: np.ndarray | None = None,
    method: str,
    config: Mapping[str, Any],
    warnings: Iterable[str] = (),
    notes: Iterable[str] = (),
    diagnostics: Mapping[str, Any] | None = None,
) -> Posterior:
    """A posterior from equally weighted graphs.

    Args:
        samples: Boolean [S, d, d] under "mean" and "variance", or under "any" alone.
        probabilities: [d, d] for each kind, "any" included, if the method knows them better than
            the samples do.
        before: A known order, boolean [d, d], that the selected graphs must keep.

    >>> mean, variance = np.zeros((2, 4, 3, 3), bool)
    >>> mean[:, 0, 1] = variance[:3, 1, 2] = True
    >>> print(from_samples("abc", {"mean": mean, "variance": variance}, method="mine", config={}))
    Method mine selected 2 edges among 3 variables.
      P(edge)      P(mean)  P(variance)  moves     edge
         1.00         1.00         0.00  mean      a → b
         0.75         0.00         0.75  variance  b → c
    """
    graphs = with_union({kind: np.array(graph, bool) for kind, graph in samples.items()})
    if probabilities is None:
        probabilities = {kind: graph.mean(axis=0) for kind, graph in graphs.items()}
    chances = {kind: _without_rounding(probabilities[kind]) for kind in graphs}
    return Posterior(
        names=tuple(names),
        method=method,
        config=_as_json("config", config),
        warnings=tuple(warnings),
        notes=tuple(notes),
        diagnostics=_as_json("diagnostics", diagnostics or {}),
        versions=formats.versions(),
        _samples=graphs,
        _probabilities=chances,
        _selected=select(names, chances, before),
    )


def _without_rounding(probability: np.ndarray) -> np.ndarray:
    """The matrix within [0, 1], and 0 on its diagonal."""
    clipped = np.asarray(probability, float).clip(0, 1 - np.eye(len(probability)))
    if not (abs(clipped - probability) <= _ROUNDING).all():
        raise NumericalError("the method gave edge probabilities that are NaN or outside [0, 1]")
    return clipped


def _as_json(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as they will come back from a file. Arrays and their scalars become plain."""
    try:
        return json.loads(json.dumps(dict(values), allow_nan=False, default=lambda x: x.tolist()))
    except ValueError as error:
        raise NumericalError(f"the run gave NaN or infinity in its {name}") from error
