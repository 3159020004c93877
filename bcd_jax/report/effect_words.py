"""An effect in words, for the terminal and the pages."""

import math
from typing import NamedTuple

from bcd_jax._base.wording import counted, escaped, listed, quoted
from bcd_jax.effects.answer import Answer
from bcd_jax.effects.measures import TAIL, Change, Estimate
from bcd_jax.effects.robustness import Robustness
from bcd_jax.effects.treatment import spoken
from bcd_jax.graphs.metrics import SURE
from bcd_jax.tables.table import Column


class Line(NamedTuple):
    measure: str
    estimate: str
    interval: str


def question(answer: Answer) -> str:
    first, second = (spoken(answer.cause, value) for value in answer.values)
    is_open = answer.reverse_probability > 1 - SURE and not answer.is_ruled_out
    if answer.steps:
        return (
            f"What holding {quoted(answer.cause.name)} at {second} in place of {first} does to "
            f"{quoted(answer.outcome.name)} after {counted(len(answer.steps) - 1, 'step')}"
        )
    return (
        f"What setting {quoted(answer.cause.name)} to {second} in place of {first} does to "
        f"{quoted(answer.outcome.name)}{', if the former comes first' if is_open else ''}"
    )


def sections(answer: Answer) -> list[tuple[str, list[Line]]]:
    """The headline, and then each hump and each subgroup under its own heading."""
    if not answer.modes:
        return []
    found = [("", _lines(answer.outcome, answer.change))]
    for mode in answer.modes if answer.humps else ():
        heading = f"If {mode.condition} ({mode.probability:.0%})"
        found.append((heading, _lines(answer.outcome, mode.change)))
    if by := answer.subgroups:
        for name, rows, *figures in by.groups:
            heading = f"Where {quoted(by.column)} is {escaped(name)} ({counted(rows, 'row')})"
            lines = _lines(answer.outcome, Change._make(figures))
            found.append((heading if lines else f"{heading}, too few are at both values", lines))
    return found


def sentences(answer: Answer) -> list[str]:
    """What a reader needs beside the figures."""
    cause, outcome = quoted(answer.cause.name), quoted(answer.outcome.name)
    if not answer.modes:
        return ["The effect is not identified, so there is no estimate."]
    if answer.is_ruled_out:
        return [f"The knowledge rules out any path from {cause} to {outcome}."]
    if answer.steps:
        return _over_time(answer)
    found = []
    if answer.turn:
        point, is_trough = answer.turn
        first, then = ("falls", "rises") if is_trough else ("rises", "falls")
        place = f"{point:.2g}" if abs(point) < 10 else f"{float(f'{point:.3g}'):,.0f}"
        found.append(
            f"The relation is not monotone: {outcome} {first} until {cause} is about "
            f"{spoken(answer.cause, point) if answer.cause.levels else place}, and then {then}."
        )
    if by := answer.subgroups:
        verdict = "differs" if by.p_value < 2 * TAIL else "shows no clear difference"
        chance = "p < 0.001" if by.p_value < 0.001 else f"p = {by.p_value:.2g}"
        found.append(f"The effect {verdict} between the groups of {quoted(by.column)} ({chance}).")
    adjusted = listed(map(quoted, answer.adjusted_for)) if answer.adjusted_for else "nothing"
    found.append(f"Adjusted for {adjusted}.")
    found += [_robustness(answer.robustness, cause, outcome)] if answer.robustness else []
    found.append(f"The probability that {outcome} comes first is {_chance(answer)}.")
    return found


def _over_time(answer: Answer) -> list[str]:
    clear = [step for step, change in enumerate(answer.steps) if change.is_clear]
    first = (
        f"A clear change first shows at step {clear[0]}."
        if clear
        else "No step shows a clear change."
    )
    others = map(quoted, answer.adjusted_for)
    return [first, f"Adjusted for {listed(['the past', *others])}."]


def _robustness(robustness: Robustness, cause: str, outcome: str) -> str:
    value, for_interval, strongest = robustness
    words = (
        f"To explain the change away, a hidden cause would have to account for {_percent(value)} "
        f"of what varies in both {cause} and {outcome}"
    )
    words += f" ({_percent(for_interval)} to make it unclear)" if for_interval else ""
    if strongest:
        name, of_cause, of_outcome = strongest
        words += (
            f"; the strongest measured confounder, {quoted(name)}, accounts for "
            f"{_percent(of_cause)} and {_percent(of_outcome)}"
        )
    return f"{words}."


def summary(answer: Answer) -> str:
    parts, text = sections(answer), [question(answer) + ":"]
    rows = [line for _, lines in parts for line in lines]
    first, second = (max((len(row[cell]) for row in rows), default=0) for cell in range(2))
    for heading, lines in parts:
        text += [f" {heading}{':' if lines else '.'}"] if heading else []
        text += [f"  {a:{first}}  {b:>{second}}  (95% interval: {c})" for a, b, c in lines]
    return "\n".join([*text, *sentences(answer)])


def gist(answer: Answer) -> str:
    lines = _lines(answer.outcome, answer.change)[:2]
    figures = ", ".join(f"{line.measure} {line.estimate} ({line.interval})" for line in lines)
    return f"two answers; over both, {figures}" if answer.humps else figures or "not identified"


def _chance(answer: Answer) -> str:
    chance = answer.reverse_probability
    return "above 0.99" if chance >= 0.995 else "below 0.01" if chance < 0.005 else f"{chance:.2f}"


def _percent(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{share:.1%}" if share < 0.1 else f"{share:.0%}"


def _lines(outcome: Column, change: Change) -> list[Line]:
    lines, shares = [], list(change.share_changes.items())
    if change.mean_change and not outcome.has_only_shares:
        unit = ", in levels" if outcome.levels and not outcome.amounts else ""
        lines.append(_line(f"change of the mean{unit}", change.mean_change, "+"))
    if change.sd_ratio and not outcome.has_only_shares:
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
