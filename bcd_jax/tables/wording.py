"""Users' words inside our one-line messages."""

from collections.abc import Collection, Iterable

from bcd_jax.graphs.names import unknown_name

_LONGEST = 60
_MOST = 5


def escaped(text: str) -> str:
    """`text` without line breaks, or backticks that the command line would take for a flag."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return shown.replace("`", r"\x60")


def quoted(text: str) -> str:
    return f"'{escaped(text if len(text) <= _LONGEST else text[:_LONGEST] + '…')}'"


def unknown(name: str, known: Collection[str]) -> str:
    """A name that is not among the known ones, with the nearest that is."""
    return escaped(unknown_name(name[: 4 * _LONGEST], known))


def listed(items: Iterable[object], total: int | None = None) -> str:
    """The first few items in a phrase. `total` counts them when only the first are given.

    >>> listed(range(3)), listed(range(9))
    ('0, 1 and 2', '0, 1, 2, 3, 4 and 4 more')
    """
    words = [str(item) for item in items]
    more = (total or len(words)) - _MOST
    *first, last = [*words[:_MOST], f"{more:,} more"] if more > 0 else words
    return f"{', '.join(first)} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
