"""The search for columns of numbers that a formula gives from others.

Products, ratios and powers are sums of logarithms, and so are a rate of change plus one and the
odds of a share. So one search for sums serves them all. A strong cause can leave as little
unexplained as a formula does. What gives a formula away is that it leaves next to nothing in any
row, or nothing but rounding in most, or that its coefficients are whole.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax.tables import limits
from bcd_jax.tables.table import CONTINUOUS, Table, sampled_rows

SUM, PRODUCT, LOGARITHM = "sum", "product", "logarithm"
CHANGE, SHARE, FUNCTION = "relative difference", "share in the total", "function"

# The share of a column's spread that a sum may leave in all rows. Rounding to single precision
# stays under the first, and rounding to a few decimals under the second.
_EXACT, _NEARLY = 1e-6, 1e-3
# With fewer rows to spare than this, some combination fits by chance.
_SPARE_ROWS = 5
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
_MOST_TERMS = {SUM: 10, PRODUCT: 4, LOGARITHM: 1, CHANGE: 2, SHARE: 2}
# Columns of so many values hardly ever keep exactly the same order by chance.
_VALUES_OF_A_FUNCTION = 50
# Proposals come from least squares, which a few wild rows disturb, so they get more room.
_LEFT_BY_PROPOSAL = 0.35
# Rounding changes a number of fewer steps than this by over 1%.
_FEW_STEPS = 50
# Typing slips and noise on a product near zero may spoil the other rows.
_KEPT_ROWS = 0.9
# The upper quartile and the 95% point of a normal density, which turn quantiles into deviations.
_QUARTILE, _KEPT_POINT = 0.6745, 1.645
# These bound the cost. A formula holds in every row, so a sample shows it.
_SAMPLE_ROWS = 1000
_CHUNK_ROWS = 20_000
_PAIRED_SOURCES = 32
# Totals and differences seldom have more terms.
_PARTNERS = 6


class Relation(NamedTuple):
    form: str
    columns: tuple[int, ...]  # the one that follows from the others first
    coefficients: tuple[float, ...] = ()  # of the others, if most rows gave them
    left: float = 0.0  # the share of the first column's spread that the others leave unexplained
    exact: bool = False  # in every row that holds the columns


class _Fit(NamedTuple):
    coefficients: np.ndarray
    noise: float
    left: float


def among_numbers(table: Table, codes: Mapping[str, Sequence[float]]) -> Iterator[Relation]:
    """At most one for each column. A column that follows from others explains no further one."""
    numeric = [i for i, c in enumerate(table.columns) if c.kind == CONTINUOUS or c.amounts]
    # With the context first, a sum that ends at a context column holds no other kind.
    numeric.sort(key=lambda position: table.names[position] not in table.context)
    columns = [table.columns[i] for i in numeric]
    if len(columns) < 2 or all(column.kind != CONTINUOUS for column in columns):
        return
    rows = sampled_rows(table.weights, _SAMPLE_ROWS)
    sample = np.empty((len(numeric), len(rows)))
    standard = np.empty((len(numeric), len(table.values)))
    for place, column in enumerate(columns):
        numbers = column.as_numbers(table.values[:, numeric[place]])
        standard[place], sample[place] = _standardised(numbers), numbers[rows]
        sample[place, np.isin(sample[place], codes.get(column.name, ()))] = np.nan
    free = np.array([column.name not in table.context for column in columns])
    measured = free & [column.kind == CONTINUOUS for column in columns]
    sums, has_times = _Sums(standard, table.weights), table.times is not None
    for found in _search(sums, sample, np.unique(rows), free, measured, has_times):
        yield found._replace(columns=tuple(numeric[place] for place in found.columns))


def _search(
    sums: "_Sums",
    sample: np.ndarray,
    rows: np.ndarray,
    free: np.ndarray,
    measured: np.ndarray,
    has_times: bool,
) -> list[Relation]:
    """`sample` [N, rows] holds the table's `rows`. `free` and `measured` [N] mark columns."""
    found: dict[int, Relation] = {}
    available = np.ones(len(sample), bool)

    def record(relations: Iterable[Relation]) -> None:
        for relation in relations:
            column = relation.columns[0]
            if column not in found or relation.exact > found[column].exact:
                found[column], available[column] = relation, not free[column]

    # One factorisation finds sums of any length, among as many columns as the rows can bear.
    everywhere = np.arange(len(sums.weights))
    fullest = sums.bearable(np.argsort(-sums.observed.sum(axis=1), kind="stable"), everywhere)
    record(sums.among(fullest, everywhere))
    if len(fullest) < len(sample):
        for closest in np.argsort(-_closeness(sample), axis=1)[:, : _PARTNERS + 1]:
            record(sums.among(sums.bearable(closest, rows), rows))

    formulas = _Formulas(sample, measured)
    for form, targets, sources in formulas.scales():
        proposals = _Proposals(targets, sources)
        for column in np.flatnonzero(measured & np.isfinite(targets).any(axis=1))[::-1].tolist():
            for group in proposals.of(column, available, _MOST_TERMS[form]):
                if form == SUM and not {column, *group} <= set(fullest):
                    record(sums.among(sorted([column, *group]), rows))
                if available[[column, *group]].all():
                    record(formulas.judge(form, targets, sources, column, sorted(group)))
    if not has_times:  # Whatever only grows keeps the order of the dates.
        record(_functions(sample, measured, available))
    return list(found.values())


