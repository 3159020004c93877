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
from bcd_jax.mechanisms.scales import NormalScores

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
    with np.errstate(invalid="ignore"):
        found = np.where(list(map(is_ranked, effects)), marginals.max() - empty, constants) - prices
    found = np.where(np.isfinite(found), found, -np.inf)
    return found - np.nan_to_num(found[0], neginf=0), int(marginals.argmax())


def is_ranked(effect: Distribution) -> bool:
    return not isinstance(effect, Continuous) or isinstance(effect.scale, NormalScores)


def targets(
    effects: Sequence[Distribution], values: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> list[Target]:
    """For the rough, additive model. `scores` stand in for the values of a column with levels.

    That model cannot weigh a hurdle against none, so the best of each start level.
    """
    found = [_target(effect, values, scores, weights) for effect in effects]
    logs, has_hurdle = np.array([one.log_evidence for one in found]), have_hurdles(effects)
    levelled = logs - [logs[has_hurdle == own].max() for own in has_hurdle]
    return [one._replace(log_evidence=log) for one, log in zip(found, levelled, strict=True)]


def have_hurdles(effects: Sequence[Distribution]) -> np.ndarray:
    return np.array([isinstance(effect, Hurdle) for effect in effects])


def on_other_scales(
    family: Family, effects: Sequence[Distribution], rough: np.ndarray
) -> Iterator[tuple[Family, float]]:
    """Its likeliest rivals, and what each may gain. `rough` [scales] is the additive evidence."""
    has_hurdle, others = have_hurdles(effects), np.arange(len(effects)) != family.scale
    is_alike = has_hurdle == has_hurdle[family.scale]
    for scales in map(np.flatnonzero, (others & is_alike, ~is_alike)):
        if len(scales):
            best = int(scales[rough[scales].argmax()])
            change = float(rough[best] - rough[family.scale]) if is_alike[best] else 0.0
            yield from ((rival, change) for rival in family.on_scale(best))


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
