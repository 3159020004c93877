"""A posterior's edges and links, strongest first, as summaries, exports and pages list them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.grounds import GROUNDS, open_directions
from bcd_jax.graphs.influence import Influence, Influences
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.graphs.selection import TIE_DECIMALS

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


class Edge(NamedTuple):
    cause: str
    effect: str
    kind: str  # "mean", "variance" or "both"; "any" from a method with one graph
    probabilities: dict[str, float]  # of each of the posterior's kinds
    reverse_probability: float
    grounds: str | None  # one of GROUNDS, or None if the posterior was stored without them
    is_open: bool  # its direction is not settled, so it is shown as a link without an arrow
    influences: dict[str, Influence]  # of those kinds for which they are known
    link_probability: float
    lags: tuple[int, ...] = ()  # its likely ones in a series, the likeliest first

    @property
    def probability(self) -> float:
        return self.probabilities["any"]

    @property
    def shown_probability(self) -> float:
        """Of what its line claims: a link if its direction is open, and otherwise an edge."""
        return self.link_probability if self.is_open else self.probability

    @property
    def shown_influences(self) -> list[Influence]:
        """Of what it is selected for: its kind, or first the mean and then the variance."""
        kinds = MOMENTS if self.kind == "both" else [self.kind]
        return [self.influences[kind] for kind in kinds if kind in self.influences]

    @property
    def shown_lags(self) -> str:
        return ",".join(map(str, sorted(self.lags)))

    @property
    def symbol(self) -> str:
        return "—" if self.is_open else "→"


def selected_edges(graphs: GraphDistribution) -> list[Edge]:
    about = graphs.probabilities, graphs.grounds, graphs.influences
    edges = edges_of(graphs.names, graphs.selected, *about)
    if not graphs.lags:
        return edges
    links, found = graphs.link_probabilities, []
    for edge in edges:
        ends = graphs.places(edge.cause, edge.effect)
        chances = graphs.lags["any"].transpose(1, 2, 0)[ends]
        lags = np.argsort(-chances, kind="stable")[: max(np.sum(chances > edge.probability / 2), 1)]
        found.append(edge._replace(link_probability=float(links[ends]), lags=tuple(lags.tolist())))
    return found


def unselected_links(graphs: GraphDistribution) -> list[Edge]:
    """The pairs that are likelier linked than not but have no selected edge, the likelier way.

    Either the two directions split the probability, or the edge would have closed a cycle.
    """
    selected, names = graphs.selected["any"], np.array(graphs.names, object)
    forward, link = np.round([graphs.probabilities["any"], graphs.link_probabilities], TIE_DECIMALS)
    likelier = (forward > forward.T) | ((forward == forward.T) & (names[:, None] < names))
    left_out = likelier & (link > 0.5) & ~(selected | selected.T)
    return edges_of(graphs.names, {"any": left_out}, graphs.probabilities, graphs.grounds)


def edges_of(
    names: Sequence[str],
    graphs: Mapping[str, np.ndarray],
    probabilities: Mapping[str, np.ndarray],
    grounds: np.ndarray | None = None,
    influences: Influences | None = None,
) -> list[Edge]:
    """The edges of `graphs["any"]`, by falling `shown_probability` and then by name."""
    either = np.asarray(probabilities["any"], float)
    is_open, edges, known = open_directions(either, grounds), [], influences or {}
    for row, column in np.argwhere(graphs["any"]):
        moved = [kind for kind in MOMENTS if kind in graphs and graphs[kind][row, column]]
        edge = Edge(
            cause=names[row],
            effect=names[column],
            kind="both" if len(moved) == 2 else next(iter(moved), "any"),
            probabilities={kind: float(one[row, column]) for kind, one in probabilities.items()},
            reverse_probability=float(either[column, row]),
            link_probability=min(float(either[row, column] + either[column, row]), 1.0),
            grounds=_named(grounds, row, column),
            is_open=bool(is_open[row, column]),
            influences={
                k: known[k, row, column] for k in probabilities if (k, row, column) in known
            },
        )
        edges.append(edge)
    return sorted(edges, key=lambda edge: (-edge.shown_probability, edge.cause, edge.effect))


def edge_table(graphs: GraphDistribution) -> "pd.DataFrame":
    """Every ordered pair and kind, the likeliest pairs first."""
    import pandas as pd

    rows, columns = np.nonzero(~np.eye(len(graphs.names), dtype=bool))
    order = np.argsort(-graphs.probabilities["any"][rows, columns], kind="stable")
    links = graphs.link_probabilities
    table = [
        (
            graphs.names[row],
            graphs.names[column],
            kind,
            graphs.probabilities[kind][row, column],
            graphs.selected[kind][row, column],
            links[row, column],
            _named(graphs.grounds, row, column),
            *graphs.influences.get((kind, row, column), (None, np.nan))[:2],
        )
        for row, column in zip(rows[order], columns[order], strict=True)
        for kind in graphs.kinds
    ]
    header = ["cause", "effect", "kind", "probability", "selected", "link_probability", "grounds"]
    return pd.DataFrame(table, columns=[*header, "sign", "strength"])


def lag_table(graphs: GraphDistribution) -> "pd.DataFrame":
    """Every ordered pair, kind and lag, the likeliest first. Without lags, all edges have 0."""
    import pandas as pd

    lags = graphs.lags or {kind: own[None] for kind, own in graphs.probabilities.items()}
    places = np.argwhere(np.ones(lags["any"].shape))
    places = places[np.argsort(-lags["any"].ravel(), kind="stable")].tolist()
    table = [
        (graphs.names[cause], graphs.names[effect], kind, lag, lags[kind][lag, cause, effect])
        for lag, cause, effect in places
        if lag or cause != effect
        for kind in lags
    ]
    return pd.DataFrame(table, columns=["cause", "effect", "kind", "lag", "probability"])


def as_networkx(graphs: GraphDistribution) -> "nx.DiGraph":
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(graphs.names)
    for edge in selected_edges(graphs):
        about: dict[str, Any] = {"kind": edge.kind, "probability": edge.probability}
        moments = [kind for kind in MOMENTS if kind in edge.probabilities]
        about |= {f"{kind}_probability": edge.probabilities[kind] for kind in moments}
        about["link_probability"] = edge.link_probability
        if edge.lags:
            about["lags"] = edge.shown_lags
        if edge.grounds:
            about["grounds"] = edge.grounds
        for one in edge.shown_influences[:1]:
            about |= {"sign": one.sign, "strength": one.strength}
        graph.add_edge(edge.cause, edge.effect, **about)
    return graph


def _named(grounds: np.ndarray | None, row: int, column: int) -> str | None:
    return None if grounds is None else GROUNDS[grounds[row, column]]
