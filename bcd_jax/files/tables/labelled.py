"""A file of Stata, SPSS or SAS as a sheet, with its value labels as levels."""

import os
import re
from typing import IO, Any

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed, quoted
from bcd_jax.files.tables.arrays import from_memory, numbered_rows
from bcd_jax.tables import limits
from bcd_jax.tables.cells import as_cell, as_number
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Remarks, Sheet

_NO_ANSWER = re.compile(
    r"(?i)\W*(do(n['’]?t| not|es not|esn['’]t) (know|apply)|dk\b|can(not|['’]?t) (choose|say)|refus"
    r"|declined|no (answer|response|opinion)|not (applicable|answered|asked|stated|ascertained)"
    r"|inapplicable|iap\b|n/?a\b|missing|skipped|unknown|prefer not|wei(ß|ss) nicht|keine angabe)"
)


def read_labelled(form: str, stream: IO[bytes], choices: Choices, remarks: Remarks) -> Sheet:
    import pyreadstat

    def read(**options: Any) -> Any:
        stream.seek(0)
        return getattr(pyreadstat, f"read_{form}")(stream, encoding=choices.encoding, **options)

    _, about = read(metadataonly=True)
    rows = _transported_rows(stream, about) if form == "xport" else about.number_rows or 0
    limits.check_shape(rows, width := about.number_columns)
    # Not every file states its length. One row past the limit is enough to refuse it.
    frame, about = read(row_limit=min(limits.MAX_ROWS, limits.MAX_CELLS // width) + 1)
    as_codes = {
        *choices.continuous,
        *choices.ignore,
        choices.weight_column,
        choices.sampling_weights,
    }
    for name, labels in about.variable_value_labels.items():
        ordered = about.variable_measure[name] == "ordinal" or name in choices.ordinal
        has_labels = choices.kind != "continuous" and name not in as_codes
        # Among labels without an order, not knowing is an answer like any other.
        is_scale = ordered or not has_labels or not frame[name].dropna().isin(labels).all()
        if is_scale and name not in (*choices.nominal, *choices.ignore):
            frame[name] = _without_non_answers(frame[name], labels, remarks)
        if has_labels:
            frame[name] = _with_labels(frame[name], labels, ordered, choices.missing, remarks)
    return from_memory(frame, remarks)


def _transported_rows(stream: IO[bytes], about: Any) -> int:
    """At least how many rows a SAS transport file has. It is made of records of 80 bytes."""
    size = stream.seek(0, os.SEEK_END)
    if size % 80:
        raise InputError("this SAS file is cut short")
    most_for_names = 1000 * (about.number_columns + 1)
    return (size - most_for_names) // sum(about.variable_storage_width.values())


def _without_non_answers(cells: Any, labels: dict[Any, str], remarks: Remarks) -> Any:
    codes = [code for code in labels if _NO_ANSWER.match(labels[code]) and (cells == code).any()]
    if codes:
        mention = numbered_rows(len(cells)).mention
        shown = listed(mention(quoted(labels[code]), (cells == code).to_numpy()) for code in codes)
        remarks.notes.append(f"In {quoted(cells.name)}, read {shown} as missing, by its label.")
    return cells.mask(cells.isin(codes))


def _with_labels(
    cells: Any, labels: dict[Any, str], ordered: bool, missing: list[str], remarks: Remarks
) -> Any:
    """The column as labels in the order of their codes, or as it is if some values have none."""
    import pandas as pd

    numbers = set(map(as_number, missing))
    codes = sorted(code for code in cells.dropna().unique() if code != "")
    # A code that was given as missing keeps its spelling, and is erased with the other marks.
    marked = {code: as_cell(code) for code in codes if code in numbers or code in missing}
    words = [(labels | marked).get(code) for code in codes]
    if all(words):
        levels = [
            word if words.count(word) == 1 else f"{word} ({as_cell(code)})"
            for code, word in zip(codes, words, strict=True)
        ]
        return pd.Categorical(cells.where(cells != ""), codes, ordered).rename_categories(levels)
    if some := [code for code in codes if code in labels and code not in marked]:
        mention = numbered_rows(len(cells)).mention
        meanings = listed(
            mention(f"{as_cell(code)} is {quoted(labels[code])}", (cells == code).to_numpy())
            for code in some
        )
        said = (
            f"{quoted(cells.name)} was read as codes, since only some have labels: {meanings}. "
            "Give those that mean no answer as --missing."
        )
        # A scale often has labels at its ends alone. Among measurements they are seldom amounts.
        if len(codes) > limits.FEW_VALUES:
            remarks.warn("suspect_value", said, cells.name)
        else:
            remarks.notes.append(said)
    return cells
