"""Whether each column is continuous, ordinal or nominal, and its cells as values of that kind."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.cells import RawColumn, amount, has_thousands
from bcd_jax.tables.dates import is_date_or_time
from bcd_jax.tables.sheet import Remarks, RowMetadata, all_listed
from bcd_jax.tables.table import COLUMN_KINDS, CONTINUOUS, NOMINAL, ORDINAL, Column, Table

_FOR_ALL = {"continuous": CONTINUOUS, "categorical": NOMINAL}

Encoded = tuple[Column, np.ndarray]

# Such as "$12", "5 %", "3.2 kg/m2" and "EUR 4.50", but not "P001" or "3f2a91".
_WITH_UNIT = re.compile(r"\W{0,3}\d[\d.,'’\s]*(\D{1,15}\d?)?|[A-Z]{3} ?-?[\d,.]+[.,]\d\d")
_SAMPLE_WORDS = 200

# Each runs from the lowest to the highest. Words with a bar between them share a step.
_SCALES = (
    "none|no, very low|lowest, low|lo, mid|middle|medium|med|moderate|normal|average, high|hi, "
    "very high|highest",
    "never, very rarely|almost never, rarely|seldom, occasionally, sometimes, often|frequently, "
    "very often|usually, almost always, always",
    "never, yearly, monthly, weekly, daily",
    "strongly disagree, disagree, somewhat disagree|slightly disagree, "
    "neutral|neither|neither agree nor disagree|undecided, somewhat agree|slightly agree, agree, "
    "strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "none|absent|no, minimal|slight, mild, moderate, severe, very severe|extreme|critical",
    "none, very little, little|a little, some|moderate, much|a lot, very much",
    "very poor|very bad, poor|bad, fair|average, good, very good, excellent",
    "xs|tiny|very small, s|small, m|medium, l|large|big, xl|very large|huge, xxl",
)
_LEADING_NUMBER = re.compile(r"([^\w+.-]*)([+-]?(\d+(\.\d+)?|\.\d+))")
_THOUSANDS_COMMA = re.compile(r"(?<!\b0),(?=\d{3}\b)")
_SCALE_UNIT = re.compile(
    r"\d\s*(sec|min|h|day|week|month|year|[mµk]?g|[mck]?m|k)(?:ute|our|ond)?s?\b"
)


class Kinds(NamedTuple):
    of: dict[str, str]
    guessed: list[str]  # the columns of a few whole numbers, which could be of any kind


def asked_kind(name: str, asked: Mapping[str, str], table_kind: str) -> str | None:
    return asked.get(name) or _FOR_ALL.get(table_kind)


def choose_kinds(
    columns: list[RawColumn],
    asked: Mapping[str, str],
    table_kind: str,
    context: Collection[str],
    rows: RowMetadata,
) -> Kinds:
    """What was asked for a column goes first, then for the table, then its type, then its cells."""
    kinds = {
        cells.name: asked_kind(cells.name, asked, table_kind) or cells.stated for cells in columns
    }
    undecided = [cells for cells in columns if kinds[cells.name] is None]
    kinds |= {cells.name: CONTINUOUS for cells in undecided if has_many_numbers(cells, rows)}
    measured = CONTINUOUS in kinds.values()
    for cells in undecided:
        if kinds[cells.name] is None and cells.words.any():
            meant_as_numbers = cells.name not in context and _is_miswritten(cells, measured, rows)
            kinds[cells.name] = CONTINUOUS if meant_as_numbers else NOMINAL
    # Beside measurements, whole numbers tend to be counts or ratings. Among levels alone they
    # tend to be codes, as in the tables that bnlearn and ENCO write.
    usual = ORDINAL if {CONTINUOUS, ORDINAL} & set(kinds.values()) else NOMINAL
    guessed = [cells.name for cells in columns if kinds[cells.name] is None and cells.text is None]
    return Kinds({name: kind or usual for name, kind in kinds.items()}, guessed)


def _is_miswritten(cells: RawColumn, beside_measurements: bool, rows: RowMetadata) -> bool:
    """Whether text stands for a measurement. A few doses such as "10 mg" are levels."""
    too_many = cells.distinct > min(limits.MAX_LEVELS, rows.count(~cells.missing) - 1)
    many = cells.distinct > limits.FEW_VALUES
    return many and (beside_measurements or too_many) and hides_numbers(cells)


def describe_kinds(columns: list[RawColumn], kinds: Kinds, remarks: Remarks) -> None:
    for kind in COLUMN_KINDS:
        names = [name for name in kinds.of if kinds.of[name] == kind and name not in kinds.guessed]
        if names:
            shown = (listed if kind == CONTINUOUS else all_listed)(map(quoted, names))
            remarks.notes.append(f"Read as {kind}: {shown}.")
    if kinds.guessed:
        kind = kinds.of[kinds.guessed[0]]
        other = "--nominal for labels" if kind == ORDINAL else "--ordinal for ratings or counts"
        remarks.notes.append(
            f"Read as {kind}, having at most {limits.FEW_VALUES} different whole numbers: "
            f"{all_listed(map(quoted, kinds.guessed))}. Use {other}, or --continuous for "
            "measurements."
        )
    switches = [c for c in columns if c.text is not None and not c.words.any()]
    if names := [quoted(cells.name) for cells in switches if kinds.of[cells.name] != NOMINAL]:
        remarks.notes.append(f"True and false in {listed(names)} were read as 1 and 0.")


def encode(
    columns: list[RawColumn],
    kinds: Kinds,
    orders: Mapping[str, Sequence[str]],
    named: Collection[str],
    rows: RowMetadata,
    remarks: Remarks,
) -> Table:
    """A table of the columns that have no problem."""
    values = np.empty((len(rows.weights), len(columns)))
    encoded: list[Column] = []
    for cells in columns:
        if cells.name in remarks.refused:
            continue
        with remarks.catching(cells.name):
            kind = kinds.of[cells.name]
            if kind != CONTINUOUS:
                _require_few_levels(cells, cells.name in named, rows)
            if kind == CONTINUOUS:
                column, codes = _as_continuous(cells, rows)
            elif kind == ORDINAL:
                column, codes = _as_ordinal(cells, orders.get(cells.name, ()), rows, remarks)
            else:
                column, codes = _as_nominal(cells)
            values[:, len(encoded)] = codes
            encoded.append(column)
    intervened = rows.intervened([column.name for column in encoded])
    return Table(tuple(encoded), values[:, : len(encoded)], intervened, rows.weights)


def _as_continuous(cells: RawColumn, rows: RowMetadata) -> Encoded:
    if cells.words.any():
        raise InputError(_why_not_numbers(cells, rows))
    return Column(cells.name), cells.numbers


def _as_nominal(cells: RawColumn) -> Encoded:
    codes, levels = cells.encode()
    if cells.stated == NOMINAL and cells.order:
        codes, levels = _reordered(codes, levels, cells.order)
    return Column(cells.name, NOMINAL, levels), codes


def _as_ordinal(
    cells: RawColumn, given: Sequence[str], rows: RowMetadata, remarks: Remarks
) -> Encoded:
    """In the order that was given, that the column's type states, or that its levels show."""
    codes, levels = cells.encode()
    numbers = {} if cells.words.any() else {level: amount(level) for level in levels}
    order = _given_order(cells, given, levels) if given else cells.order or list(numbers)
    if not (order := order or natural_order(levels) or ()):
        example = quoted(f"{cells.name}=lowest,next,highest")
        raise InputError(
            f"the order of the levels of {quoted(cells.name)} ({listed(map(quoted, levels))}) is "
            f"not known: list them in `ordinal`, in the form {example}"
        )
    codes, levels = _reordered(codes, levels, order)
    amounts = tuple(numbers[level] for level in levels) if numbers else ()
    # Numbers that were put in another order are only names.
    if not amounts or any(low > high for low, high in itertools.pairwise(amounts)):
        amounts = ()
        shown = (rows.places.mention(quoted(x), codes == code) for code, x in enumerate(levels))
        remarks.notes.append(f"The order of {quoted(cells.name)} is {' < '.join(shown)}.")
    return Column(cells.name, ORDINAL, levels, amounts), codes


