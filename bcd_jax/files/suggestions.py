"""Suggested experiments, for programs and spreadsheets. docs/formats.md describes the file."""

from pathlib import Path

import pandas as pd

from bcd_jax.files import formats
from bcd_jax.files.graphs.cells import as_text

SUGGESTIONS_FILE = "suggestions.csv"


def write_suggestions(table: pd.DataFrame, file: Path) -> None:
    formats.save_table(table.assign(target=table["target"].map(as_text)), file)
