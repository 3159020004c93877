"""A file, a DataFrame or an array as a checked table."""

import os
from typing import Any

from bcd_jax.files.tables.sheets import read_sheet
from bcd_jax.tables.arrays import from_memory
from bcd_jax.tables.choices import Choices
from bcd_jax.tables.prepare import prepare
from bcd_jax.tables.sheet import Remarks
from bcd_jax.tables.table import Table


def read_table(source: Any, **choices: Any) -> Table:
    """The `choices` are the fields of `Choices`.

    >>> table = read_table([["low", 1], ["high", 2], ["high", 1]] * 10)
    >>> table.kind, table.names, table.columns[0].levels
    ('categorical', ('x0', 'x1'), ('high', 'low'))
    """
    remarks, chosen = Remarks(), Choices(**choices)
    read = read_sheet if isinstance(source, str | os.PathLike) else from_memory
    return prepare(read(source, remarks), chosen, remarks)