def _require_few_levels(cells: RawColumn, named: bool, rows: RowMetadata) -> None:
    """A column that the user `named` may have a level for each row, within the limit."""
    never_repeats = cells.distinct == rows.count(~cells.missing)
    if cells.distinct <= limits.MAX_LEVELS and (named or not never_repeats):
        return
    example = cells.cell(cells.missing.argmin())
    if is_date_or_time(example):
        raise InputError(_why_not_dates(cells.name, example))
    problem = (
        "a different value in every row"
        if never_repeats and not named
        else f"{cells.distinct:,} levels and the limit is {limits.MAX_LEVELS}"
    )
    remedy = "name it in `continuous`" if cells.text is None else "write them as plain numbers"
    raise InputError(
        f"column {quoted(cells.name)} has {problem}, such as {quoted(example)}: leave it out with "
        f"`ignore`, group its values, or {remedy}"
    )


def _given_order(cells: RawColumn, given: Sequence[str], levels: Sequence[str]) -> Sequence[str]:
    order, name = list(map(cells.as_level, given)), quoted(cells.name)
    if absent := [quoted(level) for level in levels if level not in order]:
        raise InputError(
            f"the order that `ordinal` gives for {name} lacks {listed(absent)}: list every level, "
            "in double quotes if it holds a comma, or give it as `missing`"
        )
    if twice := [quoted(level) for level in levels if order.count(level) > 1]:
        raise InputError(
            f"the order that `ordinal` gives for {name} repeats {listed(twice)}: list each once"
        )
    return order


