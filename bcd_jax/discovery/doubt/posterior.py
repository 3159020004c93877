"""The plain posterior, redrawn so that each edge is as likely as such edges prove to be true."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax._base.findings import Finding
from bcd_jax.discovery.dependence import Dependence
from bcd_jax.discovery.doubt import hidden_causes
from bcd_jax.discovery.doubt.odds import edge_probabilities, fitted_regressions
from bcd_jax.discovery.doubt.signs import Readings, read_edges
from bcd_jax.discovery.doubt.trials import try_edges
from bcd_jax.discovery.fitted_model import thinned
from bcd_jax.discovery.gaps import Completed
from bcd_jax.graphs.kinds import KINDS, MOMENTS
from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.graphs.redraw import redraw
from bcd_jax.graphs.selection import select
from bcd_jax.mechanisms.columns import ColumnModel
from bcd_jax.mechanisms.families import distinct_families
from bcd_jax.mechanisms.regression import RegressionEvidence
from bcd_jax.orders.infer import Inferred
from bcd_jax.tables.table import Table


class Doubted(NamedTuple):
    inferred: Inferred  # whose probabilities are those of its samples, so paths and edges agree
    for_effects: np.ndarray  # [2, graphs, N, N]  see `_without_hidden_causes`
    findings: list[Finding]


def doubted(
    random: np.random.Generator, plain: Completed, known: Constraints, dependence: Dependence
) -> Doubted:
    readings = examine(plain, known, dependence)
    wanted = edge_probabilities(readings, fitted_regressions())
    wanted, confounded, findings = hidden_causes.allow_for(plain.table, known, readings, wanted)
    wanted = _obeying(known, wanted)
    samples = redraw(random, plain.inferred.samples, wanted, known)
    probabilities = np.stack([*samples, samples.any(axis=0)]).mean(axis=1)
    inferred = plain.inferred._replace(probabilities=probabilities, samples=samples)
    return Doubted(inferred, _without_hidden_causes(plain, wanted, known, confounded), findings)


def _without_hidden_causes(
    plain: Completed, wanted: np.ndarray, known: Constraints, confounded: np.ndarray
) -> np.ndarray:
    """Fewer graphs, in which a link that is likelier real than not is as sure as it plainly is.

    Any table could have a hidden cause, and so every interval that allowed for one would reach
    zero. An effect therefore assumes that there is none, unless the pair is `confounded`.
    The doubt about directions stays.
    """
    link, chances = wanted + wanted.T, plain.inferred.probabilities[-1]
    believed = (link > 0.5) & ~confounded
    wanted = wanted * np.where(believed, (chances + chances.T) / link.clip(0.5), 1).clip(min=1)
    old = thinned(plain.inferred.samples)
    # With random numbers of its own, so that no probability depends on this.
    new = redraw(np.random.default_rng(0), old, wanted, known)
    return np.where(_can_be_fitted(_regressions(plain), new)[:, None, None], new, old)


def examine(plain: Completed, known: Constraints, dependence: Dependence) -> Readings:
    chances, evidence = plain.inferred.probabilities, _regressions(plain)
    selected = select(plain.table.names, dict(zip(KINDS, chances, strict=True)), known.before)
    trials = try_edges(evidence, np.stack([selected[kind] for kind in MOMENTS]))
    table = _as_modelled(plain.table, evidence.models)
    return read_edges(table, evidence.used, dependence, chances[-1], trials)


def _as_modelled(table: Table, models: Sequence[ColumnModel]) -> Table:
    """With the logarithms that the mechanisms take."""
    values, logarithmic = table.values.copy(), [model.logarithmic for model in models]
    values[:, logarithmic] = np.log(values[:, logarithmic].clip(np.finfo(float).tiny))
    return dataclasses.replace(table, values=values)


def _regressions(plain: Completed) -> RegressionEvidence:
    assert isinstance(plain.evidence, RegressionEvidence)
    return plain.evidence


def _obeying(known: Constraints, wanted: np.ndarray) -> np.ndarray:
    """A link that can go only one way gives that way all of its probability."""
    allowed, required = known.allowed.any(axis=0), known.required[-1]
    wanted = np.where(allowed.T, wanted, wanted + wanted.T) * allowed
    return np.where(required | required.T, required, wanted)


def _can_be_fitted(evidence: RegressionEvidence, samples: np.ndarray) -> np.ndarray:
    """For each sample. Only causes with dozens of levels can give a family too many terms."""
    fits = np.ones(samples.shape[1], bool)
    for child in range(samples.shape[-1]):
        families, which = distinct_families(samples, child)
        fits &= np.array(list(map(evidence.can_fit, families)))[which]
    return fits
