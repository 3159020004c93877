"""Fits that may be needed again, within a bounded memory."""

import threading

import numpy as np

from bcd_jax.mechanisms.families import Family
from bcd_jax.mechanisms.laplace import Fit

KEPT_BYTES = 300_000_000


class RecentFits:
    """A long table's rows would crowd out all else, so each fit is kept without them too."""

    def __init__(self) -> None:
        self._whole, self._brief, self._lock = _Shelf(), _Shelf(), threading.Lock()
        self.forecasts: dict[Family, np.ndarray] = {}

    def get(self, family: Family, by_row: bool) -> Fit | None:
        with self._lock:
            return (self._whole if by_row else self._brief).get(family)

    def put(self, family: Family, fit: Fit) -> None:
        nothing = fit.precision[:0]
        brief = fit._replace(residuals=nothing, slopes=nothing, information=nothing)
        with self._lock:
            self._whole.put(family, fit)
            self._brief.put(family, brief)


class _Shelf:
    """The least recently used make way for new ones."""

    def __init__(self) -> None:
        self._fits: dict[Family, Fit] = {}
        self._bytes = 0

    def get(self, family: Family) -> Fit | None:
        if family in self._fits:
            self._fits[family] = self._fits.pop(family)
        return self._fits.get(family)

    def put(self, family: Family, fit: Fit) -> None:
        if family not in self._fits:
            self._fits[family] = fit
            self._bytes += _bytes_of(fit)
        while self._bytes > KEPT_BYTES / 2:
            self._bytes -= _bytes_of(self._fits.pop(next(iter(self._fits))))


def _bytes_of(fit: Fit) -> int:
    return sum(field.nbytes for field in fit)
