"""Numbers such as -999 that stand for a missing value."""

import re

import numpy as np

from bcd_jax.tables import limits
from bcd_jax.tables.point_masses import ValueCounts

# What surveys and loggers write: nines, which may end in 7 or 8 to give the reason, runs of 7 or
# 8, small negative numbers, and the limits of 16-bit and 32-bit integers.
_USUAL = re.compile(
    r"-?(9+[6-9]|9{2,}\.9+|7{2,}|8{2,}|3276[78]|214748364[78])|9|-[1-9]|-10{2,}|65535"
)
_MOST_CODES = 4
# Beyond a tail that falls off over a scale s, c values lie a gap g further out with a chance of
# about exp(-c g / s). Heavy tails pass this by far more often than e⁻⁸, but their last value is
# seldom a usual code: on simulated log-normal and count columns, about 1 in 1000 do both.
_SURPRISE = 8
_TAIL_SHARE = 0.1
# Any other code must be whole and repeated, and lie this many scales out.
_REPEATS = 3
_FAR = 5
# Zero may be a code, as in a blood pressure. In more rows than this it more likely means "none".
_MOST_ZEROS = 0.1
# A tail with this many rows at -1 would have about half as many at -2, and none 1 time in 150.
_ABRUPT = 10


def missing_codes(column: ValueCounts) -> list[float]:
    """The values at either end that stand apart from the others as only a code would."""
    low, high = _codes_at_start(column), _codes_at_start(column.reversed())
    return sorted({*low, *high})


def is_usual_code(value: float) -> bool:
    return bool(_USUAL.fullmatch(f"{value:.12g}"))


def _codes_at_start(column: ValueCounts) -> list[float]:
    # Two values must remain, or a switch written as -1 and 1 would have a code.
    most = min(_MOST_CODES, len(column.values) - 2)
    for count in range(most, 0, -1):
        ends, rest = column.pick(slice(count)), column.pick(slice(count, None))
        if all(map(is_usual_code, ends.values)):
            found = _stand_apart(ends, rest) or _are_the_only_negatives(ends, rest)
        else:
            found = count == 1 and ends.whole and _is_repeated_far_out(ends, rest)
        if found:
            return list(ends.values.tolist())
    return []


def _stand_apart(ends: ValueCounts, rest: ValueCounts) -> bool:
    gap, step = abs(rest.values[0] - ends.values[-1]), abs(rest.values[1] - rest.values[0])
    # Levels such as 1, 3 and 9 widen by design, and the codes of answers follow one another.
    if len(rest.values) <= limits.FEW_VALUES and step != 1 and gap <= _FAR * step:
        return False
    together = ends.counts[np.abs(ends.values - ends.values[-1]) <= gap].sum()
    return bool(together * (gap - step) > _SURPRISE * _tail_scale(rest))


def _are_the_only_negatives(ends: ValueCounts, rest: ValueCounts) -> bool:
    """Among amounts, -1 is no further from 0 than 1 is, but it has the wrong sign."""
    if ends.values.max() >= 0 or rest.values.min() < 0 or len(rest.values) <= limits.FEW_VALUES:
        return False
    if not rest.whole or rest.values.min() >= _FAR:
        return True
    # A tail that merely crosses zero thins out on its way there, and does not stop abruptly.
    rises = ends.counts[-1] >= max(_REPEATS, 2 * rest.counts[0] + 1)
    return bool(rises or (len(ends.values) == 1 and ends.counts[0] >= _ABRUPT))


def _is_repeated_far_out(ends: ValueCounts, rest: ValueCounts) -> bool:
    if ends.counts[0] < _REPEATS or len(rest.values) <= limits.FEW_VALUES:
        return False
    if ends.values[0] == 0 and ends.counts[0] > _MOST_ZEROS * rest.counts.sum():
        return False
    gap = abs(rest.values[0] - ends.values[0])
    middle_half = abs(rest.quantile(0.75) - rest.quantile(0.25))
    return bool(gap > max(_FAR * _tail_scale(rest), middle_half))


def _tail_scale(column: ValueCounts) -> float:
    """The mean distance by which the first values exceed the rest, and at least one step."""
    edge = max(int(np.searchsorted(column.counts.cumsum(), _TAIL_SHARE * column.counts.sum())), 1)
    return float(abs(column.pick(slice(edge)).mean() - column.values[edge]))
