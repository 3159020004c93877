"""Whether the selected graphs fit a continuous table, and whether the table identifies them."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special

from bcd_jax._base.wording import listed, quoted
from bcd_jax.discovery.method import Task
from bcd_jax.graphs.paths import closure
from bcd_jax.mechanisms.basis import quantile_ranks
from bcd_jax.mechanisms.families import Family, as_mask, members
from bcd_jax.mechanisms.noise import Coarse

_FALSE_ALARMS = 0.01  # the chance of a warning about fit when the model is right
_LEAST_MISFIT = 0.03  # share of the residuals' variation. With many rows, any model is wrong
_MOMENTS = 4
_LEAST_CURVATURE = 3.0  # nats by which a curved mean has to beat a linear one


def check_model(task: Task, selected: Mapping[str, np.ndarray]) -> list[str]:
    """Warnings, judged by the evidence of the method `order` whichever method chose the graphs."""
    names, score = task.table.names, task.location_scale
    families = [
        Family(child, as_mask(selected["mean"][:, child]), as_mask(selected["variance"][:, child]))
        for child in range(len(names))
    ]
    most_mean, most_variance = score.most_parents
    families = [
        family
        for family in families
        if family.mean.bit_count() <= most_mean and family.variance.bit_count() <= most_variance
    ]
    fits, lines = score.fit(families), score.fit(families, curved=False)
    ranks = np.stack([quantile_ranks(column) for column in task.table.values.T])
    unaffected = ~closure(selected["any"]) & ~np.eye(len(names), dtype=bool)
    misfits, linear = [], []
    for family, fit, line in zip(families, fits, lines, strict=True):
        child, used = family.child, task.used[family.child]
        # Only the mean of a coarse column's residuals is free of its parents.
        moments = 1 if isinstance(score.children[child], Coarse) else _MOMENTS
        signals = _signals(np.asarray(fit.residuals)[used], moments)
        views: list[tuple[int, ...]] = [(i,) for i in members(as_mask(unaffected[child]))]
        views += itertools.combinations(members(family.parents), 2)
        level = _FALSE_ALARMS / max(len(views) * len(names) * moments, 1)
        shares = [_explained(signals, ranks[list(view)][:, used], level) for view in views]
        if max(shares, default=0) > _LEAST_MISFIT:
            along = " and ".join(quoted(names[other]) for other in views[np.argmax(shares)])
            misfits.append(f"{quoted(names[child])} (with {along})")
        if not family.variance and fit.log_evidence - line.log_evidence < _LEAST_CURVATURE:
            linear += [f"{quoted(names[p])} → {quoted(names[child])}" for p in members(family.mean)]
    return list(_warnings(misfits, linear))


def _warnings(misfits: list[str], linear: list[str]) -> Iterator[str]:
    if misfits:
        yield (
            f"The model fits badly: the unexplained part still varies for {listed(misfits)}. "
            "A hidden cause, mixed groups or a very sharp effect can do that. Edges at these "
            "variables may be wrong however sure they look."
        )
    if linear:
        yield (
            f"The conditions for identifiability look unmet for {listed(linear)}: the mean is "
            "linear and the variance constant. The direction then rests only on the shape of the "
            "noise, on other edges, or on prior knowledge."
        )


def _signals(residuals: np.ndarray, moments: int) -> np.ndarray:
    """Orthonormal polynomials [rows, moments] of the residuals' quantiles."""
    powers = np.polynomial.legendre.legvander(
        2 * special.ndtr(residuals.astype(float)) - 1, moments
    )
    return np.linalg.qr(powers)[0][:, 1:]


def _explained(signals: np.ndarray, ranks: np.ndarray, level: float) -> float:
    """The largest share of a signal that a grid over the ranks explains beyond chance, or 0."""
    rows = len(signals)
    bins = max(int(min(rows / 20, 36) ** (1 / len(ranks))), 2)
    cells = np.ravel_multi_index(tuple((ranks * bins).astype(int)), (bins,) * len(ranks))
    counts = np.bincount(cells)
    freedom = np.count_nonzero(counts) - 1
    share = max(np.sum(np.bincount(cells, signal) ** 2 / counts.clip(1)) for signal in signals.T)
    return share - freedom / rows if special.chdtrc(freedom, rows * share) < level else 0.0
