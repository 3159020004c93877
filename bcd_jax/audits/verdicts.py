"""The result of an audit, and the statistics that the rules for pairs and for graphs share."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcd_jax._base.versions import FORMAT_VERSION, versions


@dataclasses.dataclass(frozen=True)
class Assessment:
    """How a method fares as one bias turns."""

    verdict: str  # robust, susceptible or inconclusive
    effect: float | None  # the accuracy at one end of the turn, less that at the other
    interval: tuple[float, float] | None  # 95%, of the effect
    reason: str


class Wording(NamedTuple):
    """Of one bias, in the terminal and on the page."""

    title: str
    ends: str  # between which its effect is taken
    symbol: str | None = None  # of the number that turns it, if one does

    def sentence(self, reason: str) -> str:
        return sentence(f"along {self.symbol}, {reason}" if self.symbol else reason)


@dataclasses.dataclass(frozen=True, repr=False)
class Verdicts:
    """Of a method and its references. Printing them gives the verdicts in words."""

    verdict: dict[str, Any]  # the contents of `verdict.json`
    summary: pd.DataFrame  # the rows of `summary.csv`
    headline: str  # how well the method does
    biases: Mapping[str, Wording]
    references: Mapping[str, str]  # their labels

    def __repr__(self) -> str:
        verdict = self.verdict
        lines = [f"{verdict['method']}: {self.headline}"]
        for bias, words in self.biases.items():
            found = verdict[bias]
            reason = words.sentence(found["reason"])
            lines.append(f"{words.title} bias: {verdict[f'{bias}_bias']}. {reason}")
            if found["effect"] is not None:
                effect = "{:+.2f} (95%: {:+.2f} to {:+.2f})".format(
                    found["effect"], *found["interval"]
                )
                if found.get("flips_at") is not None and found["off_axis"] is None:
                    effect += f"; flips at {words.symbol} = {found['flips_at']:.2g}"
                lines.append(f"  Change in accuracy {words.ends}: {effect}")
        if found := verdict.get("calibration"):
            lines.append(f"Probabilities: {found['verdict']}. {sentence(found['reason'])}")
        if failures := verdict.get("failures"):
            lines += [
                f"Failed on {len(failures):,} of {verdict['tables']:,} tables, which are left out. "
                f"On the first it {failures[0]['message']}",
                f"  {failures[0]['table']} gives that table",
            ]
        return "\n".join(lines)


def entry(accuracy: float | None, assessments: Mapping[str, Assessment]) -> dict[str, Any]:
    """The keys of `verdict.json` that a method and each reference have."""
    found: dict[str, Any] = {f"{bias}_bias": one.verdict for bias, one in assessments.items()}
    found["accuracy"] = accuracy
    for bias, one in assessments.items():
        found[bias] = vars(one) | {"interval": one.interval and list(one.interval)}
        del found[bias]["verdict"]
    return found


def document(
    entries: Mapping[str, dict[str, Any]], config: dict[str, Any], **more: Any
) -> dict[str, Any]:
    """`verdict.json`, from the entries of the method and then of the references, by name."""
    (name, own), *references = entries.items()
    return {
        **own,
        **more,
        "method": name,
        "references": dict(references),
        "config": config,
        "versions": versions(),
        "format_version": FORMAT_VERSION,
    }


def sentence(reason: str) -> str:
    return f"{reason[0].upper()}{reason[1:]}."


def standard_errors(changes: np.ndarray) -> float:
    """How far their sum is from 0, if each one's sign were a fair coin."""
    return float(changes.sum() / np.sqrt(np.sum(changes**2))) if changes.any() else 0.0


def paired_effect(changes: np.ndarray) -> tuple[float, tuple[float, float]]:
    """The mean of the runs' changes in accuracy, and its 95% interval."""
    # One made-up change each way keeps the interval open when all runs agree (Agresti and Min).
    margin = 1.96 * np.append(changes, [-1, 1]).std() / np.sqrt(len(changes) + 2)
    effect = float(changes.mean())
    return effect, (float(max(effect - margin, -1)), float(min(effect + margin, 1)))
