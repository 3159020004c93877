"""How the evidence of a column on one scale compares with that on another.

A density on a simple scale has the log slope of its transformation. Ranks and normal scores have
none, and are fitted to the column by their construction. So a family on those has the evidence

    the column's best evidence without parents, on any scale
    + what the family gains over no parents, on its own

A column without parents then always has its best marginal, which may be a spline. Otherwise an
oddly shaped one would gain more from parents than they explain, and draw edges towards itself.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from bcd_jax.mechanisms.additive import Target
from bcd_jax.mechanisms.continuous import Continuous
from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.hurdle import Hurdle
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.marginal import Marginal
from bcd_jax.mechanisms.negative_binomial import NegativeBinomial
from bcd_jax.mechanisms.scales import NormalScores, log_marginal_of_counts

_USUAL, _HURDLES, _COUNTS = range(3)
_OF_COUNTING = 40.0  # nats that are hoped for from a model of counts, so that it is tried
_BOUND = 4  # standard deviations. Least squares would otherwise make too much of a long tail


def offsets(
    effects: Sequence[Distribution], empty: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, int]:
    """What each scale adds to the log evidence of a fit, and which gives the best marginal.

    `empty` [scales] is that of the fits without parents. The first scale adds nothing.
    """
    constants, prices = np.full(len(effects), -np.inf), np.zeros(len(effects))
    for index, effect in enumerate(effects):
        if isinstance(effect, Continuous):
            constants[index] = effect.log_constant(values) @ weights + effect.scale.log_occam
            prices[index] = effect.scale.price
    marginals = np.nan_to_num(empty + constants, nan=-np.inf, neginf=-np.inf)
    best, counts = marginals.max(), _sorts(effects) == _COUNTS
    if counts.any() and len((marginal := Marginal.of(values, weights)).values) > 3:
        # A density can peak at each small count, and so beat every real distribution.
        best = max(log_marginal_of_counts(marginal), *marginals[counts])
        constants = np.fmin(constants, best - empty)
    with np.errstate(invalid="ignore"):
        found = np.where(list(map(is_ranked, effects)), best - empty, constants) - prices
    found = np.where(np.isfinite(found), found, -np.inf)
    return found - np.nan_to_num(found[0], neginf=0), int(marginals.argmax())


def is_ranked(effect: Distribution) -> bool:
    return not isinstance(effect, Continuous) or isinstance(effect.scale, NormalScores)


def targets(
    effects: Sequence[Distribution], values: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> list[Target]:
    """For the rough, additive model. `scores` stand in for the values of a column with levels.

    That model cannot weigh a hurdle against none, so the best of each start level. It cannot see
    the noise of counting at all, so no search starts from a model of that.
    """
    found = [_target(effect, values, scores, weights) for effect in effects]
    logs, sorts = np.array([one.log_evidence for one in found]), _sorts(effects)
    levelled = logs - [logs[sorts == own].max() for own in sorts]
    levelled -= weights.sum() * (sorts == _COUNTS)
    return [one._replace(log_evidence=log) for one, log in zip(found, levelled, strict=True)]


def _sorts(effects: Sequence[Distribution]) -> np.ndarray:
    """Within each, the rough model can compare scales."""
    sorts = {Hurdle: _HURDLES, NegativeBinomial: _COUNTS}
    return np.array([sorts.get(type(effect), _USUAL) for effect in effects])


def on_other_scales(
    family: Family, effects: Sequence[Distribution], rough: np.ndarray
) -> Iterator[tuple[Family, float]]:
    """Its likeliest rivals, and what each may gain. `rough` [scales] is the additive evidence."""
    sorts, others = _sorts(effects), np.arange(len(effects)) != family.scale
    for sort in np.unique(sorts[others]):
        scales = np.flatnonzero(others & (sorts == sort))
        best = int(scales[rough[scales].argmax()])
        change = _OF_COUNTING * (sort == _COUNTS)
        if sort == sorts[family.scale]:
            change = rough[best] - rough[family.scale]
        yield from ((rival, float(change)) for rival in family.on_scale(best))


def _target(
    effect: Distribution, values: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> Target:
    numbers, has_density, log_evidence = scores, np.ones(len(values), bool), 0.0
    if isinstance(effect, Continuous):
        has_density = effect.has_density(values)
        numbers = effect.scale.standard(values).clip(-_BOUND, _BOUND)
        log_evidence = effect.log_constant(values) @ weights
        log_evidence += effect.scale.log_occam - effect.scale.price
    if isinstance(effect, Hurdle):
        numbers = numbers * has_density
    centred = numbers - np.average(numbers, weights=weights)
    variance = np.average(centred**2, weights=weights) + 1e-12
    log_evidence -= (weights @ has_density) * np.log(variance) / 2
    return Target(centred / np.sqrt(variance), log_evidence)
