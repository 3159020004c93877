"""JSON as a sheet: records in a list or on a line each, columns, or another layout of pandas."""

import json
import os
import re
from typing import IO, Any

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted
from bcd_jax.files import opening
from bcd_jax.files.tables.arrays import from_memory
from bcd_jax.files.tables.layout import lay_out
from bcd_jax.tables import limits
from bcd_jax.tables.cells import as_cell
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.sheet import Remarks, Row, Sheet


def read_json(stream: IO[bytes], choices: Choices, remarks: Remarks) -> Sheet:
    import pandas as pd

    limits.check_size(stream.seek(0, os.SEEK_END), limits.MAX_SLOW_BYTES)
    with opening.as_text(stream, remarks, choices.encoding) as text:
        data = _parse(text.read())
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list)]
        keys = set().union(*(value for value in data.values() if isinstance(value, dict)))
        if {"columns", "data"} <= data.keys():
            return from_memory(pd.DataFrame(data["data"], columns=data["columns"]), remarks)
        if records := [rows for rows in lists if rows and isinstance(rows[0], dict | list)]:
            data = max(records, key=len)
        elif all(map(str.isdecimal, data)) and len(data) > len(keys) > 0:
            data = list(data.values())
        elif {list, dict} >= set(map(type, data.values())) and len(set(map(len, lists))) < 2:
            limits.check_shape(len(keys), len(data))
            return from_memory(pd.DataFrame(data), remarks)
    if all(isinstance(row, list) for row in data):
        rows = (Row(number, list(map(as_cell, row))) for number, row in enumerate(data, 1))
        return lay_out((row for row in rows if any(row.cells)), "row", choices.header, remarks)
    if not all(isinstance(row, dict) for row in data):
        raise InputError("this JSON is neither a list of records nor columns of one length")
    limits.check_shape(len(data), len(set().union(*data)))
    return from_memory(pd.json_normalize(data), remarks)


def _parse(text: str) -> Any:
    # A row ends with a bracket, and a cell with a comma. Both are counted before any is parsed.
    limits.check_shape(text.count("}") + text.count("]") - limits.MAX_COLUMNS, 1)
    limits.check_shape(text.count(",") // limits.MAX_COLUMNS, limits.MAX_COLUMNS)
    text = re.sub(r"(?m)^(#|//|```).*", "", text)
    try:
        # Values on lines of their own become one list. No string in JSON holds a line break.
        values = json.loads("[" + re.sub(r"(?<=[}\]])(?=[ \t]*\n\s*[{\[])", ",", text) + "]")
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno} is not valid JSON, at {quoted(error.doc[error.pos :][:20])}: "
            "correct it, and check that the file is not cut short"
        ) from None
    return values if values[1:] else values[0]
