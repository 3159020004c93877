"""How likely the edges of a plain posterior are, once its own model may be wrong.

Logistic regressions take each edge's features to the share of such edges that prove true.
`benchmarks.fit_recalibration` fits their weights on simulated tables.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax._base.findings import Finding
from bcd_jax.diagnostics import hidden_causes
from bcd_jax.diagnostics.dependence import Dependence
from bcd_jax.diagnostics.features import EdgeFeatures, Features, edge_features, log_rows
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.tables.table import Table

WEIGHTS_FILE = "weights.json"
# A pair without an edge keeps its plain probability unless a missed link is this likely. Smaller
# chances would put a different stray edge into every sample, each with a mechanism to fit.
_LEAST_MISSED = 0.1

Weights = Mapping[str, float]


class Regressions(NamedTuple):
    link: Weights  # the log-odds that a link is real, given that the plain posterior has it
    direction: Weights  # with `trust`, the log-odds that its direction is right
    trust: Weights
    missed_link: Weights  # the log-odds of a link between two columns that have no edge
    missed_direction: Weights  # and of its direction


def recalibrate(
    imputed: Sequence[tuple[Table, RegressionEvidence]],
    plain: GraphDistribution,
    known: Constraints,
    dependence: Dependence,
) -> tuple[np.ndarray, np.ndarray, list[Finding]]:
    """The edges' probabilities [N, N], the pairs [N, N] that look confounded, and findings.

    `imputed` is the complete table, or a few imputations of one with gaps.
    """
    each = [edge_features(table, evidence, plain, dependence) for table, evidence in imputed]
    wanted = np.mean([edge_probabilities(one, fitted_regressions()) for one in each], axis=0)
    tables = [table for table, _ in imputed]
    wanted, confounded, findings = hidden_causes.allow_for(tables, known, plain, wanted)
    return _obeying(known, wanted), confounded, findings


@functools.cache
def fitted_regressions() -> Regressions:
    return Regressions(**json.loads((resources.files(__package__) / WEIGHTS_FILE).read_bytes()))


def edge_probabilities(edges: EdgeFeatures, regressions: Regressions) -> np.ndarray:
    """[N, N], before any prior knowledge."""
    graph, wanted = edges.graph, edges.plain.copy()
    if not graph.any():
        return wanted
    real, right = chances(edges, regressions)
    link = (wanted + wanted.T)[graph].clip(max=1) * real
    wanted[graph], wanted.T[graph] = link * right, link * (1 - right)

    apart, of_link, of_direction = missed_features(edges, real, right)
    link = special.expit(weighed(of_link, regressions.missed_link))
    forward = special.expit(weighed(of_direction, regressions.missed_direction))
    raised = link > np.maximum((wanted + wanted.T)[apart], _LEAST_MISSED)
    wanted[apart] = np.where(raised, link * forward, wanted[apart])
    wanted.T[apart] = np.where(raised, link * (1 - forward), wanted.T[apart])
    return wanted


def chances(edges: EdgeFeatures, regressions: Regressions) -> tuple[np.ndarray, np.ndarray]:
    """For each edge, that its link is real, and if so that its direction is right.

    Trust, between 0 and 2, multiplies the log-odds of the direction. So a table that says nothing
    of a direction gets even odds, however sound it looks.
    """
    trust = 2 * special.expit(weighed(edges.of_link, regressions.trust))
    real = special.expit(weighed(edges.of_link, regressions.link))
    return real, special.expit(trust * weighed(edges.of_direction, regressions.direction))


def missed_features(
    edges: EdgeFeatures, real: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, Features, Features]:
    """The pairs [N, N] without an edge, the features of a link there, and those of its direction.

    The plain prior expects a sparse graph. One that proves dense, with faint edges that can be
    believed, is likely to have fainter ones yet.
    """
    graph, plain = edges.graph, edges.plain
    apart = np.triu(~(graph | graph.T), 1)
    one, pairs = np.ones(apart.sum()), len(graph) * (len(graph) - 1) / 2
    believed = (plain + plain.T)[graph] * real
    decided = np.abs(2 * right - 1).mean()
    plain_link = np.log((plain + plain.T)[apart].clip(0.003, 1) / 0.03)
    reach, depth = closure(graph), np.log1p(graph.sum(axis=0))
    of_link = {
        "constant": one,
        "plain": plain_link,
        "plain_by_doubt": plain_link * (1 - real.mean()),
        "density": one * special.logit((believed.sum() + 0.5) / (pairs + 2)),
        "faint_edges": one * (believed @ edges.of_link["faint"]) / (believed.sum() + 2),
        "on_a_path": 1.0 * (reach | reach.T)[apart],
        "rows": one * log_rows(edges.rows),
        "open_directions": one * (1 - decided),
    }
    of_direction = {
        "path": 1.0 * reach - reach.T,
        "log_odds": np.log((plain + 1e-3) / (plain.T + 1e-3)),
        "parents": depth - depth[:, None],
    }
    return apart, of_link, {name: decided * one[apart] for name, one in of_direction.items()}


def weighed(features: Features, weights: Weights) -> np.ndarray:
    return np.sum([weights[name] * one for name, one in features.items()], axis=0)


def _obeying(known: Constraints, wanted: np.ndarray) -> np.ndarray:
    """A link that can go only one way gives that way all of its probability."""
    allowed, required = known.allowed.any(axis=0), known.required[-1]
    wanted = np.where(allowed.T, wanted, wanted + wanted.T) * allowed
    return np.where(required | required.T, required, wanted)
