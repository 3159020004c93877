"""A posterior in a few lines for a terminal."""

from collections.abc import Collection, Iterator, Sequence

from bcd_jax._base.wording import counted
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.edges import Edge, selected_edges, unselected_links
from bcd_jax.graphs.influence import UNORDERED
from bcd_jax.graphs.kinds import MOMENTS

_MOST_EDGES, _MOST_UNSELECTED = 15, 5
# Wide enough for any of their words. Names come last on each line, so that any width lines up.
_WORD_WIDTHS = {
    "moves": len("variance"),
    "grounds": len("independence"),
    "sign": len("non-monotone"),
    "lags": len("0,1,2"),
    "edge": 0,
}


def summary(graphs: GraphDistribution, method: str, shares: Collection[str] = ()) -> str:
    """Edges into the columns that `shares` names move the shares of their levels.

    >>> import numpy as np
    >>> mean, variance = np.zeros((2, 5, 3, 3), bool)
    >>> mean[:3, 0, 1] = mean[3:, 1, 0] = variance[:4, 1, 2] = True
    >>> graphs = GraphDistribution.from_samples("abc", {"mean": mean, "variance": variance})
    >>> print(summary(graphs, "mine"))
    Method mine selected 2 edges among 3 variables, 1 of them with an open direction.
      P(link)  P(edge)  P(mean)  P(variance)  moves     edge
         1.00     0.60     0.60         0.00  mean      a — b
         0.80     0.80     0.00         0.80  variance  b → c
    A dash is a link whose direction is open. Its P(edge) is for the direction left to right.
    """
    edges, unselected = selected_edges(graphs), unselected_links(graphs)
    lines = [headline(graphs, method)]
    if edges:
        lines += _table(edges, _MOST_EDGES, shares)
    if unselected:
        lines.append("Probably linked too, though no edge is selected:")
        lines += _table(unselected, _MOST_UNSELECTED, shares, selected=False)
    if any(edge.is_open for edge in (*edges[:_MOST_EDGES], *unselected[:_MOST_UNSELECTED])):
        lines.append(
            "A dash is a link whose direction is open. "
            "Its P(edge) is for the direction left to right."
        )
    signs = (one for edge in edges[:_MOST_EDGES] for one in edge.shown_influences[:1])
    if any(one.sign != UNORDERED and (one.level or one.highest) for one in signs):
        lines.append("A sign takes levels in their order, and two labels in that of the alphabet.")
    return "\n".join(lines)


def headline(graphs: GraphDistribution, method: str) -> str:
    edges = selected_edges(graphs)
    undirected = sum(edge.is_open for edge in edges)
    which = "" if undirected == len(edges) == 1 else f"{undirected} of them "
    return (
        f"Method {method} selected {counted(len(edges), 'edge')} among "
        f"{counted(len(graphs.names), 'variable')}"
        + (f", {which}with an open direction." if undirected else ".")
    )


def _table(
    edges: Sequence[Edge], most: int, shares: Collection[str], selected: bool = True
) -> Iterator[str]:
    signed = any(edge.shown_influences for edge in edges[:most])
    rows = [_cells(edge, shares, selected, signed) for edge in edges[:most]]
    for row in {heading: heading for heading in rows[0]}, *rows:
        yield "".join(f"  {_aligned(cell, heading)}" for heading, cell in row.items())
    if len(edges) > most:
        yield f"  and {len(edges) - most} more"


def _cells(edge: Edge, shares: Collection[str], selected: bool, signed: bool) -> dict[str, str]:
    """By their headings. Only a selected edge has a kind and grounds."""
    cells = {"P(link)": f"{edge.link_probability:.2f}", "P(edge)": f"{edge.probability:.2f}"}
    if selected and edge.kind != "any":
        cells |= {f"P({kind})": f"{edge.probabilities[kind]:.2f}" for kind in MOMENTS}
        cells["moves"] = "shares" if edge.effect in shares else edge.kind
    if selected and edge.grounds:
        cells["grounds"] = edge.grounds
    if edge.lags:
        cells["lags"] = edge.shown_lags
    if signed:  # of the mean, unless it moves only the variance
        first = next(iter(edge.shown_influences), None)
        cells |= {
            "sign": first.sign if first else "",
            "strength": f"{first.strength:.2f}" if first else "",
        }
    return cells | {"edge": f"{edge.cause} {edge.symbol} {edge.effect}"}


def _aligned(cell: str, heading: str) -> str:
    if heading in _WORD_WIDTHS:
        return cell.ljust(_WORD_WIDTHS[heading])
    return cell.rjust(len(heading))
