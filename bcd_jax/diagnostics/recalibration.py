"""How likely the edges of a plain posterior are, once its own model may be wrong.

A hidden or noisily measured cause links its effects, and no model of that has told such links from
real ones as well as a few features do. So a logistic regression takes each link's features to the
share of such links that prove real. `benchmarks.fit_recalibration` fits it on simulated tables.

    P(edge) = the plain probability of its link × that share × its bagged direction
"""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax._base.findings import Finding
from bcd_jax._base.wording import quoted
from bcd_jax.diagnostics.dependence import Dependence, beyond_terms
from bcd_jax.diagnostics.features import Features, link_features
from bcd_jax.diagnostics.sources import Source, confounded_pairs, shared_sources
from bcd_jax.graphs.grounds import SETTLED
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.metrics import SURE
from bcd_jax.mechanisms.families import Family, edges_at, graph_of
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.tables.relations import DERIVED_COLUMN, PARTS_OF_A_WHOLE
from bcd_jax.tables.sheet import all_listed
from bcd_jax.tables.table import Table

WEIGHTS_FILE = "weights.json"
IN_A_TABLE, IN_A_STEP, AT_A_LAG = "in a table", "within a step", "at a lag"  # each has its weights
# So many of the strongest links in sound-looking tables are false, from a hidden cause that left no
# mark. That says nothing about any one table, so a doubt this small is dropped. From twice as much
# on, it counts in full.
_UNMARKED = 0.015
_CLEAR_SOURCE = 10.0  # nats by which one factor has to beat a tree: odds of 20,000 to 1
_MOST_CONFOUNDED = 0.75  # for the link of a skewed pair. A real edge often lies beside its source


class Recalibrated(NamedTuple):
    wanted: np.ndarray  # [N, N]  the probabilities of the edges within a step
    real: np.ndarray  # [N, N]  the share of such lagged edges that prove real, for all their lags
    confounded: np.ndarray  # [N, N]  the pairs that look so
    findings: list[Finding]


def recalibrate(
    imputed: Sequence[tuple[Table, Evidence]],
    whole: Evidence,
    families: Sequence[Family],
    plain: np.ndarray,
    directions: np.ndarray,
    known: Constraints,
    dependence: Dependence,
) -> Recalibrated:
    """Only the edges of the selected graph are changed.

    Args:
        imputed: The complete table, or a few imputations of one with gaps.
        whole: The evidence of all rows, if those are samples of a long table.
        families: Of the plain posterior's selected graph.
        plain: [N, N] Its probabilities of edges within a step.
        directions: [N, N] The chance that each of those selected has the right direction.
    """

    def real(model: str, lags: Sequence[int]) -> np.ndarray:
        edges, shares = edges_at(lags, [one.parents for one in families]), np.ones(plain.shape)
        if edges.any():
            each = (link_features(*one, whole, families, dependence, lags) for one in imputed)
            shares[edges] = np.mean([share_real(x, fitted_weights()[model]) for x in each], axis=0)
        return np.where(known.required[-1, : len(shares)], 1, shares)

    graph, links, wanted = graph_of(families), (plain + plain.T).clip(max=1), plain.copy()
    # Any two columns of a formula stand in for a third, which can turn the edges of all of them.
    tied = _in_formulas(imputed[0][0])
    directions = np.where(tied | tied[:, None], directions.clip(max=SETTLED), directions)
    kept = (links * real(IN_A_STEP if known.lags else IN_A_TABLE, [0]))[graph]
    wanted[graph], wanted.T[graph] = kept * directions[graph], kept * (1 - directions[graph])
    lagged = real(AT_A_LAG, range(1, known.lags + 1)) if known.lags else np.ones(plain.shape)

    tables, known = [beyond_terms(table) for table, _ in imputed], known.within_a_step()
    # At least half of the imputations must show a pair's skew.
    skewed = np.mean([confounded_pairs(one, graph) for one in tables], axis=0) >= 0.5
    skewed &= ~known.required[-1]
    table, confounded = tables[0], skewed | skewed.T
    wanted /= np.where(confounded, ((wanted + wanted.T) / _MOST_CONFOUNDED).clip(min=1), 1)
    wanted = np.where(_named_together(table, DERIVED_COLUMN), (wanted + wanted.T) / 2, wanted)
    wanted = _obeying(known, wanted * ~_named_together(table, PARTS_OF_A_WHOLE))

    sources = shared_sources(table, graph)
    named = [source for source in sources if _is_worth_naming(table, source, links, wanted)]
    return Recalibrated(wanted, lagged, confounded, list(_hidden_causes(table, named, skewed)))


@functools.cache
def fitted_weights() -> dict[str, dict[str, float]]:
    return json.loads((resources.files(__package__) / WEIGHTS_FILE).read_bytes())


def share_real(features: Features, weights: Mapping[str, float]) -> np.ndarray:
    doubt = special.expit(-np.sum([weights[name] * own for name, own in features.items()], axis=0))
    return 1 - np.minimum(doubt, 2 * (doubt - _UNMARKED)).clip(0)


def _named_together(table: Table, code: str) -> np.ndarray:
    """[N, N] The pairs that a finding of the table ties together by their construction."""
    named = [np.isin(table.names, one.columns) for one in table.findings if one.code == code]
    return np.any([np.outer(own, own) for own in (*named, np.isin(table.names, ()))], axis=0)


def _in_formulas(table: Table) -> np.ndarray:
    """[variables] Of three columns or more."""
    each = (one.columns for one in table.findings if one.code == DERIVED_COLUMN)
    names = [name for columns in each if len(columns) > 2 for name in columns]
    return np.isin(table.names[: table.variables], names)


def _obeying(known: Constraints, wanted: np.ndarray) -> np.ndarray:
    """A link that can go only one way gives that way all of its probability."""
    allowed, required = known.allowed.any(axis=0), known.required[-1]
    wanted = np.where(allowed.T, wanted, wanted + wanted.T) * allowed
    return np.where(required | required.T, required, wanted)


def _is_worth_naming(table: Table, source: Source, links: np.ndarray, wanted: np.ndarray) -> bool:
    """Real edges can look like one factor too, but then tend to be sure."""
    within = np.ix_(source.columns, source.columns)
    if _named_together(table, PARTS_OF_A_WHOLE)[within].any():
        return False
    was_sure, wanted = links[within] > SURE, wanted[within]
    # Any three columns would fit one factor.
    is_clear = len(source.columns) > 3 and source.gain * table.observations > _CLEAR_SOURCE
    return bool((is_clear and wanted.max() < SURE) or (was_sure & (wanted + wanted.T < 0.5)).any())


def _hidden_causes(
    table: Table, sources: Sequence[Source], skewed: np.ndarray
) -> Iterator[Finding]:
    for source in sources:
        names = tuple(table.names[index] for index in source.columns)
        message = (
            f"{all_listed(map(quoted, names))} seem to share a source, as the items of one scale "
            "do: a single factor explains how they go together. It may be missing from the table, "
            "or be one of them, measured with error. So edges among them may mean nothing. Add a "
            "column that measures it, or replace them with their mean."
        )
        yield Finding("hidden_cause", names, message, source.gain)
    for cause, effect in np.argwhere(skewed).tolist():
        pair = table.names[cause], table.names[effect]
        message = (
            f"The skew of {all_listed(map(quoted, pair))} is what a shared cause would leave, and "
            "not what an edge alone would. That cause may be missing from the table, or be one of "
            "the two, measured with error. Add a column that measures it, or intervene on one."
        )
        yield Finding("hidden_cause", pair, message)
