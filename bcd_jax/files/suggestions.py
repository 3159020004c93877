"""Suggested experiments, for programs and spreadsheets. docs/formats.md describes the file."""

from pathlib import Path

import pandas as pd

from bcd_jax.files import formats
from bcd_jax.files.spreadsheets import as_name

SUGGESTIONS_FILE = "suggestions.csv"


def write_suggestions(table: pd.DataFrame, file: Path) -> None:
    # The quote before a name in a sentence guards it already, and should not be doubled.
    formats.save_table(table.assign(questions=table["questions"].map(as_name)), file)