def _reordered(
    codes: np.ndarray, levels: tuple[str, ...], order: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The codes and levels in this order, which may hold levels that do not occur."""
    used = tuple(level for level in order if level in levels)
    if used == levels:
        return codes, levels
    new_codes = np.array([*map(used.index, levels), np.nan])
    return new_codes[np.nan_to_num(codes, nan=-1).astype(int)], used


def has_many_numbers(cells: RawColumn, rows: RowMetadata) -> bool:
    """Whether most of its values are numbers, and these are not a few whole ones."""
    few = cells.whole and cells.distinct_numbers <= limits.FEW_VALUES
    return not few and _is_mostly_numbers(cells, rows)


def hides_numbers(cells: RawColumn) -> bool:
    """Whether text is dates or numbers with units, or a few words that outnumber many numbers."""
    if cells.text is None or not cells.words.any():
        return False
    words = set(cells.text.take(np.flatnonzero(cells.words)[:_SAMPLE_WORDS]).to_pylist())
    numeric = [word for word in words if is_date_or_time(word) or _WITH_UNIT.fullmatch(word)]
    return 2 * len(numeric) > len(words) or _has_stray_words(cells)


def _why_not_numbers(cells: RawColumn, rows: RowMetadata) -> str:
    """The error for a column that must be continuous and holds text."""
    name, example = quoted(cells.name), cells.cell(cells.words.argmax())
    places = rows.places.of(cells.words)
    if is_date_or_time(example):
        return _why_not_dates(cells.name, example)
    if has_thousands(example):
        return (
            f"column {name} has {quoted(example)} in {places}: save the table without "
            "thousands separators"
        )
    if _is_mostly_numbers(cells, rows) or _has_stray_words(cells):
        return (
            f"column {name} holds numbers, but has text such as {quoted(example)} in {places}: "
            "correct it, or give it as `missing` if it marks a missing value"
        )
    if hides_numbers(cells):
        return (
            f"column {name} holds text such as {quoted(example)}: write plain numbers, without "
            "units or other signs, or leave it out with `ignore`"
        )
    return (
        f"column {name} holds text such as {quoted(example)}, so it cannot be continuous: name it "
        "in `nominal` or `ordinal`, or leave it out with `ignore`"
    )


def _why_not_dates(name: str, example: str) -> str:
    return (
        f"column {quoted(name)} looks like dates or timestamps, such as {quoted(example)}: "
        "name it as `time`, or leave it out with `ignore`"
    )


def _is_mostly_numbers(cells: RawColumn, rows: RowMetadata) -> bool:
    return 2 * rows.count(cells.words) < rows.count(~cells.missing)


def _has_stray_words(cells: RawColumn) -> bool:
    numbers = cells.distinct_numbers
    return numbers > max(limits.FEW_VALUES, cells.distinct - numbers)


def natural_order(levels: Sequence[str]) -> list[str] | None:
    """The levels from the lowest to the highest, or None if they do not show it.

    >>> natural_order(["High", "low", "mid"]), natural_order(["10 - best", "2 - poor", "9"])
    (['low', 'mid', 'High'], ['2 - poor', '9', '10 - best'])
    """
    words = [" ".join(re.split(r"[\s_-]+", level.casefold())) for level in levels]
    rankings = [_leading_numbers(levels), *(_steps(words, scale) for scale in _SCALES)]
    for ranks in rankings:
        if len(set(ranks)) == len(levels):
            return [level for _, level in sorted(zip(ranks, levels, strict=True))]
    # With two levels, the order only sets the sign of an effect.
    return list(levels) if len(levels) <= 2 else None


def _steps(words: Sequence[str], scale: str) -> list[tuple[float, int]]:
    steps = {word: i for i, step in enumerate(scale.split(", ")) for word in step.split("|")}
    return [(steps[word], 0) for word in words if word in steps]


def _leading_numbers(levels: Sequence[str]) -> list[tuple[float, int]]:
    """Each level's number, and whether it lies below or above it, as "<5" and ">5" do."""
    # Numbers in different units, as in "2 weeks" and "1 month", cannot be compared.
    if len({unit for level in levels for unit in _SCALE_UNIT.findall(level.casefold())}) > 1:
        return []
    plain = (_THOUSANDS_COMMA.sub("", level).replace("−", "-") for level in levels)
    found = (_LEADING_NUMBER.match(re.sub(r"(?<=\d),(?=\d)", ".", level)) for level in plain)
    return [
        (float(match[2]), bool(set(match[1]) & set(">≥")) - bool(set(match[1]) & set("<≤")))
        for match in found
        if match
    ]
