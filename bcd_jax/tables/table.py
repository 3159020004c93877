"""The one form in which every method gets its data."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.findings import Finding
from bcd_jax.tables.limits import MAX_CELLS, MAX_ROWS

CONTINUOUS, ORDINAL, NOMINAL = COLUMN_KINDS = "continuous", "ordinal", "nominal"


class Column(NamedTuple):
    """What a variable is. One with levels has two or more, and its values are codes from 0."""

    name: str
    kind: str = CONTINUOUS
    levels: tuple[str, ...] = ()  # an ordinal column's from the lowest to the highest
    amounts: tuple[float, ...] = ()  # of an ordinal column's levels, if they are numbers
    places: tuple[int, ...] = ()  # of the levels as people see them listed, if not as the codes are

    @property
    def has_only_shares(self) -> bool:
        """Unordered levels, or two, have no mean and no spread apart from their shares."""
        return self.kind == NOMINAL or len(self.levels) == 2

    @property
    def has_order(self) -> bool:
        """Two levels are taken in the order in which they are listed."""
        return self.kind != NOMINAL or len(self.levels) == 2

    @property
    def listed_codes(self) -> np.ndarray:
        return np.argsort(self.places_of(np.arange(len(self.levels))))

    def places_of(self, values: np.ndarray) -> np.ndarray:
        """Values that rise as the levels are listed."""
        return np.array(self.places, float)[values.astype(int)] if self.places else values

    def as_numbers(self, values: np.ndarray) -> np.ndarray:
        """Its values on their own scale. Levels that are not numbers keep their codes."""
        if not self.amounts:
            return values
        return np.interp(values, np.arange(len(self.amounts)), self.amounts)


class Keys(NamedTuple):
    """The names of the columns that gave the rows their groups and their times."""

    group: str | None = None
    time: str | None = None
    has_dates: bool = False  # or else the times are plain numbers
    is_time_guessed: bool = True  # and so is to be used only if the rows depend on it
    lags: int | None = None  # the longest, if the user has given it


LAG, VOLATILITY, CALENDAR, LEVEL, SPREAD = "lag", "volatility", "calendar", "level", "spread"
SHOCK = "shock"


class Term(NamedTuple):
    """A column that the design has added, and that can only be a parent."""

    role: str  # LAG, the past VOLATILITY, CALENDAR, a group's LEVEL or SPREAD, or a date's SHOCK
    owner: int = -1  # the variable that it stems from, or the lag
    lag: int = 0
    is_anomaly: bool = False  # whether a lag is less what the calendar and the group make usual


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Finite data in which every column varies, none repeats another, and every row has a value."""

    columns: tuple[Column, ...]
    values: np.ndarray  # [rows, N] float64, NaN in the cells that are missing
    intervened: np.ndarray  # [rows, N] bool, the cells that an experimenter set
    weights: np.ndarray  # [rows] int64, how many times each row was seen; at least 1
    context: tuple[str, ...] = ()  # columns that were set from outside, and so have no causes
    notes: tuple[str, ...] = ()  # what was decided or done
    findings: tuple[Finding, ...] = ()  # what the user should look into
    sampling_weights: np.ndarray | None = None  # [rows] above 0, in any unit, as of a survey
    keys: Keys = Keys()  # noqa: RUF009  (a tuple)
    groups: np.ndarray | None = None  # [rows] codes from 0
    times: np.ndarray | None = None  # [rows] days since 1970, or numbers. NaN if missing
    # Of the last columns. Lags come first: variable j at lag k is column j + k × the variables.
    terms: tuple[Term, ...] = ()
    dates: np.ndarray | None = None  # [rows] codes, if the design allows for shocks on each
    shared: tuple[str, ...] = ()  # the variables with one value on each of those
    seen: tuple[str, ...] = ()  # the names of all columns of its source, used or not

    @classmethod
    def of(cls, columns: tuple[Column, ...], values: np.ndarray, **fields: Any) -> Self:
        """Unless `fields` say otherwise, each row was seen once and has no intervention."""
        fields.setdefault("intervened", np.zeros(values.shape, bool))
        fields.setdefault("weights", np.ones(len(values), int))
        return cls(columns, np.asarray(values, float), **fields)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def variables(self) -> int:
        """How many columns are no terms."""
        return len(self.columns) - len(self.terms)

    @property
    def lags(self) -> int:
        return max((term.lag for term in self.terms), default=0)

    @functools.cached_property
    def varying(self) -> np.ndarray:
        """[variables] bool, those that are not constant within every group."""
        values = self.values[:, : self.variables]
        if self.groups is None:
            return np.ones(self.variables, bool)
        lowest = np.full((self.groups.max() + 1, self.variables), np.nan)
        np.fmin.at(lowest, self.groups, values)
        return np.any(values > lowest[self.groups], axis=0)

    @property
    def is_shared(self) -> np.ndarray:
        return np.isin(self.names[: self.variables], self.shared)

    @property
    def varying_freely(self) -> np.ndarray:
        """[variables] bool, those of which each row says something new."""
        return self.varying & ~self.is_shared

    def levels_of(self, owner: int | None = None) -> list[int]:
        """The places of a column's levels in each group and on each date."""
        return self.places_of(LEVEL, owner) + self.places_of(SHOCK, owner)

    def places_of(self, role: str, owner: int | None = None) -> list[int]:
        """Of the terms in a role, or of those that stem from one variable."""
        terms = enumerate(self.terms, self.variables)
        return [i for i, term in terms if term.role == role and owner in (None, term.owner)]

    @property
    def kind(self) -> str:
        """Categorical without continuous variables, continuous without nominal ones, or mixed."""
        kinds = {column.kind for column in self.columns[: self.variables]}
        if CONTINUOUS not in kinds:
            return "categorical"
        return "mixed" if NOMINAL in kinds else "continuous"

    @functools.cached_property
    def observed(self) -> np.ndarray:
        """[rows, N] bool, the cells that are not missing."""
        return ~np.isnan(self.values)

    @property
    def gappy(self) -> np.ndarray:
        """[N] bool, the columns with a missing cell."""
        return ~np.asarray(self.observed.all(axis=0))

    @property
    def observations(self) -> int:
        """The number of rows, each counted as often as it was seen."""
        return int(self.weights.sum())

    @functools.cached_property
    def sampling_factors(self) -> np.ndarray:
        """[rows], scaled so that they add up to Kish's effective number of rows."""
        if self.sampling_weights is None:
            return np.ones(len(self.values))
        weights = self.sampling_weights / self.sampling_weights.max()
        return weights * weights.sum() / (weights @ weights)

    def numbers(self) -> np.ndarray:
        """The values [rows, N], with each ordinal column's amounts in place of its codes."""
        return np.column_stack(list(map(Column.as_numbers, self.columns, self.values.T)))

    def take(self, rows: np.ndarray) -> Self:
        """The rows that these indices or this mask pick."""
        names = "values", "intervened", "weights", "sampling_weights", "groups", "times", "dates"
        picked = {name: own[rows] for name in names if (own := getattr(self, name)) is not None}
        return dataclasses.replace(self, **picked)

    def written_out(self, rows: np.ndarray | bool = True) -> Self:
        """With each row, or each of this mask, repeated as often as it was seen."""
        repeats = np.where(rows, self.weights, 1)
        if repeats.sum() == len(repeats):
            return self
        if repeats.sum() > min(MAX_ROWS, MAX_CELLS // len(self.columns)):
            raise InputError(
                f"the counts add up to {repeats.sum():,} rows, which are too many to write "
                "out as this table and method need: use the counts of a sample"
            )
        repeated = self.take(np.arange(len(repeats)).repeat(repeats))
        return dataclasses.replace(repeated, weights=(self.weights // repeats).repeat(repeats))


def sampled_rows(weights: np.ndarray, size: int) -> np.ndarray:
    """The rows of at most `size` observations, always the same, as a file must read alike."""
    total = int(weights.sum())
    picked = np.random.default_rng(0).choice(total, min(size, total), replace=False)
    return np.searchsorted(weights.cumsum(), np.sort(picked), side="right")
