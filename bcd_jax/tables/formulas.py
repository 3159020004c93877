"""Columns that a simple formula gives from others, but for rounding or a little noise.

A strong cause can leave as little unexplained as a formula does. What gives a formula away is that
its coefficients are whole numbers, or that nothing but rounding is left. Products, ratios and
powers are sums of logarithms, so one search serves them all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bcd_jax.tables import limits, linear

SUM, PRODUCT, LOGARITHM = "sum", "product", "logarithm"

# The share of a column's spread that a formula may leave. Whole exponents of several columns are
# strong evidence, so a product may leave what 1% of noise does to a body mass index. Simulators
# and instruments often add causes with unit weights, so the other forms must leave far less than
# the 0.07 of y = a + b + noise / 10.
_LEFT_BY_PRODUCT = 0.1
_LEFT_BY_OTHERS = 0.02
# If rounding explains what is left, a sum may leave more, whatever its coefficients.
_LEFT_BY_ROUNDING = 0.1
# With 100 rows, the measured share of pure rounding stays under this multiple of its expectation.
_ROUNDING_SLACK = 1.25
# Four standard errors of the exponent of height in a body mass index, with 1% noise and 500 rows.
_NEARLY_WHOLE = 0.05
_POWERS = (-3, -2, -1, -0.5, 0.5, 2, 3)
_MOST_TERMS = {SUM: 10, PRODUCT: 4, LOGARITHM: 1}
# Proposals come from least squares, which a few wild rows disturb, so they get more room.
_LEFT_BY_PROPOSAL = 0.35
# Rounding changes a number of fewer steps than this by over 1%.
_FEW_STEPS = 50
# Typing slips and noise on a product near zero may spoil the other rows.
_KEPT_ROWS = 0.9
# The upper quartile and the 95% point of a normal density, which turn quantiles into deviations.
_QUARTILE, _KEPT_POINT = 0.6745, 1.645


class Formula(NamedTuple):
    form: str
    column: int
    terms: dict[int, float]  # each source's coefficient, or its exponent in a product
    left: float  # the share of the column's spread that the formula leaves unexplained


class _Fit(NamedTuple):
    coefficients: np.ndarray
    noise: float
    left: float


def formulas(sample: np.ndarray, measured: np.ndarray, known: list[int]) -> list[Formula]:
    """At most one for each of the `measured` columns [N] of a sample [rows, N], the last first.

    The `known` columns are derived already. They, and each column found, explain no other.
    """
    sizes = np.abs(sample)
    # Squares of numbers outside this range overflow.
    sample = np.where((sizes < 1e100) & ((sizes > 1e-100) | (sizes == 0)), sample, np.nan)
    steps = np.where(measured, [_step(column) for column in sample.T], 0)
    logarithms = np.column_stack(list(map(_log_sizes, sample.T, steps)))
    coarse = np.column_stack(list(map(_near_zero, sample.T, steps)))
    scales = {
        SUM: (sample, sample),
        PRODUCT: (logarithms, logarithms),
        LOGARITHM: (sample, logarithms),
    }
    available = ~np.isin(np.arange(len(measured)), known)
    found = []
    for form, (targets, sources) in scales.items():
        search = _Search(targets, sources)
        for column in np.flatnonzero(measured & available)[::-1].tolist():
            available[column] = False
            for group in search.proposals(column, available, _MOST_TERMS[form]):
                involved = [column, *group]
                rows = ~coarse[:, involved].any(axis=1) | (form == SUM)
                fit = _fit(targets[rows, column], sources[:, group][rows])
                if fit and _is_formula(form, fit, sample[:, involved], steps[involved]):
                    terms = dict(sorted(zip(group, fit.coefficients.tolist(), strict=True)))
                    found.append(Formula(form, column, terms, fit.left))
                    break
            else:
                available[column] = True
    return found


def _is_formula(form: str, fit: _Fit, values: np.ndarray, steps: np.ndarray) -> bool:
    """`values` and `steps` are those of the column, and then of its sources."""
    coefficients = fit.coefficients
    if form == SUM:
        # An error of rounding is uniform over one step.
        rounding = np.linalg.norm(steps * np.append(1, coefficients)) / np.sqrt(12)
        if fit.left <= _LEFT_BY_ROUNDING and fit.noise <= _ROUNDING_SLACK * rounding:
            return True
        total = _all_near(np.abs(coefficients), 1)
        mean = _all_near(coefficients * len(coefficients), 1)
        return fit.left <= _LEFT_BY_OTHERS and len(coefficients) > 1 and (total or mean)
    # Over a narrow range every curve is a line, and a line is judged as a sum.
    line = _fit(values[:, 0], values[:, 1:])
    if line and line.left <= fit.left:
        return False
    if form == LOGARITHM:
        return fit.left <= _LEFT_BY_OTHERS
    if len(coefficients) == 1:
        return fit.left <= _LEFT_BY_OTHERS and any(_all_near(coefficients, p) for p in _POWERS)
    exponents = coefficients.round()
    simple = np.isin(np.abs(exponents), (1, 2, 3)).all() and _all_near(coefficients, exponents)
    return bool(fit.left <= _LEFT_BY_PRODUCT and simple)


def _all_near(coefficients: np.ndarray, whole: np.ndarray | float) -> bool:
    return bool((np.abs(coefficients - whole) <= _NEARLY_WHOLE).all())


def _step(values: np.ndarray) -> float:
    """The unit that a column was rounded to: the power of ten under its smallest difference."""
    different = np.unique(values[~np.isnan(values)])
    if len(different) < 2:
        return 0.0
    return float(10 ** np.floor(np.log10(np.diff(different).min()) + 1e-6))


def _log_sizes(values: np.ndarray, step: float) -> np.ndarray:
    """A few zeros are small numbers that were rounded. Many are real, and have no logarithm."""
    zeros = values == 0
    rounded = step > 0 and zeros.mean() <= 1 - _KEPT_ROWS
    return np.log(np.where(zeros, step / 4 if rounded else np.nan, np.abs(values)))


def _near_zero(values: np.ndarray, step: float) -> np.ndarray:
    """[rows] The cells whose logarithms rounding has spoilt, and a quarter of them at most."""
    sizes = np.abs(values)
    lowest_quarter = np.quantile(np.nan_to_num(sizes), 0.25)
    return np.asarray(sizes <= min(_FEW_STEPS * step, lowest_quarter))


def _fit(target: np.ndarray, sources: np.ndarray) -> _Fit | None:
    """Least squares without the worst rows, or None if values are few or a source is idle."""
    rows = np.column_stack([target, sources])
    # Rows that agree, as shared zeros do, fit any formula.
    rows = np.unique(rows[~np.isnan(rows).any(axis=1)], axis=0)
    different = np.unique(rows[:, 0])
    if len(different) < limits.MIN_ROWS + 5 * (sources.shape[1] - 1):
        return None
    rows -= np.median(rows, axis=0)
    units = np.abs(rows).max(axis=0)
    if not units.all():
        return None
    design, response = np.column_stack([np.ones(len(rows)), (rows / units)[:, 1:]]), rows[:, 0]
    kept = np.ones(len(rows), bool)
    for _ in range(3):
        solution = np.linalg.lstsq(design[kept], response[kept])[0]
        misses = np.abs(response - design @ solution)
        cutoff = np.quantile(misses, _KEPT_ROWS)
        kept = misses <= 2 * cutoff
    noise = float(cutoff / _KEPT_POINT)
    spread = np.median(np.abs(different - np.median(different))) / _QUARTILE
    if np.abs(solution[1:]).min() <= max(noise, linear.EXACT * spread):
        return None
    return _Fit(solution[1:] / units[1:], noise, float(noise / spread))


class _Search:
    """Picks sources from correlations alone, so that a wide table needs few fits."""

    def __init__(self, targets: np.ndarray, sources: np.ndarray) -> None:
        self.target_gaps, self.source_gaps = np.isnan(targets).mean(0), np.isnan(sources).mean(0)
        standard = _standardised(sources)
        self.among = standard.T @ standard
        self.towards = _standardised(targets).T @ standard

    def proposals(self, column: int, available: np.ndarray, most: int) -> Iterator[list[int]]:
        for group, explained in self._groups(self.towards[column] * available, available, most):
            # Gaps were filled with the mean, which no formula explains.
            gaps = self.target_gaps[column] + self.source_gaps[group].sum()
            if available[group].all() and 1 - explained <= _LEFT_BY_PROPOSAL**2 + 2 * gaps:
                yield group

    def _groups(
        self, towards: np.ndarray, available: np.ndarray, most: int
    ) -> Iterator[tuple[list[int], float]]:
        """The best source, the best two, and then those with one more at a time, each with R².

        Every pair is tried, since the difference of two close columns resembles neither.
        """
        best = int(np.abs(towards).argmax())
        yield [best], towards[best] ** 2
        if most < 2 or available.sum() < 2:
            return
        first, second = towards[:, None], towards[None]
        explained = first**2 + second**2 - 2 * first * second * self.among
        explained /= np.maximum(1 - self.among**2, 1e-9)
        explained[~(np.outer(available, available) & ~np.eye(len(towards), dtype=bool))] = -1
        group = [int(i) for i in np.unravel_index(explained.argmax(), explained.shape)]
        while True:
            inverse = np.linalg.pinv(self.among[np.ix_(group, group)], hermitian=True)
            slopes = inverse @ self.among[group]
            yield group, float(towards[group] @ inverse @ towards[group])
            spare = np.maximum(1 - (slopes * self.among[group]).sum(axis=0), 1e-9)
            gains = np.where(available, (towards - towards[group] @ slopes) ** 2 / spare, 0)
            gains[group] = 0
            if len(group) == most or not gains.any():
                return
            group = [*group, int(gains.argmax())]


def _standardised(values: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, with 0 in the gaps."""
    seen = ~np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum(seen.sum(axis=0), 1)
    centred = np.where(seen, values - means, 0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-150))
