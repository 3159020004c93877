"""Every column, ranked by how far it can move an outcome's mean and its spread."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bcd_jax._base.findings import Finding
from bcd_jax.effects import lasting
from bcd_jax.effects.identification import obstacle
from bcd_jax.effects.measures import TAIL, Curve, Estimate, Measures, Mixture, turn
from bcd_jax.effects.model import LazyEvidence, Model
from bcd_jax.effects.rows import Rows
from bcd_jax.effects.study import Study
from bcd_jax.effects.treatment import Treatment
from bcd_jax.graphs.metrics import SURE
from bcd_jax.tables.limits import FEW_VALUES

_SHARES = np.linspace(0.1, 0.9, 6)  # of the rows, below each value that is tried
_TRIALS = 2000  # which fix a 95% point to about 2%


def drivers(
    random: np.random.Generator,
    model: Model,
    completed: Sequence[Rows],
    evidence: LazyEvidence,
    outcome: int,
    findings: tuple[Finding, ...],
    by_spread: bool,
) -> pd.DataFrame:
    """A size counts as far as its cause may come first. The probability of a path breaks ties."""
    causes = (Treatment(model, index) for index in range(model.table.variables) if index != outcome)
    rows = [
        _row(random, model, completed, evidence, treatment, outcome, findings)
        for treatment in causes
    ]
    fullest = max(rows, key=len)
    table = pd.DataFrame(rows, columns=list(fullest)).set_index("cause")
    figures = table.reindex(columns=["mean_change", "sd_ratio"])
    sizes = np.log(figures["sd_ratio"]) if by_spread else figures["mean_change"]
    sizes = sizes.abs() * (1 - table["reverse_probability"])
    return table.iloc[np.lexsort([-table["path_probability"], -sizes])]


def _row(
    random: np.random.Generator,
    model: Model,
    completed: Sequence[Rows],
    evidence: LazyEvidence,
    treatment: Treatment,
    outcome: int,
    findings: tuple[Finding, ...],
) -> dict[str, Any]:
    """The cause is moved between the two of its values that differ most, so no bend is missed."""
    points = _usual_values(treatment)
    edge, column = (treatment.index, outcome), model.as_outcome(outcome)
    if model.table.lags and model.table.varying[list(edge)].all():
        reverse = lasting.reverse_probability(model, *edge)
        about = model, completed, evidence(), edge, points, model.usual_horizon
        mixture: Mixture = [(1, lasting.responses(random, *about)[-1])]
    else:
        study = Study(model, completed, *edge, points, points[[0, -1]])
        reverse, mixture = study.order.reverse_probability, _mixture(study, findings)
    row: dict[str, Any] = {"cause": treatment.column.name}
    chances = {
        "path_probability": model.graphs.path_probability(treatment.index, outcome),
        "reverse_probability": reverse,
    }
    if not mixture:
        return row | {"sign": "not identified"} | chances
    found = Measures.along(mixture, len(points))
    widened = [(share, one.mapped(partial(_for_any_pair, random))) for share, one in mixture]
    curve, level = mixture[0][1].mean, None
    if column.has_only_shares and not column.amounts:
        shares = [one for one in found.each(column) if one.level]
        # Of two, the later.
        level = max(reversed(range(len(shares))), key=lambda i: _range(shares[i].draws).round(9))
        row["level"], found = shares[level].level, found._replace(mean=shares[level].draws)
        curve = mixture[0][1].shares[level]

    for index, (name, stem) in enumerate([("mean_change", "mean"), ("sd_ratio", "sd")]):
        if (draws := found[index]) is not None:
            ends = np.sort(np.median(draws, axis=0).argsort(kind="stable")[[0, -1]])
            changes = Measures.changes(widened, *ends)
            own = changes[index] if index or level is None else np.asarray(changes.shares)[:, level]
            row[name], row[f"{stem}_low"], row[f"{stem}_high"] = Estimate.of(np.asarray(own))
            row[f"{stem}_from"], row[f"{stem}_to"] = map(treatment.shown, points[ends])
    assert curve is not None
    return row | {"sign": _sign(treatment, row, turn(curve) is not None)} | chances


def _for_any_pair(random: np.random.Generator, curve: Curve) -> Curve:
    """With an error so large that the intervals of all pairs of points hold at once."""
    points = np.eye(len(curve.centre))
    if len(points) == 2:
        return curve
    contrasts = np.array([b - a for a, b in itertools.combinations(points, 2)])
    sizes, directions = np.linalg.eigh(curve.covariance)
    errors = random.normal(size=(_TRIALS, len(points))) * np.sqrt(sizes.clip(0)) @ directions.T
    standard = errors @ contrasts.T / (curve.errors(contrasts) / curve.size).clip(1e-12)
    factor = np.quantile(np.abs(standard).max(axis=1), 1 - 2 * TAIL) / -special.ndtri(TAIL)
    return curve._replace(size=curve.size * max(factor, 1))


def _range(draws: np.ndarray) -> np.float64:
    return np.ptp(np.median(draws, axis=0))


def _mixture(study: Study, findings: tuple[Finding, ...]) -> Mixture:
    """A column that surely comes after the outcome does nothing to it."""
    if blocked := obstacle(study, findings):
        return [(1, blocked.response)] if blocked.response else []
    if study.is_ruled_out or study.order.reverse_probability > SURE:
        return [(1, study.estimated(None, []).response.flat())]
    return study.mixture([study.estimated(None, one.columns) for one in study.sets])


def _sign(treatment: Treatment, row: dict[str, Any], turns: bool) -> str:
    if row["mean_low"] <= 0 <= row["mean_high"]:
        return "unclear"
    if not treatment.column.has_order:
        return "unordered"
    return "non-monotone" if turns else "positive" if row["mean_change"] > 0 else "negative"


def _usual_values(treatment: Treatment) -> np.ndarray:
    if not treatment.column.has_order:
        return treatment.commonest(FEW_VALUES)
    points = treatment.at_shares(_SHARES)
    return points if len(points) > 1 else treatment.usual_pair()
