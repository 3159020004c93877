"""A learner's graphs, with no edge sure unless `order` is sure of it too.

The beliefs that training leaves are nearly all 0 or 1, on a table that breaks the model as on any
other. Unlike `order`, they do not allow for a wrong scale, a hidden cause or luck.
"""

from concurrent.futures import Executor

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax.discovery import order
from bcd_jax.discovery.design import Say
from bcd_jax.discovery.options import OrderOptions
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.tables.table import Table

_ALONE = 2 / 3  # for an edge that only the learner has. It stays selected, as the learner's answer
_ABOUT_THE_TABLE = "hidden_cause", "dependent_rows", "contradicted_knowledge"
_NOTE = (
    "An edge keeps a probability above 2/3 only as far as the method order, which allows for a "
    "wrong model, gives it that too."
)


def second_opinion(
    graphs: GraphDistribution, table: Table, known: Constraints, seed: int, pool: Executor, say: Say
) -> tuple[GraphDistribution, list[Finding], tuple[str]]:
    """The graphs, what `order` has found about the table, and a note."""
    found = order.find(OrderOptions(), table, known, seed, pool, say)
    capped = held_to(np.random.default_rng(seed), graphs, found.graphs, known)
    return capped, [one for one in found.findings if one.code in _ABOUT_THE_TABLE], (_NOTE,)


def held_to(
    random: np.random.Generator,
    graphs: GraphDistribution,
    other: GraphDistribution,
    known: Constraints,
) -> GraphDistribution:
    """Each edge leaves as many of the samples as it takes. The selected graphs stay."""
    samples = {kind: own.copy() for kind, own in graphs.samples.items()}
    parts = [kind for kind in samples if kind != "any"] or ["any"]
    count = len(samples["any"])
    for kind in dict.fromkeys(["any", *parts]):
        most = np.floor(count * np.maximum(other.probabilities[kind], _ALONE)).astype(int)
        for cause, effect in np.argwhere((samples[kind].sum(axis=0) > most) & ~known.required[2]):
            having = np.flatnonzero(samples[kind][:, cause, effect])
            dropped = random.permutation(having)[most[cause, effect] :]
            for part in parts if kind == "any" else [kind]:
                samples[part][dropped, cause, effect] = False
    thinned = GraphDistribution.from_samples(graphs.names, {kind: samples[kind] for kind in parts})
    return thinned._replace(selected=graphs.selected)
