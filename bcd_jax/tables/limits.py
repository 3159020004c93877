"""How small and how large a table may be."""

from bcd_jax._base.errors import InputError

MIN_ROWS = 20
MAX_ROWS = 5_000_000
MAX_VARIABLES = 500
# Room for targets, row labels and ignored columns beside the variables.
MAX_COLUMNS = MAX_VARIABLES + 50
MAX_CELLS = 50_000_000
MAX_LEVELS = 100
MARGIN_ROWS = 100  # of a title or a footer
# Whole numbers with at most this many values are levels. It admits months and scales of 0 to 10.
FEW_VALUES = 12
MAX_OBSERVATIONS = 10**9  # the total of a weight column
MAX_BYTES = 1_000_000_000
MAX_LINE = 1_000_000
# Workbooks and JSON are loaded whole, at many times their size.
MAX_SLOW_BYTES = 250_000_000
MAX_MEMORY = 3_000_000_000  # of the process that reads them, or a file of Stata, SPSS or SAS
MAX_KNOWLEDGE_BYTES = 4_000_000


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"the table has {columns:,} columns and the limit is {MAX_VARIABLES} variables: "
            "keep fewer, with a column for each variable and a row for each observation"
        )
    if rows > MAX_ROWS:
        raise InputError(f"the table is past the limit of {MAX_ROWS:,} rows: use a sample of them")
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"the table is past the limit of {MAX_CELLS:,} cells: use fewer rows or columns"
        )


def check_size(size: int, limit: int | None = None) -> None:
    limit = limit or MAX_BYTES
    if size > limit:
        raise InputError(
            f"its unpacked size is past the limit of {limit // 10**6:,} MB: use a part of it"
        )
