"""What every method returns: how likely each graph is, given the table."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import counted
from bcd_jax.discovery.result import Result
from bcd_jax.files.formats import shareable
from bcd_jax.files.posterior import load_result, save_result
from bcd_jax.graphs.edges import as_networkx, edge_table, lag_table, unselected_links
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.summary import headline, summary

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from matplotlib.axes import Axes

    from bcd_jax.api.effect_result import Effect
    from bcd_jax.api.interventions import Interventions

USUAL_ROWS = 200  # of a suggested experiment


class Posterior:
    """A distribution over causal graphs. Printing it lists the strongest edges.

    `discover` and `load_posterior` make one; the constructor is not public. `effect`, `what_if` and
    `drivers` fit what they need from the table, which one from `discover` keeps in memory.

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
        "independence", "shape", "time" or "none". They are missing if it was stored without them.

        `sign` is "positive", "negative", "non-monotone" or, if either column has more than two
        labels, "unordered". `strength` is about the size of a standardised regression coefficient.
        Both are missing for an edge with a probability below 0.05.
        """
        return edge_table(self._graphs)

    def lags(self) -> "pd.DataFrame":
        """The rows of `lags.csv`: `cause`, `effect`, `kind`, `lag` and `probability`.

        The likeliest come first, and each column's own past is among them. All else that a series
        gives is about its summary graph, which has an edge for any lag, and may have cycles.
        """
        return lag_table(self._graphs)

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
        return float(
            self._graphs.probabilities[self._kind(kind)][self._graphs.places(cause, effect)]
        )

    def link_probability(self, a: str, b: str) -> float:
        """The probability of an edge between `a` and `b`, in either direction and of any kind."""
        return float(self._graphs.link_probabilities[self._graphs.places(a, b)])

    def path_probability(self, cause: str, effect: str, kind: str = "any") -> float:
        """The share of samples in which edges of this kind lead from `cause` to `effect`."""
        source, target = self._graphs.places(cause, effect)
        return self._graphs.path_probability(source, target, self._kind(kind))

    def expectation(self, function: Callable[..., ArrayLike]) -> Any:
        """The average of `function(mean_graph, variance_graph)` over the samples.

        The graphs are boolean [d, d], in the order of `names`. With only the kind "any", the call
        is `function(graph)`. A function that answers yes or no gives the probability of yes.
        """
        samples = self.sample()
        graphs = [samples[kind] for kind in (MOMENTS if "mean" in samples else ["any"])]
        average = np.mean([np.asarray(value, float) for value in map(function, *graphs)], axis=0)
        return average if average.ndim else float(average)

    def effect(
        self,
        cause: str,
        outcome: str,
        values: Sequence[Any] | None = None,
        *,
        by: str | None = None,
        horizon: int | None = None,
        seed: int = 0,
    ) -> "Effect":
        """What setting `cause` to B in place of A does to the mean and the spread of `outcome`.

        `values` are A and B: numbers, or the names of levels. By default they are the cause's
        quartiles, or its two commonest labels. With `by`, the effect is also given within each
        level or quartile of that column. The posterior has to be from the method "order".

        In a series with lags the change lasts, and the figures are those of `horizon` steps later,
        by default 10. `Effect.response` has every step.
        """
        return self._interventions.effect(cause, outcome, values, by, horizon, seed)

    def what_if(
        self, settings: Mapping[str, Any], n: int = 1000, *, seed: int = 0
    ) -> "pd.DataFrame":
        """`n` rows as they would be with some columns set, as in `{"dose": 2, "diet": "low"}`.

        They are rows of the table in which all that those columns act on is drawn again.
        """
        return self._interventions.what_if(settings, n, seed)

    def drivers(self, outcome: str, by: str = "mean", *, seed: int = 0) -> "pd.DataFrame":
        """Every other column, ranked by how far it moves the "mean" or the "spread" of `outcome`.

        A row has the `mean_change` from `mean_from` to `mean_to`, the two usual values of the
        cause that differ most in that, with its 95% interval from `mean_low` to `mean_high`. It
        has the same for the `sd_ratio`. For an outcome of labels, the mean is the share of the
        `level` that moves most. The `sign` is "positive", "negative", "non-monotone", "unordered",
        "unclear" or, with no figures, "not identified".
        """
        return self._interventions.drivers(outcome, by, seed)

    def suggest(
        self, cannot_set: str | Iterable[str] = (), *, rows: int = USUAL_ROWS, seed: int = 0
    ) -> "pd.DataFrame":
        """Which column to intervene on next, as `bcd_jax.suggest` says."""
        from bcd_jax.api.suggest import suggest

        return suggest(self, cannot_set=cannot_set, rows=rows, seed=seed)

    def plot(self, ax: "Axes | None" = None, *, legend: bool = True) -> "Axes":
        """Draw the selected graph on these axes, or on a new pyplot figure of the right size.

        Causes are above their effects, and the tiers of the knowledge above each other. Save it
        with `posterior.plot().figure.savefig("graph.pdf")`, or as SVG or PNG.
        """
        from bcd_jax.report.graph_figure import plot_graph

        return plot_graph(self._result, ax, checks.switch("legend", legend))

    def to_networkx(self) -> "nx.DiGraph":
        """The selected graph. Each edge has its `probability`, `link_probability` and `kind`.

        The kind is "mean", "variance" or "both", beside a `mean_probability` and a
        `variance_probability`; or "any" from a categorical method. An edge whose `grounds` are
        "none" is a link whose direction is open, and points the likelier way. Its `sign` and
        `strength` are those of the mean, unless it moves only the variance.
        """
        return as_networkx(self._graphs)

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, data: bool | None = None
    ) -> None:
        """Write a file for `bcd_jax.load_posterior`. In a folder, its name is `posterior.nc`.

        The file holds no rows. It notes where the table lies, relative to itself, and effects read
        that again. With `data=True` it holds the whole table, and needs no other file.

        A result that was loaded from format 3 has no way back to its table, so it keeps the rows
        that it has, unless `data` is False.
        """
        result = self._result
        data = result.source.checksum is None if data is None else data
        data, overwrite = checks.switch("data", data), checks.switch("overwrite", overwrite)
        if data and result.source.checksum:
            from bcd_jax.api.source import with_table

            result = with_table(result)
        save_result(result, path, overwrite, data)

    def __getstate__(self) -> dict[str, Any]:
        """What was fitted for effects can be fitted again."""
        return {name: value for name, value in vars(self).items() if name != "_interventions"}

    def __str__(self) -> str:
        return summary(self._graphs, self.method, self._result.only_shares)

    def __repr__(self) -> str:
        return (
            f"<Posterior from {self.method}: {counted(len(self.names), 'variable')}, "
            f"{counted(self._graphs.selected['any'].sum(), 'selected edge')}, "
            f"{counted(len(self._graphs.samples['any']), 'sample')}>"
        )

    def _repr_html_(self) -> str:
        """Lets a notebook show the selected graph."""
        from bcd_jax.report.drawing import draw_result
        from bcd_jax.report.findings import titled
        from bcd_jax.report.page import render

        reworded = {"mean": "moves the mean or the shares"} if self._result.only_shares else {}
        return render(
            "posterior.html",
            kinds=self.kinds,
            headline=headline(self._graphs, self.method),
            findings=titled(self.findings),
            drawing=draw_result(self._result),
            unselected=unselected_links(self._graphs),
            reworded=reworded,
        )

    @functools.cached_property
    def _interventions(self) -> "Interventions":
        from bcd_jax.api.interventions import Interventions

        return Interventions(self._result)

    def _kind(self, kind: str) -> str:
        if checks.one_of("kind", kind, KINDS) not in self.kinds:
            raise InputError(f"`kind` must be any: this posterior has no separate {kind} graph")
        return kind

    def _labelled(self, matrix: np.ndarray) -> "pd.DataFrame":
        import pandas as pd

        causes = pd.Index(self.names, name="cause")
        return pd.DataFrame(matrix, causes, causes.rename("effect"), copy=True)


def load_posterior(path: str | os.PathLike[str], table: Any = None) -> Posterior:
    """Open a stored posterior, from a result's folder or from its `.nc` file.

    Args:
        table: A file or a DataFrame with the data of the discovery, which effects need. By default
            it is read from where `discover` found it, once a question asks for it.

    Raises:
        InputError: If the file is damaged, or `table` has other data.
    """
    return as_posterior(Posterior(load_result(path)), table)


def as_posterior(result: Any, table: Any = None) -> Posterior:
    if not isinstance(result, Posterior):
        result = Posterior(load_result(checks.path("result", result)))
    if table is None:
        return result
    from bcd_jax.api.source import with_table

    return Posterior(with_table(result._result, table))


def shown(given: Any) -> Any:
    """An argument as a page may show it, in the line that repeats a command."""
    return shareable(given) if isinstance(given, str | os.PathLike) else given
