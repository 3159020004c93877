"""Reasons to doubt a result, in one form for programs, the terminal and the page."""

from typing import NamedTuple


class Finding(NamedTuple):
    code: str  # one of those that docs/formats.md lists
    columns: tuple[str, ...]  # that it is about; none if it is about the whole table or run
    message: str  # whole sentences, with what to do about it
    figure: float | None = None  # the measured number that raised it, if one did
