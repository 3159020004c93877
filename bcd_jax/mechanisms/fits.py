"""The fits of families to one complete table, made in batches on every core."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from typing import Any, TypeVar

import cachetools
import numpy as np

from bcd_jax._base.compilation import on_cpu
from bcd_jax.mechanisms import basis
from bcd_jax.mechanisms.batches import Prepared
from bcd_jax.mechanisms.between_scales import is_ranked
from bcd_jax.mechanisms.columns import ColumnModel
from bcd_jax.mechanisms.continuous import Continuous
from bcd_jax.mechanisms.families import Family, members
from bcd_jax.mechanisms.fitted import Regression
from bcd_jax.mechanisms.hurdle import Hurdle
from bcd_jax.mechanisms.laplace import Fit
from bcd_jax.mechanisms.likelihood import Distribution
from bcd_jax.mechanisms.passes import LEAST_ROOM, size_class
from bcd_jax.mechanisms.score_tests import Fitted
from bcd_jax.mechanisms.terms import MOST_TERMS, Child, Parent, Terms, family_terms, step_terms

T = TypeVar("T")

KEPT_BYTES = 200_000_000  # of recent fits
_KEPT_AT_ONCE = 24  # of those, whose score tests share their products


class Fits:
    """Recent ones are kept, which only saves time: a fit is the same whenever it is made."""

    def __init__(
        self, models: Sequence[ColumnModel], prepared: Prepared, used: np.ndarray, pool: Executor
    ) -> None:
        """`used` [N, rows] is the weight of each row for each child."""
        self._models, self.prepared, self._used, self._pool = models, prepared, used, pool
        self.parents = self._as_parents(range(len(models)))
        self._recent = cachetools.LRUCache[Family, Fit](
            KEPT_BYTES, getsizeof=lambda fit: sum(field.nbytes for field in fit)
        )

    def each(
        self,
        families: Sequence[Family],
        keep: Callable[[Family, Fit], T],
        curved: bool = True,
        by_row: bool = True,
    ) -> list[T | None]:
        """What `keep` takes from each family's fit, or None for one with too many terms.

        Args:
            keep: Whole fits would fill the memory with their rows.
            curved: Whether means are more than linear.
            by_row: Whether `keep` needs what a fit has for each row.
        """
        return self.in_batches(families, functools.partial(map, keep), curved, by_row)

    def in_batches(
        self,
        families: Sequence[Family],
        keep: Callable[[list[Family], list[Fit]], Iterable[T]],
        curved: bool = True,
        by_row: bool = True,
    ) -> list[T | None]:
        """As `each`, with a `keep` that takes a batch."""
        recent = {} if not curved or (by_row and self.is_long) else self._recent
        kept: dict[Family, T] = {}
        cached = [family for family in dict.fromkeys(families) if family in recent]
        for start in range(0, len(cached), _KEPT_AT_ONCE):
            batch = cached[start : start + _KEPT_AT_ONCE]
            kept.update(zip(batch, keep(batch, [recent[one] for one in batch]), strict=True))
        terms = {f: self._terms(f, self.parents, curved) for f in families if f not in kept}

        def run(batch: list[Family]) -> list[tuple[Family, Fit, T]]:
            fits = self.prepared.fit(self._used, batch, [terms[family] for family in batch])
            return list(zip(batch, map(self._to_cache, fits), keep(batch, fits), strict=True))

        for found in self._pool.map(run, self._batches(terms)):
            for family, fit, kept[family] in found:
                if curved:
                    self._recent[family] = fit
        return [kept.get(family) for family in families]

    def effect(self, family: Family) -> Distribution:
        return self._models[family.child].effects[family.scale]

    def with_terms(self, family: Family, fit: Fit) -> Fitted:
        return Fitted(family, self._terms(family, self.parents).without_padding(), fit)

    def _to_cache(self, fit: Fit) -> Fit:
        """A long table's rows would crowd out all else."""
        if not self.is_long:
            return fit
        nothing = fit.precision[:0]
        return fit._replace(
            densities=nothing, residuals=nothing, slopes=nothing, information=nothing
        )

    def _batches(self, terms: dict[Family, Terms]) -> list[list[Family]]:
        """Of families that share a program. The slowest go first, so no core waits at the end."""
        alike: dict[Any, list[Family]] = {}
        for family, own in terms.items():
            if own.real <= MOST_TERMS:
                likelihood = type(self.effect(family)).__name__
                # An accelerator is better off with one full batch than with smaller matrices.
                size = size_class(own) if on_cpu() else 0
                alike.setdefault((len(own.group), size, likelihood), []).append(family)
        batches = []
        for (capacity, *_), families in sorted(alike.items(), reverse=True):
            size = self.prepared.batch_size(capacity)
            batches += [families[start : start + size] for start in range(0, len(families), size)]
        return batches

    @property
    def is_long(self) -> bool:
        return self.prepared.rows > 2 * LEAST_ROOM

    def _as_parents(self, columns: Sequence[int]) -> dict[int, Parent]:
        """Their places in a basis that holds just these columns."""
        causes = [self._models[column].cause for column in columns]
        places = zip(columns, basis.first_rows(causes), causes, strict=True)
        return {column: Parent(row, cause.shape) for column, row, cause in places}

    def _terms(self, family: Family, parents: dict[int, Parent], curved: bool = True) -> Terms:
        roles = self._accompanied(family).roles
        mean, variance = ([parents[i] for i in members(mask)] for mask in roles)
        effect = self.effect(family)
        is_scored = isinstance(effect, Continuous) and is_ranked(effect)
        child = Child(effect.classes, isinstance(effect, Hurdle), is_scored)
        steps = [term for step in family.steps for term in step_terms(step, parents)]
        return family_terms(mean, variance, child, steps, curved)

    def _accompanied(self, family: Family) -> Family:
        for parent in members(family.mean):
            if companions := self._models[parent].companions:
                family = family.with_mean_parents(companions)
        return family

    def mechanism(self, family: Family, fit: Fit) -> Regression | None:
        if not np.isfinite(fit.log_evidence):
            return None
        family = self._accompanied(family)
        parents = members(family.parents)
        terms = self._terms(family, self._as_parents(parents)).without_padding()
        return Regression(
            Family(family.child, *family.roles),
            tuple(self._models[parent].cause for parent in parents),
            self.effect(family),
            terms.factors,
            terms.predictor,
            terms.cuts,
            np.array(fit.coefficients[: terms.real]),
            np.asarray(fit.root),
            np.array(fit.noise_ratios),
        )
