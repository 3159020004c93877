"""Whether a few whole numbers are ratings or labels, by how other columns move along them."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bcd_jax._base.wording import quoted
from bcd_jax.tables.cells import RawColumn
from bcd_jax.tables.kinds import Kinds
from bcd_jax.tables.sheet import Remarks, RowMetadata
from bcd_jax.tables.table import NOMINAL, ORDINAL, sampled_rows

# The chance of calling noise significant anywhere in a table, shared among its pairs of columns.
_FALSE_ALARMS = 0.01
# Three labels fall in a monotone order one time in three, and cannot turn twice.
_LEAST_LEVELS = 4
# The share of a profile that a line must explain. For four labels in random order, the cosine
# between profile and line is uniform, so one profile in twenty passes; a pair needs two.
_STRAIGHT = 0.9
# A handful of odd rows, such as a few cars of three cylinders, must not cost a column its order.
_LEAST_ROWS_OF_A_TURN = 10
# A pattern that this many rows cannot show is too weak to matter, and the cost stays bounded.
_SAMPLE_ROWS = 5000


class _Profile(NamedTuple):
    """Of one column. Each array is [its levels, other columns]."""

    counts: np.ndarray
    means: np.ndarray  # of ranks, which are centred and have variance 1
    variances: np.ndarray  # within a level, and no less than within all levels pooled


def with_ratings(columns: Sequence[RawColumn], kinds: Kinds, rows: RowMetadata) -> Kinds:
    """Whole numbers among labels alone become ordinal, if they look like a questionnaire's items.

    They do if most of the associated pairs rise or fall steadily together. Where no pair is
    associated, they do if they all have one scale. Codes, as bnlearn and ENCO write them, do not.
    """
    graded = [c for c in columns if c.name in kinds.guessed and c.distinct_numbers > 2]
    longest = max((cells.distinct_numbers for cells in graded), default=0)
    if len(graded) < 2 or longest < _LEAST_LEVELS or kinds.of[graded[0].name] != NOMINAL:
        return kinds
    sample = np.column_stack([c.numbers[sampled_rows(rows.weights, _SAMPLE_ROWS)] for c in graded])
    ranks, chance = _ranks(sample), _FALSE_ALARMS / len(graded) ** 2
    shares = np.array([_straightness(_profile(column, ranks), chance) for column in sample.T])
    np.fill_diagonal(shares, np.nan)
    associated = ~np.isnan(shares) | ~np.isnan(shares.T)
    # The table is judged as a whole, since among many labels a pair lines up by chance.
    straight = associated & ~(shares < _STRAIGHT) & ~(shares.T < _STRAIGHT)
    has_one_scale = len({(np.nanmin(c.numbers), np.nanmax(c.numbers)) for c in graded}) == 1
    if 2 * straight.sum() + has_one_scale <= associated.sum():
        return kinds
    return kinds._replace(of=kinds.of | dict.fromkeys(kinds.guessed, ORDINAL))


def with_labels(
    columns: Sequence[RawColumn], kinds: Kinds, rows: RowMetadata, remarks: Remarks
) -> Kinds:
    """Whole numbers that were guessed to be ordered become nominal, if they behave like labels.

    Along a rating, other columns rise or fall, and one may well do both. Along labels they turn
    again and again. An order that is not there would reverse the labels' edges, while levels that
    lose their order lose only some evidence.
    """
    doubtful = [
        cells
        for cells in columns
        if cells.name in kinds.guessed
        and kinds.of[cells.name] == ORDINAL
        and cells.distinct >= _LEAST_LEVELS
        and not _thins_out(cells.numbers)
    ]
    if not doubtful:
        return kinds
    picked = sampled_rows(rows.weights, _SAMPLE_ROWS)
    others = [cells for cells in columns if cells.text is None or cells.distinct == 2]
    values = [(x.numbers if x.text is None else x.encode()[0])[picked] for x in others]
    ranks = _ranks(np.column_stack(values))
    threshold = -NormalDist().inv_cdf(_FALSE_ALARMS / (len(doubtful) * len(others)))
    labels = []
    for cells in doubtful:
        profile = _profile(cells.numbers[picked], ranks)
        turns = np.sum([_turns(profile, count) > threshold for count in (1, 2)], axis=0)
        if turns.sum() > 1:
            labels.append(cells.name)
            remarks.notes.append(
                f"The numbers in {quoted(cells.name)} were taken for labels, since "
                f"{quoted(others[turns.argmax()].name)} goes up and down along them. If they "
                "have an order, use --ordinal."
            )
    guessed = [name for name in kinds.guessed if name not in labels]
    return Kinds(kinds.of | dict.fromkeys(labels, NOMINAL), guessed)


def _thins_out(numbers: np.ndarray) -> bool:
    """Whether the two largest values are ten times rarer than the commonest, as a count's are."""
    _, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    return bool(10 * counts[-2:].max() < counts.max())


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


def _profile(values: np.ndarray, ranks: np.ndarray) -> _Profile:
    at_level = (values == np.unique(values)[:, None]).astype(float)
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


def _turns(profile: _Profile, count: int) -> np.ndarray:
    """[other columns] The z-score of the weakest step in the clearest path with so many turns.

    A profile with fewer turns lacks one of its rises and falls, so that step's z-score is noise.
    """
    counts, means, variances = profile
    errors = np.where(counts >= _LEAST_ROWS_OF_A_TURN, variances / np.maximum(counts, 1), np.inf)
    rises = (means[None] - means[:, None]) / np.sqrt(errors[None] + errors[:, None])  # [from, to]
    forward = np.triu(np.ones((len(means),) * 2, bool), 1)[..., None]
    clearest = np.zeros(means.shape[1])
    for signs in np.outer([1, -1], (-1) ** np.arange(count + 1)):
        weakest = np.full(means.shape, np.inf)  # of the best path that ends at each level
        for sign in signs:
            weakest = np.where(forward, np.minimum(weakest[:, None], sign * rises), 0).max(axis=0)
        clearest = np.maximum(clearest, weakest.max(axis=0))
    return clearest
