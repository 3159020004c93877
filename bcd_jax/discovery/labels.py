"""Which model suits a table of labels: counts, or regressions of the levels' log-odds.

Without experiments, directions rest on colliders, which need a family with two parents. Counts pay
for every combination of the parents' levels. With a few thousand rows that price outweighs the
evidence of a collider, and decides where it goes: a sure, wrong direction. A regression pays for
each parent once, and for their interaction only as far as the table shows one.

Counts remain the better model of sharp rules, and they alone give equivalent graphs the same
evidence. So the table decides, on the graph that the counts themselves like best.
"""

from concurrent.futures import Executor

import numpy as np

from bcd_jax.discovery.design import Design, make_evidence, regression_evidence
from bcd_jax.discovery.method import Say
from bcd_jax.mechanisms.families import families_of
from bcd_jax.mechanisms.imputation import first_guess
from bcd_jax.mechanisms.nominal import MOST_CLASSES
from bcd_jax.orders.infer import infer, order_sampler
from bcd_jax.orders.score import TRUSTED_ROWS

_CLEARLY = 5.0  # nats, or odds of 150 to 1
_GRAPHS, _SWEEPS = 32, 16  # which find a likely graph, though not its probability


def regressions_fit_better(design: Design, pool: Executor, say: Say) -> bool:
    """Counts stay where experiments or many rows make them safe, and for too many levels."""
    table = design.table
    most_levels = max(len(column.levels) for column in table.columns)
    if table.intervened.any() or table.observations > TRUSTED_ROWS or most_levels > MOST_CLASSES:
        return False
    say("choosing between counts and regressions")
    random = np.random.default_rng(design.seed)
    values = first_guess(random, table) if table.gappy.any() else table.values
    counted, orders = (
        make_evidence(design, pool).completed(values),
        order_sampler(random, design.known, _SWEEPS),
    )
    samples = infer(counted, design.known, random, orders, _GRAPHS).samples
    graphs = [families_of(*graph) for graph in samples.swapaxes(0, 1)]
    best = max(graphs, key=lambda families: counted.log_evidence(families).sum())
    if all(family.parents.bit_count() < 2 for family in best):
        return False
    regressed = regression_evidence(design, pool).completed(values)
    return bool(np.sum(regressed.log_evidence(best) - counted.log_evidence(best)) > _CLEARLY)
