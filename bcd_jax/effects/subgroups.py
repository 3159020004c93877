"""An effect within each level or quartile of a column, and whether those effects differ."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted
from bcd_jax.effects.measures import Change, Curve, Estimate, Measures, Mixture
from bcd_jax.effects.study import Study
from bcd_jax.effects.treatment import Treatment
from bcd_jax.graphs.paths import descendants
from bcd_jax.tables.limits import FEW_VALUES
from bcd_jax.tables.sheet import MANY_ROWS

_QUARTILES = np.array([0.25, 0.5, 0.75])


class Subgroup(NamedTuple):
    """One with too few rows at A or at B has no figures."""

    name: str
    rows: int
    mean_change: Estimate | None
    sd_ratio: Estimate | None
    share_changes: dict[str, Estimate]


class Subgroups(NamedTuple):
    column: str
    groups: tuple[Subgroup, ...]
    p_value: float  # for no difference in the change of the mean, or of any share


def check_by(study: Study, by: int) -> None:
    names, cause = study.model.table.names, study.cause
    if by in (cause, study.outcome):
        raise InputError(f"`by` names {quoted(names[by])}, which is in the question: name another")
    follows = descendants(study.order.edges, cause) | descendants(study.order.edges, study.outcome)
    if study.model.known.before[cause, by] or follows[:, by].mean() > 0.5:
        raise InputError(
            f"`by` names {quoted(names[by])}, which seems to come after {quoted(names[cause])}, so "
            "its groups would not be comparable: if it comes first, say so in the knowledge"
        )


def subgroups(random: np.random.Generator, study: Study, by: Treatment) -> Subgroups:
    """Each is estimated from its own rows alone, so that their errors are independent."""
    found, contrasts = [], []
    for name, chosen in _groups(by, study.model.as_observed.values[:, by.index]):
        change = Change(None, None, {})
        if _has_both_values(study, chosen):
            sets = (sorted({*one.columns, by.index}) for one in study.sets)
            mixture = study.mixture([study.estimated(random, one, chosen) for one in sets])
            change = Change.of(study.column, Measures.changes(mixture, *study.pair))
            contrasts.append(_contrasts(study, mixture))
        found.append(Subgroup(name, int(study.model.counts @ chosen), *change))
    if len(contrasts) < 2:
        raise InputError(
            f"fewer than two groups of {quoted(by.column.name)} have rows at both values of the "
            "cause: give other `values`, or another column as `by`"
        )
    return Subgroups(by.column.name, tuple(found), _p_value(*np.transpose(contrasts, (1, 0, 2))))


def _groups(by: Treatment, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A row in which the column is missing is in none."""
    if by.column.levels and (not by.column.has_order or len(by.column.levels) <= FEW_VALUES):
        for code in by.commonest(FEW_VALUES):
            yield str(by.shown(code)), values == code
        return
    cuts = [cut for cut in by.at_shares(_QUARTILES) if cut < np.nanmax(values)]
    words = [by.column.levels[int(cut)] if by.column.levels else f"{cut:.10g}" for cut in cuts]
    names = [f"over {low}, up to {high}" for low, high in itertools.pairwise(words)]
    names = [f"up to {words[0]}", *names, f"over {words[-1]}"] if words else []
    for name, (low, high) in zip(names, itertools.pairwise([-np.inf, *cuts, np.inf]), strict=False):
        yield name, (values > low) & (values <= high)


def _has_both_values(study: Study, chosen: np.ndarray) -> bool:
    """For a number, rows on both sides of the middle between A and B."""
    rows = study.rows.within(chosen)
    is_level = not study.model.columns[study.cause].has_order
    sides = np.sign(study.treated - (0 if is_level else 0.5))
    counts = [rows.observations @ ((sides == side) & (rows.weights > 0)) for side in (-1, 1)]
    return bool(min(counts) >= MANY_ROWS and rows.population.any())


def _contrasts(study: Study, mixture: Mixture) -> np.ndarray:
    """[3, measures]: the changes under the likeliest set, their errors and their freedom."""
    _, response = mixture[0]
    curves: list[Curve] = [response.mean] if response.mean else list(response.shares)
    contrast = np.diff(np.eye(len(study.points))[study.pair], axis=0)
    return np.transpose([(*contrast @ c.centre, *c.errors(contrast), c.freedom) for c in curves])


def _p_value(changes: np.ndarray, errors: np.ndarray, freedom: np.ndarray) -> float:
    """Welch's (1951) test of equal means, over [groups, measures], with Bonferroni's bound."""
    size, groups = errors.max(axis=0).clip(1e-300), len(changes)
    changes, weights = changes / size, 1 / (errors / size).clip(1e-9) ** 2
    shares = weights / weights.sum(axis=0)
    between = np.sum(weights * (changes - np.sum(shares * changes, axis=0)) ** 2, axis=0)
    doubt = np.sum((1 - shares) ** 2 / freedom, axis=0) / (groups**2 - 1)
    ratio = between / (groups - 1) / (1 + 2 * (groups - 2) * doubt)
    return float(min(special.fdtrc(groups - 1, 1 / (3 * doubt), ratio).min() * len(size), 1))
