"""How the user wants a table to be read."""

import csv
import dataclasses
import io
import re
from collections.abc import Collection, Iterable, Mapping, Set
from typing import Any

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted

KINDS = ("auto", "continuous", "categorical")
NO_HEADER = "none"


@dataclasses.dataclass(kw_only=True)
class Choices:
    """The arguments of `discover` that concern the table, in forms that JSON and flags can hold.

    >>> Choices(ignore=3, ordinal={"size": ["S", "M, L"]}).ordinal
    ['size=S,"M, L"']
    """

    sheet: Any = None
    header: Any = None  # a number from 1, or NO_HEADER
    encoding: str | None = None
    kind: str = "auto"
    nominal: Any = ()
    ordinal: Any = ()
    continuous: Any = ()
    ignore: Any = ()
    context: Any = ()
    time: str | None = None
    lags: int | None = None
    group: str | None = None
    target_column: str | None = None
    no_target: Any = ()
    weight_column: str | None = None
    sampling_weights: str | None = None
    missing: Any = ()
    missing_as_level: Any = False
    drop_missing: bool = False

    def __post_init__(self) -> None:
        self.header = None if self.header is None else _as_header(self.header)
        self.encoding = None if self.encoding is None else _as_encoding(self.encoding)
        self.kind = checks.one_of("kind", self.kind, KINDS)
        self.lags = None if self.lags is None else checks.whole("lags", self.lags, least=0)
        self.drop_missing = checks.switch("drop_missing", self.drop_missing)
        if isinstance(self.ordinal, Mapping):
            self.ordinal = [_ordinal_entry(str(name), self.ordinal[name]) for name in self.ordinal]
        if not isinstance(self.missing_as_level, bool):
            self.missing_as_level = _as_words(self.missing_as_level) or False
        for field in (
            "nominal",
            "ordinal",
            "continuous",
            "ignore",
            "context",
            "no_target",
            "missing",
        ):
            setattr(self, field, _as_words(getattr(self, field)))
        for field in "sheet", "time", "group", "target_column", "weight_column", "sampling_weights":
            if (name := getattr(self, field)) is not None:
                setattr(self, field, str(name))

    @property
    def named_for_gap_level(self) -> list[str]:
        return [] if isinstance(self.missing_as_level, bool) else self.missing_as_level


def split_ordinal(entry: str, names: Collection[str]) -> tuple[str, tuple[str, ...]]:
    """The column that an entry of `ordinal` names, and its levels if the entry lists them.

    >>> split_ordinal("size=S, M", ["size"]), split_ordinal("a=b", ["a", "a=b"])
    (('size', ('S', 'M')), ('a=b', ()))
    """
    if entry in names or "=" not in entry:
        return entry, ()
    fitting = [name for name in names if entry.startswith(f"{name}=")]
    name = max(fitting, key=len, default=entry.partition("=")[0])
    listing = io.StringIO(entry[len(name) + 1 :], newline="")
    rows = csv.reader(listing, skipinitialspace=True)
    levels = tuple(level.strip() for row in rows for level in row)
    return name if fitting else name.strip(), levels


def _ordinal_entry(name: str, levels: Any) -> str:
    if levels is None or isinstance(levels, str):
        return f"{name}={levels}" if levels else name
    if isinstance(levels, Set) or not isinstance(levels, Iterable):
        raise InputError(
            f"`ordinal` must give {quoted(name)} a list of levels from the lowest to the highest"
        )
    line = io.StringIO()
    csv.writer(line).writerow(map(str, levels))
    return _ordinal_entry(name, line.getvalue().removesuffix("\r\n"))


def _as_header(value: Any) -> int | str:
    word = str(value).lower()
    if word in (NO_HEADER, "false"):
        return NO_HEADER
    # In pandas 0 is the first line, and elsewhere it means no header, so it is taken for neither.
    if not re.fullmatch(r"[1-9][0-9]{0,8}", word):
        raise InputError(
            "`header` must be the number of the line or row with the names, counted from 1, or "
            f"'{NO_HEADER}', got {value!r}"
        )
    return int(word)


def _as_encoding(name: Any) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), name).encoding
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"`encoding` must name one, such as utf-8, cp1251 or shift-jis, got {name!r}"
        ) from None


def _as_words(value: Any) -> list[str]:
    """One value or several as text, whatever a DataFrame labels its columns with."""
    if value is None:
        return []
    several = isinstance(value, Iterable) and not isinstance(value, str)
    words = list(dict.fromkeys(map(str, value if several else [value])))
    return sorted(words) if isinstance(value, Set) else words
