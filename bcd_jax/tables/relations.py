"""Columns that follow from others by construction: copies, recodings, bands and formulas.

Every relation is found in the same way. Products of the columns propose a few groups, and each
group is then judged in the rows that hold all of its columns. A copy or an exact linear relation is
an error, since it leaves no noise to model, unless it is that of parts of a whole. Any other
relation is a finding.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bcd_jax._base.wording import listed, quoted
from bcd_jax.tables import limits
from bcd_jax.tables.bands import bands
from bcd_jax.tables.compositions import parts_of_wholes
from bcd_jax.tables.formulas import PRODUCT, SUM, Relation, among_numbers
from bcd_jax.tables.sheet import Remarks, all_listed
from bcd_jax.tables.table import CONTINUOUS, Table

RECODING, DUMMIES = "recoding", "dummies"
DERIVED_COLUMN, PARTS_OF_A_WHOLE = "derived_column", "parts_of_a_whole"

_SWITCHES = {("0", "1"), ("false", "true"), ("no", "yes")}
# The chance that independent columns never meet, shared among a table's pairs of switches.
_FALSE_ALARMS = 1e-3
# The chance that one further column does, which only adds a name to a true finding.
_FALSE_MEMBERS = 0.01
# A rare level may be in no sample, so all rows propose, in chunks that bound the memory.
_CHUNK_ROWS = 20_000


def check(table: Table, codes: Mapping[str, Sequence[float]], remarks: Remarks) -> None:
    """`codes` are the values in each column that seem to stand for missing."""
    dummies, wholes = list(_dummies(table)), list(parts_of_wholes(table))
    for parts in wholes:
        names = [table.names[position] for position in parts]
        remarks.warn(
            PARTS_OF_A_WHOLE,
            f"{all_listed(map(quoted, names))} add up to the same total in every row, so they are "
            "parts of a whole. Where one rises the others must fall, and so they get no edges "
            "among themselves. To ask what acts on them, use the amounts that they come from, or "
            "the logarithm of each one's ratio to one of them.",
            *names,
        )
    for pair in bands(table):
        band, source = (table.names[position] for position in pair)
        remarks.warn(
            DERIVED_COLUMN,
            f"{quoted(band)} changes exactly where {quoted(source)} passes a limit, so it seems "
            "to be computed from that column alone. If it only repeats it, leave it out with "
            "--ignore.",
            band,
            source,
        )
    for relation in [*dummies, *_recodings(table), *among_numbers(table, codes)]:
        names = [table.names[position] for position in relation.columns]
        implied = any(set(relation.columns) <= set(found.columns) for found in dummies)
        implied |= any(set(relation.columns) <= set(parts) for parts in wholes)
        if remarks.refused.intersection(names) or (implied and relation.form != DUMMIES):
            continue
        # The factors of an experiment may be functions of each other.
        designed = set(names) <= set(table.context) and relation.form != RECODING
        exact = relation.exact and _is_beyond_chance(table, relation.columns)
        copy = exact and _is_copy(table, relation)
        if copy or (exact and relation.form == SUM and not designed):
            what = f"a duplicate of {quoted(names[1])}" if copy else _formula(relation, names)
            remarks.refuse(
                f"column {quoted(names[0])} is {what}: leave one of them out with `ignore`",
                names[0],
            )
        elif not designed:
            _warn(table, relation, names, remarks)


def _is_beyond_chance(table: Table, columns: Sequence[int]) -> bool:
    """Levels can agree in the few rows that gaps leave, where measurements would not."""
    if any(table.columns[i].kind == CONTINUOUS for i in columns):
        return True
    observed = table.observed[:, columns]
    return bool(2 * (table.weights @ observed.all(axis=1)) >= (table.weights @ observed).max())


def _is_copy(table: Table, relation: Relation) -> bool:
    first, second, *others = (table.columns[i] for i in relation.columns)
    if others or (relation.form != SUM and first.levels != second.levels):
        return False
    a, b = table.values[:, relation.columns].T
    if relation.form == SUM:
        a, b = first.as_numbers(a), second.as_numbers(b)
    return not ((a < b) | (a > b)).any()


def _warn(table: Table, relation: Relation, names: list[str], remarks: Remarks) -> None:
    if relation.form == DUMMIES:
        complete = table.values[:, relation.columns].sum(axis=1).all()
        remarks.warn(
            "suspect_column",
            f"{'Exactly' if complete else 'At most'} one of {listed(map(quoted, names))} is set in "
            "each row, so they look like dummies of one variable. They exclude each other by "
            "construction, and an edge between them means nothing. Replace them with one column "
            "that names the level.",
            *names,
        )
    elif relation.form == RECODING:
        same = len({table.columns[i].levels for i in relation.columns}) == 1
        how = "order of their levels or for their gaps" if same else "names of their levels"
        remarks.warn(
            DERIVED_COLUMN,
            f"{listed(map(quoted, names[::-1]))} are the same but for the {how}, so their edges "
            "cannot be told apart.",
            *names[::-1],
        )
    else:
        remarks.warn(
            DERIVED_COLUMN,
            f"{quoted(names[0])} is very nearly {_formula(relation, names)}, so one of these "
            "columns seems to have been computed from the rest. A formula reads equally well in "
            "every direction, so those of the edges among them are left open. Leave the computed "
            "column out with --ignore.",
            *names,
            figure=relation.left,
        )


def _formula(relation: Relation, names: list[str]) -> str:
    sources = list(map(quoted, names[1:]))
    if relation.form == SUM:
        return f"a {'linear combination' if sources[1:] else 'rescaled copy'} of {listed(sources)}"
    if relation.form != PRODUCT:
        return f"a {relation.form} of {listed(sources)}"
    above: list[str] = []
    below: list[str] = []
    for source, exponent in zip(sources, relation.coefficients, strict=True):
        power = round(2 * abs(exponent)) / 2
        (above if exponent > 0 else below).append(source if power == 1 else f"{source}^{power:g}")
    return f"proportional to {' / '.join([' × '.join(above) or '1', *below])}"


def _recodings(table: Table) -> Iterator[Relation]:
    """Pairs of columns whose levels match one to one in the rows that hold both."""
    coded = [i for i, column in enumerate(table.columns) if column.levels]
    # From one row to the next, neither column of such a pair changes while the other stays.
    alone = np.zeros((len(coded),) * 2)
    for chunk in _chunks(table, coded):
        steps = np.abs(np.diff(chunk, axis=0))
        alone += (steps > 0).T @ (steps == 0).astype(np.float32)
    matched: set[int] = set()
    for first, second in np.take(coded, np.argwhere(np.triu(alone + alone.T == 0, 1))).tolist():
        levels = len(table.columns[first].levels)
        if matched & {first, second} or len(table.columns[second].levels) != levels:
            continue
        shared = table.observed[:, first] & table.observed[:, second]
        pairs = np.unique(table.values[shared, first] * levels + table.values[shared, second])
        one_to_one = len(pairs) == len(set(pairs // levels)) == len(set(pairs % levels)) == levels
        if one_to_one and table.weights @ shared >= limits.MIN_ROWS:
            matched.add(second)
            yield Relation(RECODING, (second, first), exact=True)


def _dummies(table: Table) -> Iterator[Relation]:
    """Sets of columns that are never 1 together, although chance would often have them so."""
    spellings = (tuple(level.casefold() for level in column.levels) for column in table.columns)
    switches = [i for i, levels in enumerate(spellings) if levels in _SWITCHES]
    if len(switches) < 2:
        return
    chunks = [chunk == 1 for chunk in _chunks(table, switches)]
    apart = np.equal(sum(chunk.T @ chunk.astype(np.float32) for chunk in chunks), 0)
    ones = np.concatenate(chunks).T
    # The commonest come first, as they give the most evidence for the rarer ones.
    waiting = np.argsort([-(table.weights @ row) for row in ones], kind="stable").tolist()
    while waiting:
        members, log_chance = [waiting.pop(0)], 0.0
        for partner in np.compress(apart[members[0], waiting], waiting).tolist():
            if not apart[partner, members].all():
                continue
            shared = table.observed[:, [switches[members[0]], switches[partner]]].all(axis=1)
            rows = (shared, ones[members].any(axis=0), ones[partner])
            log_miss = _log_chance_of_missing(*(table.weights @ (shared & r) for r in rows))
            if log_miss < math.log(_FALSE_MEMBERS):
                members.append(partner)
                log_chance += log_miss
        if log_chance < math.log(_FALSE_ALARMS / math.comb(len(switches), 2)):
            waiting = [i for i in waiting if i not in members]
            yield Relation(DUMMIES, tuple(switches[i] for i in sorted(members)))


def _chunks(table: Table, columns: list[int]) -> Iterator[np.ndarray]:
    for start in range(0, len(table.values), _CHUNK_ROWS):
        yield table.values[start : start + _CHUNK_ROWS, columns]


def _log_chance_of_missing(rows: int, taken: int, drawn: int) -> float:
    """That random rows all miss the taken ones: C(rows − taken, drawn) / C(rows, drawn)."""

    def log_draws(available: int) -> float:
        return math.lgamma(available + 1) - math.lgamma(available - drawn + 1)

    return log_draws(rows - taken) - log_draws(rows)
