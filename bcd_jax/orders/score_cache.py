"""Each child's list of families, with scores that are either fitted or estimated.

The posterior is the one over graphs that are made of fitted families. Estimates only steer the
search.
"""

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from bcd_jax.graphs.knowledge import Constraints
from bcd_jax.mechanisms.families import Family, as_flags, as_mask, at_any_lag, contains, members
from bcd_jax.mechanisms.mechanism import Evidence
from bcd_jax.orders.score import Prior

# Nats below the best family of an order, beyond which one is not worth a fit. It would have a
# probability under 0.02, unless its estimate is too low.
NEGLIGIBLE = 4.0
# When a fit falls short of its estimate, the others from the same test lose this share of that
# shortfall, in proportion to what they promise. A test errs in much the same way for every column.
_SHARED_ERROR = 0.8
_OCCAM = 15.0  # nats, about what the terms of an idle parent can cost. A promise counts from there
_TWO_STEPS = 10.0  # nats, the most that is expected of two additions at once
_LAST_RESORT = -1e12  # for a smallest family that cannot be fitted, since some orders need it


class LocalScores(NamedTuple):
    """One child's families."""

    families: list[Family]
    needs: np.ndarray  # [families, N]  what has to come before the child
    log_scores: np.ndarray  # [families]
    is_fitted: np.ndarray  # [families]  or else its score is an estimate

    def allowed(self, predecessors: np.ndarray) -> np.ndarray:
        """The log scores [sets, families] when these [sets, N] come first, or -inf."""
        return np.where(contains(predecessors, self.needs), self.log_scores, -np.inf)

    def given(self, predecessors: np.ndarray) -> np.ndarray:
        """The probability of each family [sets, families] when these [sets, N] come first."""
        logs = self.allowed(predecessors)
        scores = np.exp(logs - logs.max(axis=1, keepdims=True))
        return scores / scores.sum(axis=1, keepdims=True)

    def best(self, predecessors: np.ndarray) -> list[Family]:
        """The likeliest family for each of these sets [sets, N]."""
        return [self.families[index] for index in self.allowed(predecessors).argmax(axis=1)]

    def fitted(self) -> "LocalScores":
        families = list(itertools.compress(self.families, self.is_fitted.tolist()))
        return LocalScores(families, *(field[self.is_fitted] for field in self[1:]))


class _Estimate(NamedTuple):
    source: Family  # the fitted neighbour whose score test gave it
    change: float  # of the log score from there
    distance: float  # the sizes of that change's parts. The larger, the less it can be trusted


