"""The sign and the strength of a posterior's edges."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.influence import Influence
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.mechanisms.families import Family, at_any_lag, distinct_families, families_of, members
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.mechanisms.response import influence
from bcd_jax.tables.table import Table

Edge = tuple[str, int, int]  # its kind, cause and effect

_LEAST_PROBABILITY = 0.05  # of an edge. Below it, the sign would be that of noise


def with_influences(
    graphs: GraphDistribution, imputed: Iterable[tuple[Table, Evidence]], families: Sequence[Family]
) -> GraphDistribution:
    """Each edge is described by the first of these families that has it, if that can be fitted.

    `imputed` is the complete table, or a few imputations of one with gaps.
    """
    described = _edges_of_each(graphs, families)
    each = defaultdict[Edge, list[Influence]](list)
    for table, evidence in imputed:
        for edges, fit in zip(
            described.values(), evidence.mechanisms(list(described)), strict=True
        ):
            for moment, cause, child in edges:
                if fit is not None:
                    each[moment, cause, child].append(influence(table, fit, cause, moment))
    found = {edge: _pooled(influences) for edge, influences in each.items()}
    for (moment, cause, child), one in list(found.items()):
        mostly_mean = graphs.mostly_moves_the_mean(cause, child)
        if ("any", cause, child) not in found or (moment == "mean") == mostly_mean:
            found["any", cause, child] = one
    return graphs._replace(influences=found)


def commonest_families(samples: np.ndarray) -> list[Family]:
    """Those of mean and variance graphs [2, S, parents, N], each column's commonest first."""
    found = []
    for child in range(samples.shape[-1]):
        families, which = distinct_families(samples, child)
        found += [families[place] for place in np.argsort(-np.bincount(which), kind="stable")]
    return found


def selected_families(graphs: GraphDistribution) -> list[Family]:
    selected = graphs.selected
    mean = selected.get("mean", selected["any"])
    return families_of(mean, selected.get("variance", mean & False))


def _edges_of_each(
    graphs: GraphDistribution, families: Sequence[Family]
) -> dict[Family, list[Edge]]:
    """The likely edges that a family is the first to have. One without any needs no fit."""
    chances, first = graphs.probabilities, dict[Edge, Family]()
    variables, lags = len(graphs.names), len(graphs.lags.get("any", [0])) - 1
    for family in families:
        for moment, mask in zip(MOMENTS, family.roles, strict=True):
            for cause in members(at_any_lag(mask, variables, lags) % (1 << variables)):
                if chances.get(moment, chances["any"])[cause, family.child] >= _LEAST_PROBABILITY:
                    first.setdefault((moment, cause, family.child), family)
    edges = defaultdict(list)
    for edge, family in first.items():
        edges[family].append(edge)
    return edges


def _pooled(each: list[Influence]) -> Influence:
    """The commonest description among the imputations, with their mean strength."""
    commonest = statistics.mode(one._replace(strength=0) for one in each)
    return commonest._replace(strength=statistics.fmean(one.strength for one in each))
