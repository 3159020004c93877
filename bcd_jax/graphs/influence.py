"""Which way an edge acts, and how strongly. docs/formats.md defines both."""

from collections.abc import Mapping
from typing import NamedTuple

POSITIVE, NEGATIVE, NON_MONOTONE, UNORDERED = "positive", "negative", "non-monotone", "unordered"


class Influence(NamedTuple):
    """Of a cause on the mean or on the spread of its effect, with the other causes held fixed."""

    sign: str
    strength: float
    moment: str  # "mean" or "variance"
    level: str | None = None  # of an effect with only shares: the one that the rest speaks of
    lowest: str | None = None  # the levels of the cause, if it has any, where the effect is lowest
    highest: str | None = None  # and highest


Influences = Mapping[tuple[str, int, int], Influence]  # by the kind of edge, cause and effect