def _functions(
    sample: np.ndarray, measured: np.ndarray, available: np.ndarray
) -> Iterator[Relation]:
    """Columns that only rise, or only fall, along another, as a tax or a percentile does."""
    ranks = np.where(np.isnan(sample), np.nan, np.argsort(np.argsort(sample, kind="stable")))
    closeness = np.tril(_closeness(ranks), -1)
    for column in np.flatnonzero(measured & closeness.any(axis=1)).tolist():
        pair = [column, int(closeness[column].argmax())]
        own, source = sample[pair][:, ~np.isnan(sample[pair]).any(axis=0)]
        is_fine = min(len(np.unique(own)), len(np.unique(source))) >= _VALUES_OF_A_FUNCTION
        rises = ((np.diff(x[np.lexsort((x, source))]) >= 0).all() for x in (own, -own))
        if is_fine and available[pair].all() and any(rises):
            yield Relation(FUNCTION, tuple(pair))


class _Sums:
    """Judges linear relations that hold in every row, by a QR factorisation."""

    def __init__(self, standard: np.ndarray, weights: np.ndarray) -> None:
        self.standard, self.weights = standard, weights  # [N, rows] and [rows]
        self.observed = ~np.isnan(standard)

    def bearable(self, ranking: np.ndarray, rows: np.ndarray) -> list[int]:
        """As many of these columns, the first ones first, as leave enough of the rows complete."""
        group: list[int] = []
        for column in ranking.tolist():
            if self._are_enough(complete := rows[self.observed[column, rows]], len(group) + 1):
                group, rows = [*group, column], complete
        return sorted(group)

    def among(self, group: list[int], rows: np.ndarray) -> Iterator[Relation]:
        """Each column of a group that earlier ones all but determine. `rows` propose them."""
        rows = rows[self.observed[np.c_[group], rows].all(axis=0)]
        if not self._are_enough(rows, len(group)):
            return
        for found in _explained(self._triangle(group, rows), group):
            column, *sources = found.columns
            own = np.flatnonzero(self.observed[[column, *sources]].all(axis=0))
            if len(own) > len(rows):
                # What holds in the complete rows of a group may fail in the rest.
                yield from self.among([*sources, column], own)
            elif not self._may_be_chance(column, len(sources)):
                yield found

    def _are_enough(self, rows: np.ndarray, columns: int) -> bool:
        return bool(self.weights[rows].sum() >= max(limits.MIN_ROWS, columns + _SPARE_ROWS))

    def _may_be_chance(self, column: int, terms: int) -> bool:
        """Among more columns than rows, some sum matches a column that has only a few values."""
        wide = not self._are_enough(np.arange(len(self.weights)), len(self.standard))
        return wide and terms > 1 and len(np.unique(self.standard[column])) < terms + _SPARE_ROWS

    def _triangle(self, group: list[int], rows: np.ndarray) -> np.ndarray:
        """R of the QR factorisation of the columns, after a column of ones."""
        triangle: np.ndarray = np.zeros((len(group) + 1,) * 2)
        for chunk in np.array_split(rows, math.ceil(len(rows) / _CHUNK_ROWS)):
            design = np.vstack([np.ones(len(chunk)), self.standard[np.c_[group], chunk]])
            # Scaling rows keeps exact relations, and stops one shared outlier from passing for one.
            design *= np.sqrt(self.weights[chunk]) / np.abs(design).max(axis=0)
            triangle = _qr(np.vstack([triangle, design.T]))
        return triangle


