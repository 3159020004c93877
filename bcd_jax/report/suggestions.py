"""Suggested experiments in words."""

from collections.abc import Sequence

import pandas as pd

from bcd_jax._base.wording import arrows, escaped, quoted
from bcd_jax.effects.experiments import Question, Suggestion

_WORTHWHILE = 0.2  # bits: what settling a question that stands at 97 to 3 would give
_MOST_QUESTIONS, _MOST_TARGETS = 5, 8


def as_table(suggestions: Sequence[Suggestion]) -> pd.DataFrame:
    rows = [
        (one.target, one.expected_gain, " ".join(map(_asked, one.questions[:_MOST_QUESTIONS])))
        for one in suggestions
    ]
    return pd.DataFrame(rows, columns=["target", "expected_gain", "questions"])


def verdict(table: pd.DataFrame) -> str:
    target, gain = table["target"].iloc[0], table["expected_gain"].iloc[0]
    if gain < _WORTHWHILE:
        return "No experiment on these columns is expected to tell much more about the graph."
    return f"Intervene on {quoted(target)} next. That should give {gain:.2f} bits about the graph."


def summary(table: pd.DataFrame) -> str:
    lines = [verdict(table), "  bits  target, and what it would help to settle"]
    for target, gain, questions in table.head(_MOST_TARGETS).itertuples(index=False):
        lines.append(f"  {gain:4.2f}  {escaped(target)}{': ' if questions else ''}{questions}")
    if len(table) > _MOST_TARGETS:
        lines.append(f"  and {len(table) - _MOST_TARGETS} more")
    return "\n".join([*lines, "One bit settles one question that stands at even odds."])


def _asked(question: Question) -> str:
    edge = arrows(question.first, question.second)
    return f"Is it {edge} or the reverse?" if question.is_about_direction else f"Is {edge} real?"