class _FamilyList:
    """Of one child: fitted and estimated families alike, in the order in which they came."""

    def __init__(self, before: np.ndarray) -> None:
        self.fitted: dict[Family, float] = {}
        self._estimates: dict[Family, _Estimate] = {}
        self._neighbours: dict[Family, list[Family]] = {}  # of each tested family
        self._log_scores: dict[Family, float] = {}
        self._shortfalls: dict[tuple[int, int], float] = {}  # of estimates from a scale to another
        self._before, self._needs = before, np.zeros((0, len(before)), bool)
        self._arrays: LocalScores | None = None

    def is_tested(self, family: Family) -> bool:
        return family in self._neighbours

    def enter_fit(self, family: Family, log_score: float) -> None:
        self.fitted[family] = self._log_scores[family] = log_score
        self._arrays = None
        if not (old := self._estimates.pop(family, None)):
            return
        if family.scale != old.source.scale:
            scales, gain = (old.source.scale, family.scale), log_score - self.fitted[old.source]
            if family.roles == old.source.roles and old.distance > 0:
                self._shortfalls[scales] = old.distance - gain
        elif _added_role(family, old.source):
            kept = (log_score - self.fitted[old.source] + _OCCAM) / max(old.change + _OCCAM, 1)
            self._lower_those_like(family, old.source, 1 - _SHARED_ERROR * (1 - max(kept, 0.2)))

    def of_a_form(self, source: Family, family: Family, promise: float) -> _Estimate:
        """Heavy tails make another scale promise too much, by about as much in every family."""
        shortfall = self._shortfalls.get((source.scale, family.scale), 0) if promise > 0 else 0
        return _Estimate(source, promise - max(shortfall, 0), max(promise, 0))

    def enter_test(self, source: Family, estimates: Mapping[Family, _Estimate]) -> None:
        self._neighbours[source], self._arrays = list(estimates), None
        for family, new in estimates.items():
            if family not in self.fitted and self._is_better(family, new):
                self._enter_estimate(family, new)

    def arrays(self) -> LocalScores:
        if self._arrays is None:
            families = list(self._log_scores)
            new = as_flags((one.parents for one in families[len(self._needs) :]), len(self._before))
            self._needs = np.vstack([self._needs, new | self._before])
            log_scores = np.fromiter(self._log_scores.values(), float)
            is_fitted = np.fromiter(map(self.fitted.__contains__, families), bool)
            self._arrays = LocalScores(families, self._needs, log_scores, is_fitted)
        return self._arrays

    def _is_better(self, family: Family, new: _Estimate) -> bool:
        """Than the family's estimate so far: from a nearer source.

        An estimate from another scale is too rough to overrule the hope of one from its own.
        """
        if (old := self._estimates.get(family)) is None:
            return True
        if (old.source.scale == family.scale) == (new.source.scale == family.scale):
            return new.distance < old.distance
        return self.fitted[new.source] + new.change > self._log_scores[family]

    def _enter_estimate(self, family: Family, estimate: _Estimate) -> None:
        self._estimates[family] = estimate
        self._log_scores[family] = self.fitted[estimate.source] + estimate.change

    def _lower_those_like(self, family: Family, source: Family, factor: float) -> None:
        role = _added_role(family, source)
        for other in self._neighbours[source] if factor < 1 else ():
            old = self._estimates.get(other)
            if old and old.source == source and _added_role(other, source) == role:
                lowered = factor * (old.change + _OCCAM) - _OCCAM
                self._enter_estimate(other, old._replace(change=lowered))


def _added_role(family: Family, source: Family) -> str | None:
    """In which a neighbour has one parent more, if that is all that differs."""
    mean, variance = family.mean ^ source.mean, family.variance ^ source.variance
    removed = mean & source.mean | variance & source.variance
    if removed or mean.bit_count() + variance.bit_count() != 1 or family.scale != source.scale:
        return None
    return "mean" if mean else "variance"


