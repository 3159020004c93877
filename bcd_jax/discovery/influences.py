"""The sign and the strength of a posterior's edges."""

from collections.abc import Iterable

from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.influence import Influence
from bcd_jax.graphs.kinds import MOMENTS
from bcd_jax.mechanisms.families import families_of, members
from bcd_jax.mechanisms.mechanism import Evidence, Mechanism
from bcd_jax.mechanisms.response import influence
from bcd_jax.tables.table import Table

_LEAST_PROBABILITY = 0.05  # of an edge. Below it, the sign would be that of noise


def with_influences(
    graphs: GraphDistribution, table: Table, mechanisms: Iterable[Mechanism]
) -> GraphDistribution:
    """Each edge is described by the first of these mechanisms that has it."""
    chances, found = graphs.probabilities, dict[tuple[str, int, int], Influence]()
    for mechanism in mechanisms:
        child, *masks = mechanism.family
        for moment, mask in zip(MOMENTS, masks, strict=True):
            for cause in members(mask):
                likely = chances.get(moment, chances["any"])[cause, child] >= _LEAST_PROBABILITY
                if likely and (moment, cause, child) not in found:
                    found[moment, cause, child] = influence(table, mechanism, cause, moment)
    for (moment, cause, child), one in list(found.items()):
        mostly_mean = graphs.mostly_moves_the_mean(cause, child)
        if ("any", cause, child) not in found or (moment == "mean") == mostly_mean:
            found["any", cause, child] = one
    return graphs._replace(influences=found)


def with_fitted_influences(
    graphs: GraphDistribution, table: Table, evidence: Evidence
) -> GraphDistribution:
    """For a method that keeps no mechanisms. Only its selected edges are described."""
    selected = graphs.selected
    mean = selected.get("mean", selected["any"])
    families = families_of(mean, selected.get("variance", mean & False))
    mechanisms = evidence.mechanisms([one for one in families if one.parents])
    return with_influences(graphs, table, mechanisms)
