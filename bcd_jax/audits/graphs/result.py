"""The outcome of a graph audit: verdicts, and the table behind them."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax._base.versions import FORMAT_VERSION, versions
from bcd_jax.audits.graphs import scores
from bcd_jax.audits.graphs.answers import Answers
from bcd_jax.audits.graphs.biases import BIASES
from bcd_jax.audits.graphs.calibration import Calibration, calibrate
from bcd_jax.audits.graphs.design import BALANCED, Design, Point
from bcd_jax.audits.graphs.systems import LEANS
from bcd_jax.audits.graphs.verdicts import Course, assess, lack_of_skill


@dataclasses.dataclass(frozen=True, repr=False)
class Outcome:
    """Of a graph method and the controls. Printing it gives the verdicts in words."""

    name: str
    _design: Design
    _answers: Answers

    @property
    def verdict(self) -> dict[str, Any]:
        """The contents of `verdict.json`."""
        design, calibration = self._design, self._calibration
        method, *controls = map(self._verdict, self._directions.values())
        return {
            **method,
            "links": self._links(),
            "calibration": calibration
            and calibration._asdict() | {"bins": [one._asdict() for one in calibration.bins]},
            "tables": len(design.points) * len(self._answers.graphs),
            "failures": [
                {**point._asdict(), "run": run, "message": words, "table": design.call(point, run)}
                for point, run, words in self._answers.failures
            ],
            "method": self.name,
            "references": dict(zip(list(self._directions)[1:], controls, strict=True)),
            "config": design.arguments() | {"runs": len(self._answers.graphs)},
            "versions": versions(),
            "format_version": FORMAT_VERSION,
        }

    @property
    def summary(self) -> pd.DataFrame:
        """The rows of `summary.csv`: the method and each control at each lean of each bias."""
        rows = []
        for name, pointing in self._directions.items():
            for bias in self._design.biases:
                course = self._course(pointing, bias)
                for place, lean in enumerate(LEANS):
                    accuracy = pd.Series(course.accuracy[place])
                    rows.append(
                        {
                            "learner": name,
                            "bias": bias,
                            "lean": lean,
                            "runs": accuracy.count(),
                            "failed": course.failed[place].sum(),
                            "accuracy": accuracy.mean(),
                            "accuracy_sem": accuracy.sem(),
                        }
                    )
        return pd.DataFrame(rows)

    def __repr__(self) -> str:
        verdict = self.verdict
        lines = [f"{self.name}: {headline(verdict)}"]
        for bias in self._design.biases:
            found = verdict[bias]
            lines.append(
                f"{BIASES[bias].title} bias: {verdict[f'{bias}_bias']}. {sentence(found['reason'])}"
            )
            if found["effect"] is not None:
                lines.append(
                    "  Change in accuracy from opposing to agreeing: {:+.2f} "
                    "(95%: {:+.2f} to {:+.2f})".format(found["effect"], *found["interval"])
                )
        if found := verdict["calibration"]:
            lines.append(f"Probabilities: {found['verdict']}. {sentence(found['reason'])}")
        if failures := verdict["failures"]:
            lines += [
                f"Failed on {len(failures):,} of {verdict['tables']:,} tables, which are left out. "
                f"On the first it {failures[0]['message']}",
                f"  {failures[0]['table']} gives that table",
            ]
        return "\n".join(lines)

    @functools.cached_property
    def _directions(self) -> dict[str, np.ndarray]:
        """[point, run, d, d], of the method and then of each control."""
        lateness = self._answers.lateness
        controls = {BIASES[b].control: scores.sorted_by(lateness[b]) for b in self._design.biases}
        return {self.name: scores.directions(self._answers.matrices), **controls}

    @functools.cached_property
    def _calibration(self) -> Calibration | None:
        matrices, graphs = self._answers.matrices, self._answers.graphs
        return calibrate(matrices, graphs) if scores.are_probabilities(matrices) else None

    def _course(self, pointing: np.ndarray, bias: str) -> Course:
        places = [self._design.points.index(Point.at(bias, lean)) for lean in LEANS]
        edges = scores.tested_edges(self._answers, bias, places[0], places[-1])
        tested = pointing[places][:, edges]
        directed = (abs(tested) == 1).sum() / max(np.isfinite(tested).sum(), 1)
        failed = np.isnan(pointing[places, :, 0, 0])
        return Course(scores.accuracies(pointing[places], edges), failed, directed)

    def _when_balanced(self, matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrices of the balanced tables that were answered, and their true graphs."""
        balanced = matrices[self._design.points.index(BALANCED)]
        answered = ~np.isnan(balanced[:, 0, 0])
        return balanced[answered], self._answers.graphs[answered]

    def _verdict(self, pointing: np.ndarray) -> dict[str, Any]:
        balanced, graphs = self._when_balanced(pointing)
        right, wrong = (((balanced == way) & graphs).sum(axis=(1, 2)) for way in (1, -1))
        lack = lack_of_skill(right, wrong)
        found = {
            bias: assess(BIASES[bias], self._course(pointing, bias), lack)
            for bias in self._design.biases
        }
        return {
            **{f"{bias}_bias": one.verdict for bias, one in found.items()},
            "accuracy": _share((graphs.sum() + right.sum() - wrong.sum()) / 2, graphs.sum()),
            **{
                bias: {
                    "effect": one.effect,
                    "interval": one.interval and list(one.interval),
                    "reason": one.reason,
                }
                for bias, one in found.items()
            },
        }

    def _links(self) -> dict[str, float | None]:
        matrices, graphs = self._when_balanced(self._answers.matrices)
        joined = np.triu(scores.links(matrices, self._calibration is not None))
        true = (joined & graphs).sum()
        return {"recall": _share(true, graphs.sum()), "precision": _share(true, joined.sum())}


def headline(verdict: dict[str, Any]) -> str:
    """How well the method does when no bias helps it."""
    if verdict["accuracy"] is None:
        return "It answered no table in which every bias is balanced."
    recall, precision = verdict["links"]["recall"], verdict["links"]["precision"]
    links = (
        "It links no columns"
        if precision is None
        else f"It finds {recall:.0%} of the true links, and {precision:.0%} of its links are true"
    )
    return (
        f"{verdict['accuracy']:.1%} right in its directions with every bias balanced, where "
        f"guessing gets 50%. {links}."
    )


def sentence(reason: str) -> str:
    return f"{reason[0].upper()}{reason[1:]}."


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
