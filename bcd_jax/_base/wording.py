"""Users' words inside our one-line messages."""

import difflib
import re
from collections.abc import Collection, Iterable

from bcd_jax._base.errors import InputError

_LONGEST = 60
_MOST = 5


def escaped(text: str) -> str:
    """`text` without line breaks, or backticks that the command line would take for a flag."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return shown.replace("`", r"\x60")


def quoted(text: str) -> str:
    return f"'{escaped(text if len(text) <= _LONGEST else text[:_LONGEST] + '…')}'"


def arrows(*names: str) -> str:
    """An edge or a path."""
    return " → ".join(map(quoted, names))


def unknown(name: str, known: Collection[str]) -> str:
    """The name and its nearest match, or some of the known names if none is near.

    >>> unknown("pmek", ["Raf", "Mek", "Erk"])
    "'pmek' (did you mean 'Mek'?)"
    """
    folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name[: 4 * _LONGEST].casefold(), folded, n=1, cutoff=0.5)
    if near:
        return f"{quoted(name)} (did you mean {quoted(folded[near[0]])}?)"
    return f"{quoted(name)} (not one of {listed(map(quoted, known))})"


def require_known(names: Iterable[str], known: Collection[str], problem: str) -> None:
    """Raise one error, which opens with `problem`, for all the names that are not known."""
    present = set(known)
    if absent := [name for name in dict.fromkeys(names) if name not in present]:
        raise InputError(f"{problem}: {', '.join(unknown(str(name), known) for name in absent)}")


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


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
