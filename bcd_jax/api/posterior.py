"""What every method returns: how likely each graph is, given the table."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import counted, require_known
from bcd_jax.discovery.result import Result
from bcd_jax.files.posterior import load_result, save_result
from bcd_jax.graphs.edges import as_networkx, edge_table, selected_edges, unselected_links
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.paths import descendants
from bcd_jax.graphs.summary import headline, summary

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


class Posterior:
    """A distribution over causal graphs. Printing it lists the strongest edges.

    `discover` and `load_posterior` make one; the constructor is not public.

    A "mean" edge moves its effect's mean and a "variance" edge its variance; "any" is either.
    An edge that moves the shares of a nominal or two-valued column counts as a mean edge. A table
    without continuous columns gives only "any". In every matrix the row is the cause.

    Attributes:
        names: The variables, in the order of the rows and columns.
        method, config, versions: What was run, with which arguments and libraries.
        findings: Reasons to doubt the result, each with a `code`, its `columns`, a `message` and
            the `figure` that raised it.
        warnings: Their messages.
        notes: How the table was read, and other facts about the run.
        diagnostics: The method's own measures of fit and convergence.
    """

    def __init__(self, result: Result) -> None:
        self._result, self._graphs = result, result.graphs

    @property
    def names(self) -> tuple[str, ...]:
        return self._graphs.names

    @property
    def method(self) -> str:
        return self._result.method

    @property
    def config(self) -> dict[str, Any]:
        return self._result.config

    @property
    def versions(self) -> dict[str, str]:
        return self._result.versions

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._result.findings

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._result.warnings

    @property
    def notes(self) -> tuple[str, ...]:
        return self._result.notes

    @property
    def diagnostics(self) -> dict[str, Any]:
        return self._result.diagnostics

    @property
    def kinds(self) -> tuple[str, ...]:
        """("mean", "variance", "any"), or ("any",) from a categorical method."""
        return self._graphs.kinds

    def probabilities(self, kind: str = "any") -> "pd.DataFrame":
        """The probability of each edge, as `frame.loc[cause, effect]`."""
        return self._labelled(self._graphs.probabilities[self._kind(kind)])

    def selected(self, kind: str = "any") -> "pd.DataFrame":
        """The one graph to report, as a boolean `frame.loc[cause, effect]`.

        Each pair of variables gets the likeliest of no edge and the two directions, unless that
        would close a cycle. The graphs of all kinds share an order, and "any" is their union.
        """
        return self._labelled(self._graphs.selected[self._kind(kind)])

    def edges(self) -> "pd.DataFrame":
        """The rows of `edges.csv`: every ordered pair and kind, the likeliest pairs first.

        `link_probability` and `grounds` are about the pair, and the same in all of its rows. The
        grounds say what fixes the direction of its selected edge: "knowledge", "experiment",
        "independence", "shape" or "none". They are missing if it was stored without them.
        """
        return edge_table(self._graphs)

    def sample(self, n: int | None = None, *, seed: int = 0) -> dict[str, np.ndarray]:
        """Boolean [n, d, d] for each kind: drawn with replacement or, without `n`, all there are.

        Graphs with the same index belong together.
        """
        stored = len(self._graphs.samples["any"])
        random = np.random.default_rng(checks.seed(seed))
        rows = (
            np.arange(stored) if n is None else random.integers(stored, size=checks.whole("n", n))
        )
        return {kind: graphs[rows] for kind, graphs in self._graphs.samples.items()}

    def edge_probability(self, cause: str, effect: str, kind: str = "any") -> float:
        """The probability that `cause` acts on `effect` directly."""
        return float(self._graphs.probabilities[self._kind(kind)][self._places(cause, effect)])

    def link_probability(self, a: str, b: str) -> float:
        """The probability of an edge between `a` and `b`, in either direction and of any kind."""
        return float(self._graphs.link_probabilities[self._places(a, b)])

    def path_probability(self, cause: str, effect: str, kind: str = "any") -> float:
        """The share of samples in which edges of this kind lead from `cause` to `effect`."""
        source, target = self._places(cause, effect)
        return float(descendants(self._graphs.samples[self._kind(kind)], source)[:, target].mean())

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
        """The selected graph. Each edge has its `probability`, `link_probability` and `kind`.

        The kind is "mean", "variance" or "both", beside a `mean_probability` and a
        `variance_probability`; or "any" from a categorical method. An edge whose `grounds` are
        "none" is a link whose direction is open, and points the likelier way.
        """
        return as_networkx(self._graphs)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a file for `bcd_jax.load_posterior`. In a folder, its name is `posterior.nc`."""
        save_result(self._result, path, checks.switch("overwrite", overwrite))

    def __str__(self) -> str:
        return summary(self._graphs, self.method, self._with_only_shares())

    def __repr__(self) -> str:
        return (
            f"<Posterior from {self.method}: {counted(len(self.names), 'variable')}, "
            f"{counted(self._graphs.selected['any'].sum(), 'selected edge')}, "
            f"{counted(len(self._graphs.samples['any']), 'sample')}>"
        )

    def _repr_html_(self) -> str:
        """Lets a notebook show the selected graph."""
        from bcd_jax.report.drawing import draw
        from bcd_jax.report.findings import titled
        from bcd_jax.report.page import render

        reworded = {"mean": "moves the mean or the shares"} if self._with_only_shares() else {}
        return render(
            "posterior.html",
            kinds=self.kinds,
            headline=headline(self._graphs, self.method),
            findings=titled(self.findings),
            drawing=draw(self.names, selected_edges(self._graphs)),
            unselected=unselected_links(self._graphs),
            reworded=reworded,
        )

    def _with_only_shares(self) -> list[str]:
        columns = self._result.model.columns if self._result.model else ()
        return [column.name for column in columns if column.has_only_shares]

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


def load_posterior(path: str | os.PathLike[str]) -> Posterior:
    """Open a stored posterior, from a result's folder or from its `.nc` file."""
    return Posterior(load_result(path))
