"""Findings about columns that are usable, but are probably not what was meant."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables.cells import RawColumn, is_number
from bcd_jax.tables.gaps import GAP_LEVEL
from bcd_jax.tables.kinds import DATE_OR_TIME
from bcd_jax.tables.sheet import Places, Remarks, RowMetadata, all_listed
from bcd_jax.tables.table import NOMINAL, Column, Table, sampled_rows

_TARGET_NAMES = {"int", "intervention", "target"}
# The years 2001 to 2033 in Unix time.
_UNIX_SECONDS = (1e9, 2e9)
_LIKE_MISSING = {".", "-", "--", "–", "—", "na", "n.a.", "null", "missing", "unknown", "\\n"}
# Programs write these for a missing value, even among text.
_NULLS = {".", "null", "\\N"}

# The chance of calling noise significant anywhere in a table, shared among its pairs of columns.
_FALSE_ALARMS = 0.01
# Three labels fall in a monotone order one time in three, and cannot turn twice.
_LEAST_LEVELS = 4
# The share of a profile that a line must explain. For four labels in random order, the cosine
# between profile and line is uniform, so one profile in twenty passes; a pair needs two.
_STRAIGHT = 0.9
# A pattern that this many rows cannot show is too weak to matter, and the cost stays bounded.
_SAMPLE_ROWS = 5000


def check(table: Table, columns: list[RawColumn], rows: RowMetadata, remarks: Remarks) -> None:
    # Rows in which each value so far is found in no other row, or is its column's name.
    strange = np.ones(len(table.values), bool)
    for column, cells, values in zip(table.columns, columns, table.values.T, strict=True):
        guess = None if column.name in table.context else _purpose(column, cells, table, rows)
        if guess:
            said = f"{quoted(column.name)} looks like {guess}, yet was used as a variable."
            remarks.warn("suspect_column", said, column.name)
        if not column.levels:
            strange &= cells.missing
            continue
        # A gap gets the code after the last level's.
        codes = np.where(cells.missing, len(column.levels), values).astype(np.intp)
        counts = np.bincount(codes, table.weights)[: len(column.levels)]
        strange &= np.append((counts == 1) | (np.array(column.levels) == column.name), True)[codes]
        if cells.text is not None:
            for said in _odd_levels(column, codes, counts, rows.places):
                remarks.warn("suspect_value", said, column.name)
    if strange.any():
        remarks.warn(
            "suspect_layout",
            f"Nothing in {rows.places.of(strange)} occurs in the other rows. "
            "Delete it if it is a header, units, totals or a footnote.",
        )


def _purpose(column: Column, cells: RawColumn, table: Table, rows: RowMetadata) -> str | None:
    """What a column is for, if it describes the rows and not what was measured."""
    if cells.text is not None:
        return "dates or timestamps" if all(map(DATE_OR_TIME.match, column.levels or " ")) else None
    low, high = np.nanmin(cells.numbers), np.nanmax(cells.numbers)
    width = len(table.columns)
    if cells.whole and cells.name.lower() in _TARGET_NAMES and low >= 0 and high < width:
        return "a column of intervention targets"
    never_repeats = cells.distinct == rows.count(~cells.missing)
    if never_repeats and cells.whole and high == low + cells.distinct - 1:
        return "row numbers"
    numbers = cells.numbers[~cells.missing]
    before, after = numbers[:-1], numbers[1:]
    first, last = _UNIX_SECONDS
    unix = any(first <= low / unit and high / unit <= last for unit in (1, 1e3, 1e6, 1e9))
    if unix and (after >= before).all():
        return "timestamps"
    if never_repeats and ((after > before).all() or (after < before).all()):
        return "row numbers or timestamps (it changes in the same direction in every row)"
    return None


def _odd_levels(
    column: Column, codes: np.ndarray, counts: np.ndarray, places: Places
) -> Iterator[str]:
    """Levels that may be slips of typing or of layout."""
    name, labels = quoted(column.name), column.levels

    def level(code: int) -> str:
        return places.mention(quoted(labels[code]), codes == code)

    words = [i for i, label in enumerate(labels) if not is_number(label) and label != GAP_LEVEL]
    marks = all(labels[i].casefold() in _LIKE_MISSING for i in words)
    rare = 20 * counts[words].sum() <= counts.sum()
    if words and any(map(is_number, labels)) and (rare or marks):
        yield (
            f"{name} holds numbers but for {level(words[0])}, which was read as a level of its "
            "own. If it marks a missing value, give it as --missing."
        )
    elif programs := [code for code, label in enumerate(labels) if label in _NULLS]:
        yield (
            f"{name} has {level(programs[0])} as a level. If it marks a missing value, give it as "
            "--missing."
        )
    if twins := _twins(labels, counts):
        yield f"Two levels of {name} look alike but stay apart: {listed(map(level, twins))}."
    if broken := [code for code, label in enumerate(labels) if "\n" in label]:
        yield (
            f"{name} has a line break inside its cell in {places.of(codes == broken[0])}. "
            "Check for a stray quote."
        )


def _twins(labels: tuple[str, ...], counts: np.ndarray) -> tuple[int, ...]:
    """Two levels that differ only in form, or by an addition that occurs in a single row."""
    plain = ["".join(unicodedata.normalize("NFKC", label).casefold().split()) for label in labels]
    for i, j in itertools.permutations(range(len(labels)), 2):
        added = counts[j] == 1 < counts[i] and len(plain[i]) > 2 and plain[i] in plain[j]
        if plain[i] == plain[j] or (added and not is_number(labels[j])):
            return i, j
    return ()


class _Profile(NamedTuple):
    """Of one column. Each array is [its levels, other columns]."""

    counts: np.ndarray
    means: np.ndarray  # of ranks, which are centred and have variance 1
    variances: np.ndarray  # within a level, and no less than within all levels pooled


def check_kinds(table: Table, guessed: Sequence[str], remarks: Remarks) -> None:
    """`guessed` are the columns of a few whole numbers, which all have the same kind."""
    positions = [table.names.index(name) for name in guessed]
    doubtful = [i for i in positions if len(table.columns[i].levels) >= _LEAST_LEVELS]
    if not doubtful:
        return
    sample = table.values[sampled_rows(table, _SAMPLE_ROWS)]
    if table.columns[doubtful[0]].kind == NOMINAL:
        graded = [i for i in positions if len(table.columns[i].levels) > 2]
        _check_for_ratings(table, sample, graded, remarks)
    else:
        _check_for_labels(table, sample, doubtful, remarks)


def _check_for_ratings(
    table: Table, sample: np.ndarray, graded: list[int], remarks: Remarks
) -> None:
    ranks = _ranks(sample[:, graded])
    chance = _FALSE_ALARMS / len(graded) ** 2
    shares = np.array([_straightness(_profile(sample[:, i], ranks), chance) for i in graded])
    np.fill_diagonal(shares, np.nan)
    associated = ~np.isnan(shares) | ~np.isnan(shares.T)
    straight = (shares >= _STRAIGHT) & (shares.T >= _STRAIGHT)
    # The table is judged as a whole first, since among many labels a pair lines up by chance.
    if 2 * straight.sum() <= associated.sum():
        return
    mostly = 2 * straight.sum(axis=1) > associated.sum(axis=1)
    columns = [table.columns[i] for i in np.array(graded)[mostly]]
    if names := [column.name for column in columns if len(column.levels) >= _LEAST_LEVELS]:
        remarks.warn(
            "unsure_kind",
            f"The numbers in {all_listed(map(quoted, names))} were read as labels, but other "
            "columns rise or fall steadily with them, as with ratings. If they have an order, "
            "use --ordinal, which finds such edges from fewer rows, or --kind continuous if "
            "every column is a rating or an amount.",
            *names,
            figure=float(straight.sum() / associated.sum()),
        )


def _check_for_labels(
    table: Table, sample: np.ndarray, doubtful: list[int], remarks: Remarks
) -> None:
    ordered = [i for i, c in enumerate(table.columns) if c.kind != NOMINAL or len(c.levels) == 2]
    ranks = _ranks(sample[:, ordered])
    threshold = -NormalDist().inv_cdf(_FALSE_ALARMS / (len(doubtful) * len(ordered)))
    for position in doubtful:
        zigzags = _zigzag(_profile(sample[:, position], ranks))
        if zigzags.max() > threshold:
            name, other = table.names[position], table.names[ordered[zigzags.argmax()]]
            remarks.warn(
                "suspect_column",
                f"The numbers in {quoted(name)} were read as ordered, but {quoted(other)} goes up "
                "and down along them, as with labels. If they have no order, use --nominal.",
                name,
                figure=float(zigzags.max()),
            )


def _ranks(values: np.ndarray) -> np.ndarray:
    """[3, rows, N] The powers 0, 1 and 2 of mid-ranks with mean 0 and variance 1; 0 in the gaps.

    Among ranks, outliers and skew do not pass for a pattern.
    """
    ranks = np.full(values.shape, np.nan)
    for column, ranked in zip(values.T, ranks.T, strict=True):
        seen = ~np.isnan(column)
        _, codes, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        if len(counts) > 1:
            middles = (counts.cumsum() - counts / 2)[codes]
            ranked[seen] = (middles - middles.mean()) / middles.std()
    return np.nan_to_num([~np.isnan(ranks), ranks, ranks**2])


def _profile(codes: np.ndarray, ranks: np.ndarray) -> _Profile:
    at_level = (codes == np.arange(np.nanmax(codes, initial=0) + 1)[:, None]).astype(float)
    counts, sums, squares = at_level @ ranks
    means = sums / np.maximum(counts, 1)
    squares -= counts * means**2
    spare = np.maximum(counts - 1, 0)
    # One more observation of variance 1 keeps a level of few rows from looking precise.
    pooled = (squares.sum(axis=0) + 1) / (spare.sum(axis=0) + 1)
    return _Profile(counts, means, np.maximum((squares + 1) / (spare + 1), pooled))


def _straightness(profile: _Profile, chance: float) -> np.ndarray:
    """[other columns] The share of each profile that a line explains; NaN if it may be flat.

    The sum of squares between levels is χ² with K − 1 degrees of freedom if the profile is flat
    (Kruskal and Wallis). A line in the levels' ranks takes one, and noise adds K − 2 to the rest.
    """
    from scipy import special

    counts = profile.counts
    total = np.maximum(counts.sum(axis=0), 1)
    means = profile.means - (counts * profile.means).sum(axis=0) / total
    places = counts.cumsum(axis=0) - counts / 2 - total / 2
    between = (counts * means**2).sum(axis=0)
    line = (counts * places * means).sum(axis=0) ** 2 / np.maximum((counts * places**2).sum(0), 1)
    degrees = np.maximum(np.count_nonzero(counts, axis=0) - 1, 1)
    significant = between > special.chdtri(degrees, chance)
    return np.where(significant, line / np.maximum(between - (degrees - 1), 1), np.nan)


def _zigzag(profile: _Profile) -> np.ndarray:
    """[other columns] The z-score of the weakest step in the clearest rise, fall and rise.

    Or fall, rise and fall. A trend or a single peak, which amounts often give, lacks one of the
    three steps, so that step's z-score is noise.
    """
    counts, means, variances = profile
    errors = np.where(counts > 0, variances / np.maximum(counts, 1), np.inf)
    rises = (means[None] - means[:, None]) / np.sqrt(errors[None] + errors[:, None])  # [from, to]
    forward = np.triu(np.ones((len(means),) * 2, bool), 1)[..., None]
    clearest = np.zeros(means.shape[1])
    for signs in (1, -1, 1), (-1, 1, -1):
        weakest = np.full(means.shape, np.inf)  # of the best path that ends at each level
        for sign in signs:
            weakest = np.where(forward, np.minimum(weakest[:, None], sign * rises), 0).max(axis=0)
        clearest = np.maximum(clearest, weakest.max(axis=0))
    return clearest