def _explained(triangle: np.ndarray, group: list[int]) -> Iterator[Relation]:
    """Rᵢᵢ is the length of what the columns before the i-th leave of it."""
    spreads = np.linalg.norm(triangle[1:, 1:], axis=0)
    varies = spreads > _EXACT * np.abs(triangle[0, 1:])
    columns = np.compress(varies, group).tolist()
    triangle = _qr(triangle[1:, 1:][:, varies] / spreads[varies])
    derived: set[int] = set()
    for column in columns[1:]:
        i = columns.index(column)
        left = float(abs(triangle[i, i]))
        if left >= _NEARLY:
            continue
        # Beside its own sources, a rounded sum would get a large coefficient by chance.
        usable = [left < _EXACT or earlier not in derived for earlier in columns[:i]]
        sizes = np.abs(np.linalg.lstsq(triangle[:i, :i] * usable, triangle[:i, i])[0])
        derived.add(column)
        needed = np.flatnonzero(sizes >= min(max(10 * left, _EXACT), sizes.max()))
        yield Relation(SUM, (column, *(columns[j] for j in needed)), (), left, left < _EXACT)
        if left < _EXACT:
            # It adds nothing, and would only blur which columns explain the later ones.
            triangle = _qr(np.delete(triangle, i, axis=1))
            columns.remove(column)