class ScoreCache:
    """Asks for each family's evidence once, and only if the prior knowledge allows the family."""

    def __init__(
        self, evidence: Evidence, constraints: Constraints, surplus_rows: float = 0
    ) -> None:
        self.evidence, self.known = evidence, constraints
        self.columns, self.variables = constraints.allowed.shape[1:]  # with the terms, and without
        self.on_a_sample: ScoreCache | None = None  # where the search of a long table began
        self.prior = Prior(constraints, surplus_rows)
        self._allowed = [list(map(as_mask, graph.T)) for graph in constraints.allowed]
        self._required = [list(map(as_mask, graph.T)) for graph in constraints.required]
        self._lists = list(map(_FamilyList, constraints.before.T))

    def __len__(self) -> int:
        """The number of fitted families."""
        return sum(len(own.fitted) for own in self._lists)

    def renewed(self, evidence: Evidence, changed: int) -> Self:
        """For a table that differs in the `changed` columns. Fits without those are kept."""
        other = copy.copy(self)
        other.evidence = evidence
        other._lists = list(map(_FamilyList, self.known.before.T))
        for old, new in zip(self._lists, other._lists, strict=True):
            for family, log_score in old.fitted.items():
                if not family.columns & changed:
                    new.enter_fit(family, log_score)
        return other

    def smallest(self, child: int) -> Family:
        """The family with the required edges alone."""
        mean, variance, either = (graph[child] for graph in self._required)
        either &= ~(mean | variance)
        in_mean = either & self._allowed[0][child]
        return Family(child, mean | in_mean, variance | (either & ~in_mean))

    def allows(self, family: Family) -> bool:
        child, mean, variance, *_ = family
        most_mean, most_variance = self.evidence.most_parents
        needs_mean, needs_variance, needs_either = (graph[child] for graph in self._required)
        forbidden = mean & ~self._allowed[0][child] | variance & ~self._allowed[1][child]
        if needs_either:
            mean, variance = (at_any_lag(x, self.variables, self.known.lags) for x in family.roles)
        missing = (
            needs_mean & ~mean | needs_variance & ~variance | needs_either & ~(mean | variance)
        )
        mean, variance = self.prior.priced(family)
        is_small = mean.bit_count() <= most_mean and variance.bit_count() <= most_variance
        return is_small and not missing | forbidden

    def fit(self, families: Iterable[Family]) -> int:
        """Those that are new and allowed. Returns how many they were."""
        unfitted = (one for one in set(families) if one not in self._lists[one.child].fitted)
        if new := sorted(filter(self.allows, unfitted)):
            log_scores = self.prior.log_scores(new, self.evidence.log_evidence(new))
            for family, log_score in zip(new, log_scores.tolist(), strict=True):
                if log_score == -np.inf and family == self.smallest(family.child):
                    log_score = _LAST_RESORT
                self._lists[family.child].enter_fit(family, log_score)
        return len(new)

    def estimate_around(self, families: Iterable[Family]) -> None:
        """List the neighbours of these fitted families, with the scores that their tests give."""
        new = sorted(one for one in set(families) if not self._lists[one.child].is_tested(one))
        for family, tests in zip(new, self.evidence.score_tests(new), strict=True):
            estimates = {
                neighbour: _Estimate(family, change, distance)
                for neighbour, change, distance in self._neighbours(family, tests)
                if self.allows(neighbour)
            }
            own = self._lists[family.child]
            for rival, promise in self.evidence.other_forms(family):
                if self.allows(rival):
                    estimates[rival] = own.of_a_form(family, rival, promise)
            own.enter_test(family, estimates)

    def in_best_form(self, families: Sequence[Family], scales: Sequence[int]) -> list[Family]:
        """Each fitted, at least on its child's scale. One with too many parents loses some."""
        self.fit(family._replace(scale=scales[family.child]) for family in families)
        found = []
        for family in families:
            fitted = self._lists[family.child].fitted
            forms = [one for one in fitted if one.roles == family.roles]
            forms = forms or [one for one in fitted if not one.parents & ~family.parents]
            found.append(max(forms, key=fitted.__getitem__))
        return found

    def with_estimates(self) -> list[LocalScores]:
        """Of each child."""
        return [own.arrays() for own in self._lists]

    def local_scores(self) -> list[LocalScores]:
        """Of each child's fitted families."""
        return [local.fitted() for local in self.with_estimates()]

    def _neighbours(
        self, family: Family, tests: np.ndarray
    ) -> Iterator[tuple[Family, float, float]]:
        """Each with the change and the distance of its `_Estimate`."""
        child, mean, variance, *_ = family
        present = as_flags((mean, variance), self.columns)
        changes = tests + np.where(present, -1, 1) * self.prior.log_odds(child, present)
        changes = np.where(self.known.allowed[:, :, child], changes, -np.inf)
        of_mean, of_variance = changes.tolist()

        # A poor family with a parent less may be the best that some order allows. One with a
        # parent more never is.
        worth_listing = present | (changes > -NEGLIGIBLE)
        for column in np.flatnonzero(worth_listing[0]).tolist():
            change = of_mean[column]
            yield family.with_parents(mean ^ 1 << column, variance), change, abs(change)
        for column in np.flatnonzero(worth_listing[1]).tolist():
            change = of_variance[column]
            yield family.with_parents(mean, variance ^ 1 << column), change, abs(change)
        for column in members(family.parents):  # without both roles, or with the other one
            both = family.with_parents(mean ^ 1 << column, variance ^ 1 << column)
            parts = of_mean[column], of_variance[column]
            yield both, sum(parts), sum(map(abs, parts))

        # A parent's two roles may help only together, and so may two parents. Each is listed below
        # the better of its halves, and so is tried only if that disappoints.
        newcomers = np.where(present.any(axis=0), -np.inf, changes)
        best = newcomers.max(axis=0)
        hopes = best.clip(max=_TWO_STEPS) - 0.5
        for column in np.flatnonzero(newcomers[1] > 0).tolist():
            yield (
                family.with_parents(mean | 1 << column, variance | 1 << column),
                hopes[column],
                np.inf,
            )
        first, second = np.argsort(-best)[:2].tolist()
        if best[second] > 0:
            yield (
                family.with_parents(mean | 1 << first | 1 << second, variance),
                hopes[first],
                np.inf,
            )
