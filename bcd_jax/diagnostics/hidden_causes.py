"""The two marks that a cause which the table lacks can leave."""

from collections.abc import Sequence

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import listed, quoted
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.metrics import SURE
from bcd_jax.mechanisms.marginal import standardise
from bcd_jax.tables.table import CONTINUOUS, Table

_STANDARD_ERRORS = 1.75  # from each of the two slopes, so that chance passes both in under 4%
_LEAST_CORRELATION = 0.3  # below it, any bend in a real edge passes too
_MOST_CONFOUNDED = 0.75  # for such a link. A real edge often lies beside the hidden cause
_LEAST_SURPLUS = 2  # links. One alone is too often a faint, real edge


def allow_for(
    tables: Sequence[Table], known: Constraints, plain: GraphDistribution, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[Finding]]:
    """The edge probabilities [N, N] with no confounded pair sure, those pairs, and findings.

    `tables` are imputations of one table, of which at least half must show a pair's skew.
    """
    findings, unknown, table = [], ~known.required[-1], tables[0]
    votes = [_confounded_pairs(one, plain.selected["any"]) for one in tables]
    if (pairs := (np.mean(votes, axis=0) >= 0.5) & unknown).any():
        excess = ((wanted + wanted.T) / _MOST_CONFOUNDED).clip(min=1)
        wanted = np.where(pairs | pairs.T, wanted / excess, wanted)
        message = (
            "The skew of {} is what a shared cause would leave, and not what an edge alone would. "
            "That cause may be missing from the table, or be one of the two, measured with error. "
            "Add a column that measures it, or intervene on one of them."
        )
        findings.append(_finding(table, pairs, message, None))
    if (surplus := _surplus_links(plain, wanted) & unknown).sum() >= _LEAST_SURPLUS:
        message = (
            "The pairs {} go together, but weakly beside the links around them, so those "
            "edges are left in doubt. That is how columns look that share a cause which is "
            "missing, such as a batch, or which is measured with error. If there is one, add it "
            "as a column, or average repeated measurements of it."
        )
        findings.append(_finding(table, surplus, message, float(surplus.sum())))
    return wanted, pairs | pairs.T, findings


def _finding(table: Table, edges: np.ndarray, message: str, figure: float | None) -> Finding:
    pairs = np.argwhere(edges)
    which = listed(f"{quoted(table.names[a])} – {quoted(table.names[b])}" for a, b in pairs)
    columns = tuple(table.names[index] for index in np.unique(pairs))
    return Finding("hidden_cause", columns, message.format(which), figure)


def _surplus_links(plain: GraphDistribution, wanted: np.ndarray) -> np.ndarray:
    """Edges [N, N] of triangles, whose links were sure and are now less likely than not."""
    graph = plain.selected["any"]
    linked = 1.0 * (graph | graph.T)
    return (
        graph
        & (linked @ linked > 0)
        & (plain.link_probabilities > SURE)
        & (wanted + wanted.T < 0.5)
    )


def _confounded_pairs(table: Table, graph: np.ndarray) -> np.ndarray:
    """Among the edges [N, N] between two numbers that have no other causes and were never set."""
    numbers = np.array([column.kind == CONTINUOUS for column in table.columns])
    numbers &= ~table.intervened.any(axis=0)
    parents = graph.sum(axis=0)
    lone = graph & np.outer(numbers & (parents == 0), numbers & (parents == 1))
    found = np.zeros_like(graph)
    for pair in np.argwhere(lone):
        columns = np.array(list(map(standardise, table.values.T[pair])))
        found[*pair] = looks_confounded(columns, table.weights)
    return found


def looks_confounded(pair: np.ndarray, weights: np.ndarray) -> bool:
    """For two columns [2, rows] with no other causes in the table.

    If x = a h + e and y = b h + e', with independent parts, then only h enters the mixed third
    moments, and E[x y²] / E[x² y] = b / a. A linear edge x → y would make that ratio the slope of
    y on x, and y → x the inverse slope of x on y. A hidden cause puts it strictly between the two.
    If h is not skewed, nothing shows.
    """

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    def beyond_slope(cause: np.ndarray, effect: np.ndarray) -> float:
        """E[x y × residual] in standard errors, allowing for the slope's having been fitted."""
        product = cause * effect - correlation
        terms = (product - cause * mean(product * cause)) * (effect - correlation * cause)
        return mean(terms) * np.sqrt(weights.sum() / max(mean(terms**2) - mean(terms) ** 2, 1e-12))

    x, y = ((one - mean(one)) / np.sqrt(mean((one - mean(one)) ** 2)) for one in pair)
    # Signs are chosen so that the correlation and the shared skewness are positive.
    y = y * np.sign(mean(x * y))
    x, y = np.sign(mean(x * y * (x + y))) * np.stack([x, y])
    if (correlation := mean(x * y)) < _LEAST_CORRELATION:
        return False
    if min(beyond_slope(x, y), beyond_slope(y, x)) < _STANDARD_ERRORS:
        return False
    # A bent edge can pass so far. But h would also skew both columns, x by E[x² y]² / E[x y²].
    return all(mean(a**3) * mean(a * b * b) > mean(a * a * b) ** 2 / 2 for a, b in ((x, y), (y, x)))