def _qr(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _standardised(numbers: np.ndarray) -> np.ndarray:
    """Centred and scaled by medians, without overflow in any units."""
    numbers = np.ldexp(numbers, -np.frexp(np.nanmax(np.abs(numbers)))[1])
    some = slice(None, None, math.ceil(len(numbers) / _CHUNK_ROWS))
    numbers -= np.median(numbers[~np.isnan(numbers)][some])
    distances = np.abs(numbers)
    return np.asarray(numbers / max(np.median(distances[distances > 0][some]), 1e-150))


class _Formulas:
    """Judges formulas that hold in most rows of a sample, by least squares without the worst."""

    def __init__(self, sample: np.ndarray, measured: np.ndarray) -> None:
        sizes = np.abs(sample)
        # Squares of numbers outside this range overflow.
        sample = np.where((sizes < 1e100) & ((sizes > 1e-100) | (sizes == 0)), sample, np.nan)
        self.sample, self.steps = sample, np.where(measured, list(map(_step, sample)), 0)
        sizes, steps = np.abs(sample), self.steps[:, None]
        # A few zeros are small numbers that were rounded. Many are real, and have no logarithm.
        rounded = (steps > 0) & ((sizes == 0).mean(axis=1, keepdims=True) <= 1 - _KEPT_ROWS)
        self.logs = np.log(np.where(sizes == 0, np.where(rounded, steps / 4, np.nan), sizes))
        # The cells whose logarithms rounding has spoilt, and a quarter of them at most.
        lowest_quarter = np.quantile(np.nan_to_num(sizes), 0.25, axis=1, keepdims=True)
        self.coarse = sizes <= np.minimum(_FEW_STEPS * steps, lowest_quarter)

    def scales(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each form, with what the columns become as its results and as its sources."""
        sample, logs = self.sample, self.logs
        yield from ((SUM, sample, sample), (PRODUCT, logs, logs), (LOGARITHM, sample, logs))
        for rate in sample, sample / 100:
            odds = (1 - rate) / np.where(rate == 0, np.nan, rate)
            for form, ratio in (CHANGE, 1 + rate), (CHANGE, 1 - rate), (SHARE, odds):
                is_positive = ~(ratio < 0).any(axis=1, keepdims=True) & (ratio > 0)
                yield form, np.log(np.where(is_positive, ratio, np.nan)), logs

    def judge(
        self, form: str, targets: np.ndarray, sources: np.ndarray, column: int, group: list[int]
    ) -> Iterator[Relation]:
        involved = [column, *group]
        rows = ~self.coarse[involved].any(axis=0) | (form == SUM)
        fit = _fit(np.vstack([targets[column], sources[group]])[:, rows])
        if not fit or not _is_simple(form, fit, self.steps[involved]):
            return
        # Over a narrow range every curve is a line, and a line is judged as a sum.
        line = None if form == SUM else _fit(self.sample[involved])
        if not line or line.left > fit.left:
            yield Relation(form, tuple(involved), tuple(fit.coefficients.tolist()), fit.left)


def _is_simple(form: str, fit: _Fit, steps: np.ndarray) -> bool:
    """`steps` are those of the column, and then of its sources."""
    coefficients = fit.coefficients
    if form == SUM:
        # An error of rounding is uniform over one step.
        rounding = np.linalg.norm(steps * np.append(1, coefficients)) / np.sqrt(12)
        if fit.left <= _LEFT_BY_ROUNDING and fit.noise <= _ROUNDING_SLACK * rounding:
            return True
        total = _all_near(np.abs(coefficients), 1)
        mean = _all_near(coefficients * len(coefficients), 1)
        return fit.left <= _LEFT_BY_OTHERS and len(coefficients) > 1 and (total or mean)
    if form == LOGARITHM:
        return fit.left <= _LEFT_BY_OTHERS
    if form != PRODUCT:
        is_ratio = len(coefficients) == 2 and _all_near(np.sort(coefficients), np.array([-1, 1]))
        return fit.left <= _LEFT_BY_OTHERS and is_ratio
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


def _fit(values: np.ndarray) -> _Fit | None:
    """Of the first column of [K, rows], or None if its values are few or a source is idle."""
    values = values[:, ~np.isnan(values).any(axis=0)]
    different = np.unique(values[0])
    if len(different) < limits.MIN_ROWS + 5 * (len(values) - 2):
        return None
    if len(different) < values.shape[1]:
        # Rows that agree, as shared zeros do, fit any formula.
        as_bytes = np.ascontiguousarray(values.T + 0.0).view(f"V{8 * len(values)}")
        values = values[:, np.unique(as_bytes, return_index=True)[1]]
    values = values - _quantile(values, 0.5)[:, None]
    units = np.abs(values).max(axis=1)
    if not units.all():
        return None
    response, design = values[0], values / units[:, None]
    design[0] = 1
    kept = design
    for _ in range(3):
        solution = np.linalg.lstsq(kept @ design.T, kept @ response)[0]
        misses = np.abs(response - solution @ design)
        cutoff = _quantile(misses, _KEPT_ROWS)
        kept = design * (misses <= 2 * cutoff)
    noise = float(cutoff / _KEPT_POINT)
    spread = _quantile(np.abs(different - _quantile(different, 0.5)), 0.5) / _QUARTILE
    if np.abs(solution[1:]).min() <= max(noise, _EXACT * spread):
        return None
    return _Fit(solution[1:] / units[1:], noise, float(noise / spread))


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Along the last axis. NumPy's own takes most of a small fit's time.

    >>> np.allclose(_quantile(np.eye(4), 0.9), np.quantile(np.eye(4), 0.9, axis=-1))
    True
    """
    ordered, (below, part) = np.sort(values), divmod(share * (values.shape[-1] - 1), 1)
    return (1 - part) * ordered[..., int(below)] + part * ordered[..., int(below) + 1]


class _Proposals:
    """Picks sources from correlations alone, so that a wide table needs few fits."""

    def __init__(self, targets: np.ndarray, sources: np.ndarray) -> None:
        self.target_gaps, self.source_gaps = np.isnan(targets).mean(1), np.isnan(sources).mean(1)
        unit = _unit_vectors(sources)
        self.among, self.towards = unit @ unit.T, _unit_vectors(targets) @ unit.T
        # By chance, the best of N sources explains up to 2 log N / rows of what is left. In a
        # short table a real term may do no better, so a gain of 2% always counts.
        self.least_gain = min(2 * math.log(len(unit)) / unit.shape[1], 0.02)
        self.closest = np.abs(self.among - np.diag(np.diag(self.among))).max(axis=1)

    def of(self, column: int, available: np.ndarray, most: int) -> Iterator[list[int]]:
        """Groups of up to `most` other columns that may explain one, the smallest first."""
        others = available & (np.arange(len(available)) != column)
        if not (available[column] and others.any()):
            return
        for group, explained in self._groups(self.towards[column], others, most):
            # Gaps were filled with the mean, which no formula explains.
            gaps = self.target_gaps[column] + self.source_gaps[group].sum()
            if 1 - explained <= _LEFT_BY_PROPOSAL**2 + 2 * gaps:
                yield group

    def _groups(
        self, towards: np.ndarray, others: np.ndarray, most: int
    ) -> Iterator[tuple[list[int], float]]:
        """The best source, the best two, and then those with one more at a time, each with R²."""
        best = int(np.where(others, towards**2, -1).argmax())
        yield [best], towards[best] ** 2
        if most < 2:
            return
        # Forward selection is a Cholesky factorisation that takes the best column next.
        group, explained = [self._first_of_pair(towards, others)], 0.0
        factor, spare = np.zeros((most, len(towards))), np.ones(len(towards))
        for step in range(most):
            last, done = group[-1], factor[:step]
            factor[step] = (self.among[last] - done[:, last] @ done) / np.sqrt(spare[last])
            slope = towards[last] / np.sqrt(spare[last])
            towards, explained = towards - slope * factor[step], explained + slope**2
            if step:
                yield group, explained
            spare = np.maximum(spare - factor[step] ** 2, 1e-9)
            gains = towards**2 / spare * others
            gains[group] = 0
            if gains.max() <= (self.least_gain * max(1 - explained, 0) if step else 0):
                return
            group = [*group, int(gains.argmax())]

    def _first_of_pair(self, towards: np.ndarray, others: np.ndarray) -> int:
        """Pairs are tried, since the difference of two close columns resembles neither.

        Sources that correlate by c explain at most (r₁² + r₂²) / (1 − |c|), which ranks them.
        """
        bound = np.where(others, towards**2 / np.maximum(1 - self.closest, 1e-9), -1)
        firsts = np.argsort(-bound, kind="stable")[: min(_PAIRED_SOURCES, others.sum())]
        first, among = towards[firsts, None], self.among[firsts]
        gains = (towards - first * among) ** 2 / np.maximum(1 - among**2, 1e-9) * others
        return int(firsts[(first**2 + gains).max(axis=1).argmax()])


def _unit_vectors(values: np.ndarray) -> np.ndarray:
    """Columns [N, rows] of mean 0 and length 1, with 0 in the gaps."""
    seen, filled = ~np.isnan(values), np.nan_to_num(values)
    filled = np.ldexp(filled, -np.frexp(np.abs(filled).max(axis=1, keepdims=True))[1])
    centred = seen * (filled - (filled.sum(axis=1) / np.maximum(seen.sum(axis=1), 1))[:, None])
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-150))


def _closeness(values: np.ndarray) -> np.ndarray:
    """[N, N] The size of each correlation in the rows that hold both columns."""
    unit, seen = _unit_vectors(values), np.isfinite(values).astype(float)
    squares = np.maximum(unit**2 @ seen.T, 1e-150)
    return np.abs(unit @ unit.T) / np.sqrt(squares * squares.T) * (seen @ seen.T >= limits.MIN_ROWS)
