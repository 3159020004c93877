"""Variables' names in messages, with a hint for those that are misspelled."""

import difflib
from collections.abc import Collection, Iterable

from bcd_jax.errors import InputError

_MOST_LISTED = 8


def unknown_name(name: str, known: Collection[str]) -> str:
    """The name and its nearest match, or some of the known names if none is near.

    >>> unknown_name("pmek", ["Raf", "Mek", "Erk"])
    "'pmek' (did you mean 'Mek'?)"
    """
    folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5)
    hint = f"did you mean {folded[near[0]]!r}?" if near else f"not one of {listed(known)}"
    return f"{name!r} ({hint})"


def require_known(names: Iterable[str], known: Collection[str], problem: str) -> None:
    """Raise one error, which opens with `problem`, for all the names that are not known."""
    present = set(known)
    unknown = [name for name in dict.fromkeys(names) if name not in present]
    if unknown:
        raise InputError(f"{problem}: {', '.join(unknown_name(name, known) for name in unknown)}")


def listed(names: Collection[str]) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(map(repr, list(names)[:_MOST_LISTED]))
    more = len(names) - _MOST_LISTED
    return f"{shown} and {more} more" if more > 0 else shown
