"""The levels a of many series, in  now = past × slopes + a + noise.

A short series' mean holds its own future, and would make each effect seem to act back on its cause
(Nickell 1981). So the levels are random effects, which may depend on where each series starts
(Wooldridge 2005). A table with one draw from their posterior is like one in which they were
measured, except that it says less.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from bcd_jax.discovery.groups import Groups

_ROUNDS = 15  # of generalised least squares, after which the slopes hardly move
_FOLDS = 10  # of the jackknife
_RIDGE = 0.1  # in rows, for columns that the others fix


class Panel(NamedTuple):
    """Complete rows, in standard units."""

    groups: Groups
    now: np.ndarray  # [rows, lines]
    past: np.ndarray  # [rows, terms]

    def levels(self, random: np.random.Generator) -> np.ndarray:
        """[groups, lines], one draw."""
        sums = _Sums.of(self, np.ones(len(self.groups.sizes), bool))
        slopes, variances, turn = sums.fitted()
        kept = sums.sizes * variances / (1 + sums.sizes * variances)
        drawn = (sums.centres - sums.means @ slopes) @ turn * kept
        drawn += random.normal(size=drawn.shape) * np.sqrt(kept / sums.sizes)
        terms = self.past.shape[1]
        return sums.means[:, terms:] @ slopes[terms:] + drawn @ np.linalg.inv(turn)

    def inflation(self, levels: np.ndarray) -> float:
        """Of a slope's variance, over what it would be if these `levels` [rows, lines] were known.

        It is large where series are short and have a long memory, which a level can pass for.
        """
        folds, terms = np.arange(len(self.groups.sizes)) % _FOLDS, self.past.shape[1]
        if len(folds) < 2 * _FOLDS:
            return 1.0
        each = [_Sums.of(self, folds != fold).fitted()[0][:terms] for fold in range(_FOLDS)]
        design = np.column_stack([self.past, levels, np.ones(len(levels))])
        inverse = np.linalg.inv(design.T @ design + _RIDGE * np.eye(design.shape[1]))
        noise = np.var(self.now - design @ (inverse @ (design.T @ self.now)), axis=0)
        known = np.outer(inverse.diagonal()[:terms], noise + 1e-6)
        ratio = max(float(np.mean((_FOLDS - 1) * np.var(each, axis=0) / known)), 1)
        return ratio + 1 - 1 / ratio  # The draw adds the share of the information that is missing.


class _Sums(NamedTuple):
    """What the fit needs of some groups."""

    sizes: np.ndarray  # [groups, 1]
    means: np.ndarray  # [groups, 2 terms + 1]  of the past, then 1, then the first past
    centres: np.ndarray  # [groups, lines]  the means of the present
    within: np.ndarray  # the products of the past and the present, less their means

    @classmethod
    def of(cls, panel: Panel, chosen: np.ndarray) -> Self:
        groups, both = panel.groups, np.hstack([panel.past, panel.now])
        means = groups.means(both)
        within = (both - means[groups.of_rows])[chosen[groups.of_rows]]
        past, centres = np.hsplit(means, [panel.past.shape[1]])
        means = np.column_stack([past, np.ones(len(past)), panel.past[groups.first]])
        return cls(groups.sizes[chosen, None], means[chosen], centres[chosen], within.T @ within)

    def fitted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slopes, the levels' variances, and the coordinates in which those hold.

        There the noise is standard and the levels are independent, so each is fitted by itself.
        """
        (count, width), lines = self.means.shape, self.centres.shape[1]
        terms, both = len(self.within) - lines, np.hstack([self.means, self.centres])
        places = np.r_[:terms, width : width + lines]
        within = _RIDGE * np.diag(np.arange(width + lines) < width)
        within[np.ix_(places, places)] += self.within
        sizes = np.unique(self.sizes)
        between = np.array([own.T @ own for own in (both[self.sizes[:, 0] == n] for n in sizes)])

        def solved(weights: np.ndarray, sides: np.ndarray) -> np.ndarray:
            products = (within + np.tensordot(weights, between, 1))[:width]
            return np.linalg.solve(products[:, :width], products[:, width:] @ sides)

        slopes = solved(np.full(len(sizes), 0.01), np.eye(lines))
        for _ in range(_ROUNDS):
            to_noise = np.vstack([-slopes[:terms], np.eye(lines)])
            noise = to_noise.T @ self.within @ to_noise / max(self.sizes.sum() - count, 1)
            left = self.centres - self.means @ slopes
            scatter = left.T @ left / max(count - terms - 1, 1)
            variances, turn = linalg.eigh(scatter, noise + 1e-6 * np.eye(lines))
            variances = (variances - np.mean(1 / self.sizes)).clip(1e-6)
            each = zip(sizes / (1 + np.outer(variances, sizes)), turn.T, strict=True)
            slopes = np.transpose([solved(*one) for one in each]) @ np.linalg.inv(turn)
        return slopes, variances, turn
