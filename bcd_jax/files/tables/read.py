"""A file, a DataFrame or an array as a checked table. A file's first bytes tell its format."""

import os
import re
import zipfile
from functools import partial
from typing import Any

from bcd_jax._base.errors import InputError
from bcd_jax.files import opening
from bcd_jax.files.tables import arrays
from bcd_jax.files.tables.apart import Reader, apart
from bcd_jax.files.tables.arrays import from_memory
from bcd_jax.files.tables.labelled import read_labelled
from bcd_jax.files.tables.layout import lay_out
from bcd_jax.files.tables.parquet import read_parquet
from bcd_jax.files.tables.records import read_json
from bcd_jax.files.tables.workbook import read_workbook
from bcd_jax.files.text import text_rows
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.prepare import prepare
from bcd_jax.tables.sheet import Remarks, Sheet
from bcd_jax.tables.table import Table

# After a byte-order mark or comments, and with the zeros of UTF-16.
_JSON = rb'[\xef\xbb\xbf\xfe\xff\0\s]*((#|//|```).*\n\s*)*(\{[\0\s]*"|\[[\0\s]*[{\[])'
_FORMATS: dict[bytes, tuple[str, Reader]] = {
    rb"\x93NUMPY": (".npy", arrays.read_npy),
    rb"PAR1\x15": ("Parquet", read_parquet),
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": ("workbook", apart(read_workbook)),
    rb"<stata_dta>|[h-s][\x01\x02]\x01": ("Stata", apart(partial(read_labelled, "dta"))),
    rb"\$FL[23]": ("SPSS", apart(partial(read_labelled, "sav"))),
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", apart(partial(read_labelled, "sas7bdat"))),
    rb"HEADER RECORD\*{7}LIB": ("SAS", apart(partial(read_labelled, "xport"))),
    _JSON: ("JSON", apart(read_json)),
}


def read_table(source: Any, **choices: Any) -> Table:
    """The `choices` are the fields of `Choices`.

    >>> table = read_table([["low", 1], ["high", 2], ["high", 1]] * 10)
    >>> table.kind, table.names, table.columns[0].levels
    ('categorical', ('x0', 'x1'), ('high', 'low'))
    """
    remarks, chosen = Remarks(), Choices(**choices)
    try:
        return prepare(_read_sheet(source, chosen, remarks), chosen, remarks)
    except InputError as error:
        # Another sheet, another header or formulas without values may be the real cause.
        if doubts := [f.message for f in remarks.findings if f.code == "suspect_layout"]:
            raise InputError(f"{error}. {' '.join(doubts)}") from error
        raise


def _read_sheet(source: Any, choices: Choices, remarks: Remarks) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        _refuse_needless(choices, "in-memory")
        return from_memory(source, remarks)
    with opening.opened(source) as stream:
        start = opening.peek(stream, 1000)
        form, reader = next((_FORMATS[s] for s in _FORMATS if re.match(s, start)), ("text", None))
        if start.startswith(b"PK\3") and "data_obs.npy" in zipfile.ZipFile(stream).namelist():
            form, reader = ".npz", arrays.read_experiment
        _refuse_needless(choices, form)
        if reader is None:
            rows = text_rows(stream, remarks, choices.encoding)
            return lay_out(rows, "line", choices.header, remarks)
        try:
            return reader(stream, choices, remarks)
        except (InputError, ImportError, MemoryError, OSError, UnicodeError):
            raise
        except Exception as error:  # of almost any class, if the input is damaged
            raise InputError(f"this {form} file is damaged or cut short") from error


def _refuse_needless(choices: Choices, form: str) -> None:
    for argument, forms in {"sheet": ["workbook"], "header": ["workbook", "text", "JSON"]}.items():
        if getattr(choices, argument) is not None and form not in forms:
            raise InputError(f"`{argument}` does not apply to {form} tables: leave it out")
