"""From the signs to probabilities, by logistic regressions that `benchmarks.fit_doubt` fits."""

import functools
import json
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax.discovery.doubt.signs import Readings, Signs, log_rows
from bcd_jax.graphs.paths import closure

WEIGHTS_FILE = "weights.json"
# A pair without an edge keeps its plain probability unless a missed link is this likely. Smaller
# chances would put a different stray edge into every sample, each with a mechanism to fit.
_LEAST_MISSED = 0.1

Weights = Mapping[str, float]


class Regressions(NamedTuple):
    link: Weights  # the log-odds that a link is real, given that the plain posterior has it
    lead: Weights  # with `trust`, the log-odds that its direction is right
    trust: Weights
    missed_link: Weights  # the log-odds of a link between two columns that have no edge
    missed_lead: Weights  # and of its direction


@functools.cache
def fitted_regressions() -> Regressions:
    return Regressions(**json.loads((resources.files(__package__) / WEIGHTS_FILE).read_bytes()))


def edge_probabilities(readings: Readings, regressions: Regressions) -> np.ndarray:
    """[N, N], before any prior knowledge."""
    graph, wanted = readings.graph, readings.plain.copy()
    if not graph.any():
        return wanted
    real, right = chances(readings, regressions)
    link = (wanted + wanted.T)[graph].clip(max=1) * real
    wanted[graph], wanted.T[graph] = link * right, link * (1 - right)

    apart, signs, leads = missed_signs(readings, real, right)
    link = special.expit(weighed(signs, regressions.missed_link))
    forward = special.expit(weighed(leads, regressions.missed_lead))
    raised = link > np.maximum((wanted + wanted.T)[apart], _LEAST_MISSED)
    wanted[apart] = np.where(raised, link * forward, wanted[apart])
    wanted.T[apart] = np.where(raised, link * (1 - forward), wanted.T[apart])
    return wanted


def chances(readings: Readings, regressions: Regressions) -> tuple[np.ndarray, np.ndarray]:
    """For each edge, that its link is real, and if so that its direction is right.

    Trust, between 0 and 2, multiplies the lead. So a table that says nothing of a direction gets
    even odds, however sound it looks.
    """
    trust = 2 * special.expit(weighed(readings.signs, regressions.trust))
    real = special.expit(weighed(readings.signs, regressions.link))
    return real, special.expit(trust * weighed(readings.leads, regressions.lead))


def missed_signs(
    readings: Readings, real: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, Signs, Signs]:
    """The pairs [N, N] without an edge, the signs of a link there, and those of its direction.

    The plain prior expects a sparse graph. One that proves dense, with faint edges that can be
    believed, is likely to have fainter ones yet.
    """
    graph, plain = readings.graph, readings.plain
    apart = np.triu(~(graph | graph.T), 1)
    one, pairs = np.ones(apart.sum()), len(graph) * (len(graph) - 1) / 2
    believed = (plain + plain.T)[graph] * real
    decided = np.abs(2 * right - 1).mean()
    plain_link = np.log((plain + plain.T)[apart].clip(0.003, 1) / 0.03)
    reach, depth = closure(graph), np.log1p(graph.sum(axis=0))
    signs = {
        "constant": one,
        "plain": plain_link,
        "plain_by_doubt": plain_link * (1 - real.mean()),
        "density": one * special.logit((believed.sum() + 0.5) / (pairs + 2)),
        "faint_edges": one * (believed @ readings.signs["faint"]) / (believed.sum() + 2),
        "on_a_path": 1.0 * (reach | reach.T)[apart],
        "rows": one * log_rows(readings.rows),
        "open_directions": one * (1 - decided),
    }
    leads = {
        "path": 1.0 * reach - reach.T,
        "log_odds": np.log((plain + 1e-3) / (plain.T + 1e-3)),
        "parents": depth - depth[:, None],
    }
    return apart, signs, {name: decided * lead[apart] for name, lead in leads.items()}


def weighed(signs: Signs, weights: Weights) -> np.ndarray:
    return np.sum([weights[name] * sign for name, sign in signs.items()], axis=0)
