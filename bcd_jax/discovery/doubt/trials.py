"""What the plain posterior's graph would lose without each edge, or with the edge turned around."""

from typing import NamedTuple

import numpy as np

from bcd_jax.mechanisms.families import Family, families_of
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders.score import Prior

_MOST_NATS = 1e4  # stands in for the infinite difference from a family that cannot be fitted


class Trials(NamedTuple):
    """The edges are in the order of `numpy.argwhere`."""

    graphs: np.ndarray  # [2, N, N]  mean and variance
    gain: np.ndarray  # [edges]  in nats, over leaving the edge out
    turn_cost: np.ndarray  # [edges]  in nats, of the best reverse edge in its place
    turned_needs_both: np.ndarray  # [edges]  whether that one moves both mean and variance
    residuals: list[np.ndarray | None]  # [signals, rows] of each column, if it could be fitted


def try_edges(evidence: RegressionEvidence, graphs: np.ndarray) -> Trials:
    """Prior knowledge is left aside, so that it does not pass for evidence of a link."""
    families = families_of(*graphs)
    edges = np.argwhere(graphs.any(axis=0)).tolist()
    reduced = [families[effect].without(cause) for cause, effect in edges]
    turned = [_with_parent(evidence, families[cause], effect) for cause, effect in edges]

    def residuals(family: Family, fit: Fit) -> np.ndarray | None:
        # The residuals of a column's classes add up to zero, so the last says nothing.
        signals = max(evidence.models[family.child].effect.classes - 1, 1)
        return np.asarray(fit.residuals[:signals]) if np.isfinite(fit.log_evidence) else None

    own_residuals = evidence.fit(families, residuals)
    tried = sorted(set(families).union(reduced, *turned))
    log_evidence = evidence.log_evidence(tried)
    log_evidence[np.isinf(log_evidence)] = -_MOST_NATS * len(evidence.used[0])
    score = dict(zip(tried, Prior(len(families)).log_scores(tried, log_evidence), strict=True))

    best = [max(options, key=score.__getitem__) for options in turned]
    gain = np.array([score[families[one.child]] - score[one] for one in reduced])
    turned_gain = np.array([score[one] - score[families[one.child]] for one in best])
    both = [one.mean & one.variance & 1 << edge[1] for one, edge in zip(best, edges, strict=True)]
    return Trials(
        graphs,
        gain.clip(0, _MOST_NATS),
        (gain - turned_gain).clip(0, _MOST_NATS),
        np.array(list(map(bool, both)), bool),
        own_residuals,
    )


def _with_parent(evidence: RegressionEvidence, family: Family, parent: int) -> list[Family]:
    """In each role that it can have."""
    child, mean, variance = family
    roles = [(1, 0), (0, 1), (1, 1)] if evidence.has_spread[child] else [(1, 0)]
    return [Family(child, mean | m << parent, variance | v << parent) for m, v in roles]
