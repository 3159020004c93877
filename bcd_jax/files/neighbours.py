"""What else a result's folder may hold: the command's own input, and other commands' results."""

import itertools
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import listed

# For each command that shares file names with another: a file that it alone writes, and those.
_SHARING = {
    "audit": ("verdict.json", ("summary.csv", "report.html")),
    "discover": ("edges.csv", ("report.html",)),
    "reproduce": ("claims.csv", ("summary.csv", "report.html")),
    "sweep": ("sweep.nc", ("summary.csv",)),
}
_MADE_FROM_A_GRAPH = (
    "score.json",
    *(f"effect.{form}" for form in ("json", "html", "png", "pdf")),
    *(f"suggestions.{form}" for form in ("csv", "html")),
)


def spare_inputs(folder: Path, names: Collection[str], inputs: Iterable[object]) -> None:
    """Refuse to write `names` if one of them is among the inputs, under whatever path."""
    paths = [checks.path("path", one) for one in inputs if isinstance(one, str | os.PathLike)]
    for path, name in itertools.product(paths, names):
        if path.exists() and (folder / name).exists() and path.samefile(folder / name):
            raise InputError(
                f"the result would replace its own input, {folder / name}: choose another folder "
                "for `out`"
            )


def spare_other_results(folder: Path, names: Collection[str]) -> None:
    """Refuse to write `names` if one of them belongs to the result of another command."""
    for command, (own, shared) in _SHARING.items():
        taken = [name for name in shared if name in names and (folder / name).exists()]
        if taken and own not in names and (folder / own).exists():
            raise InputError(
                f"`out` {folder} holds a result of bcd {command}, which would lose its "
                f"{listed(taken)}: choose another folder"
            )


def outdated_by(names: Collection[str]) -> tuple[str, ...]:
    """The files of other commands that would seem to be about a new result with these names."""
    return _MADE_FROM_A_GRAPH if _SHARING["discover"][0] in names else ()


def set_aside(folder: Path, files: Collection[Path]) -> Path:
    """Move outdated files to a folder of their own, and return it."""
    places = (folder / f"outdated-{number}" for number in itertools.count(1))
    aside = next(place for place in places if not os.path.lexists(place))
    aside.mkdir()
    for file in files:
        file.rename(aside / file.name)
    return aside
