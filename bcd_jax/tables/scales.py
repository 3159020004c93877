"""The order that levels in words have by themselves."""

import re
from collections.abc import Sequence

# Each runs from the lowest to the highest. Words with a bar between them share a step.
_SCALES = (
    "none|no, very low|lowest, low|lo, mid|middle|medium|med|moderate|normal|average, high|hi, "
    "very high|highest",
    "never, very rarely|almost never, rarely|seldom, occasionally, sometimes, often|frequently, "
    "very often|usually, almost always, always",
    "never, yearly, monthly, weekly, daily",
    "strongly disagree, disagree, somewhat disagree|slightly disagree, "
    "neutral|neither|neither agree nor disagree|undecided, somewhat agree|slightly agree, agree, "
    "strongly agree",
    "very dissatisfied, dissatisfied, neutral, satisfied, very satisfied",
    "none|absent|no, minimal|slight, mild, moderate, severe, very severe|extreme|critical",
    "none, very little, little|a little, some|moderate, much|a lot, very much",
    "very poor|very bad, poor|bad, fair|average, good, very good, excellent",
    "xs|tiny|very small, s|small, m|medium, l|large|big, xl|very large|huge, xxl",
)
_LEADING_NUMBER = re.compile(r"([^\w+.-]*)([+-]?(\d+(\.\d+)?|\.\d+))")
_THOUSANDS_COMMA = re.compile(r"(?<!\b0),(?=\d{3}\b)")
_UNIT = re.compile(r"\d\s*(sec|min|h|day|week|month|year|[mµk]?g|[mck]?m|k)(?:ute|our|ond)?s?\b")


def natural_order(levels: Sequence[str]) -> list[str] | None:
    """The levels from the lowest to the highest, or None if they do not show it.

    >>> natural_order(["High", "low", "mid"]), natural_order(["10 - best", "2 - poor", "9"])
    (['low', 'mid', 'High'], ['2 - poor', '9', '10 - best'])
    """
    words = [" ".join(re.split(r"[\s_-]+", level.casefold())) for level in levels]
    rankings = [_leading_numbers(levels), *(_steps(words, scale) for scale in _SCALES)]
    for ranks in rankings:
        if len(set(ranks)) == len(levels):
            return [level for _, level in sorted(zip(ranks, levels, strict=True))]
    # With two levels, the order only sets the sign of an effect.
    return list(levels) if len(levels) <= 2 else None


def _steps(words: Sequence[str], scale: str) -> list[tuple[float, int]]:
    steps = {word: i for i, step in enumerate(scale.split(", ")) for word in step.split("|")}
    return [(steps[word], 0) for word in words if word in steps]


def _leading_numbers(levels: Sequence[str]) -> list[tuple[float, int]]:
    """Each level's number, and whether it lies below or above it, as "<5" and ">5" do."""
    # Numbers in different units, as in "2 weeks" and "1 month", cannot be compared.
    if len({unit for level in levels for unit in _UNIT.findall(level.casefold())}) > 1:
        return []
    plain = (_THOUSANDS_COMMA.sub("", level).replace("−", "-") for level in levels)
    found = (_LEADING_NUMBER.match(re.sub(r"(?<=\d),(?=\d)", ".", level)) for level in plain)
    return [
        (float(match[2]), bool(set(match[1]) & set(">≥")) - bool(set(match[1]) & set("<≤")))
        for match in found
        if match
    ]
