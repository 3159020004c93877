"""An effect in words, for the terminal and the pages."""

import math
from typing import NamedTuple

from bcd_jax._base.wording import quoted
from bcd_jax.effects.answer import Answer
from bcd_jax.effects.measures import Change, Estimate
from bcd_jax.effects.treatment import spoken
from bcd_jax.tables.table import Column


class Line(NamedTuple):
    measure: str
    estimate: str
    interval: str


def question(answer: Answer) -> str:
    first, second = (spoken(answer.cause, value) for value in answer.values)
    return (
        f"What setting {quoted(answer.cause.name)} to {second} in place of {first} does to "
        f"{quoted(answer.outcome.name)}"
    )


def sections(answer: Answer) -> list[tuple[str, list[Line]]]:
    """Each hump under its condition, and then the answer over all graphs."""
    humps = [
        (f"If {mode.condition} ({mode.probability:.0%})", _lines(answer.outcome, mode.change))
        for mode in answer.modes
        if mode.condition
    ]
    return [*humps, ("Over all graphs" if humps else "", _lines(answer.outcome, answer.change))]


def path_sentence(answer: Answer) -> str:
    chance = answer.path_probability
    words = "above 0.99" if chance >= 0.995 else "below 0.01" if chance < 0.005 else f"{chance:.2f}"
    cause, outcome = quoted(answer.cause.name), quoted(answer.outcome.name)
    return f"The probability that any path leads from {cause} to {outcome} is {words}."


def summary(answer: Answer) -> str:
    parts, text = sections(answer), [question(answer) + ":"]
    rows = [line for _, lines in parts for line in lines]
    first, second = (max(len(row[cell]) for row in rows) for cell in range(2))
    for heading, lines in parts:
        text += [f" {heading}:"] if heading else []
        text += [f"  {a:{first}}  {b:>{second}}  (95% interval: {c})" for a, b, c in lines]
    return "\n".join([*text, path_sentence(answer)])


def gist(answer: Answer) -> str:
    lines = _lines(answer.outcome, answer.change)[:2]
    figures = ", ".join(f"{line.measure} {line.estimate} ({line.interval})" for line in lines)
    return f"two answers; over both, {figures}" if answer.humps else figures


def _lines(outcome: Column, change: Change) -> list[Line]:
    lines, shares = [], list(change.share_changes.items())
    if change.mean_change and change.sd_ratio and not outcome.has_only_shares:
        unit = ", in levels" if outcome.levels and not outcome.amounts else ""
        lines.append(_line(f"change of the mean{unit}", change.mean_change, "+"))
        lines.append(_line("ratio of standard deviations", change.sd_ratio, ""))
    # Of two levels, the first loses what the second gains.
    for level, share in shares[len(shares) == 2 :]:
        points = Estimate(*(100 * value for value in share))
        lines.append(_line(f"share of {quoted(level)}, in percentage points", points, "+"))
    return lines


def _line(measure: str, figure: Estimate, sign: str) -> Line:
    """With the digits that give the interval's width to two places.

    >>> _line("", Estimate(1794.2, 480.1, 3111.9), "+")[1:], _line("", Estimate(1, 1, 1), "")[1:]
    (('+1,794', '+480 to +3,112'), ('1.00', '1.00 to 1.00'))
    """
    width = figure.high - figure.low
    width = max(width, abs(figure.estimate) * 1e-3) if width else 0
    decimals = max(1 - math.floor(math.log10(width)), 0) if width else 2
    plain = decimals <= 6 and max(map(abs, figure)) < 1e12
    form = f"{sign},.{decimals}f" if plain else f"{sign}.3g"
    estimate, low, high = (format(one, form) if one else "0" for one in figure)
    return Line(measure, estimate, f"{low} to {high}")
