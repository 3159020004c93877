"""What the page shows of an edge, which depends on the kinds of its two columns."""

from collections.abc import Sequence
from typing import NamedTuple

from bcd_jax.graphs.edges import Edge
from bcd_jax.report.frequencies import Frequencies, frequencies
from bcd_jax.report.rows import EdgeRows, edge_rows
from bcd_jax.report.strips import Strips, strips
from bcd_jax.report.trends import Trend, trend
from bcd_jax.tables.table import CONTINUOUS, Column, Table


class Evidence(NamedTuple):
    edge: Edge
    chart: str  # "trend", "strips" or "bars"; "none" if no row is left
    plot: Trend | Strips | Frequencies | None
    adjusted_for: list[str]
    used: int  # observations
    lost: int  # to gaps


def evidence(table: Table, edge: Edge, edges: Sequence[Edge]) -> Evidence:
    """A continuous effect is adjusted for the other `edges` that move its mean."""
    cause, effect = table.names.index(edge.cause), table.names.index(edge.effect)
    others = [
        table.names.index(other.cause)
        for other in edges
        if other.effect == edge.effect and other != edge and other.kind != "variance"
    ]
    adjustable = table.columns[effect].kind == CONTINUOUS
    data = edge_rows(table, cause, effect, others if adjustable else [])
    return Evidence(edge, *_plot(data), data.adjusted_for, data.used, data.lost)


def _plot(data: EdgeRows) -> tuple[str, Trend | Strips | Frequencies | None]:
    cause, effect, *_ = data.columns
    if not data.used:
        return "none", None
    if effect.kind != CONTINUOUS:
        return "bars", frequencies(data)
    return ("trend", trend(data)) if cause.kind == CONTINUOUS else ("strips", strips(data))


def what_moves(effect: Column) -> dict[str, str]:
    """The words for what each kind of edge does to this column.

    Nominal or two levels have neither a mean nor a spread, though their edges count as mean edges.
    """
    if effect.kind == CONTINUOUS:
        mean, variance, either = "mean", "variance", "distribution"
    elif effect.has_only_shares:
        return dict.fromkeys(["mean", "variance", "both", "any"], "shares")
    else:
        mean, variance, either = "level", "spread", "shares"
    return {"mean": mean, "variance": variance, "both": f"{mean} and {variance}", "any": either}
