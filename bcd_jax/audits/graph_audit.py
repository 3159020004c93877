"""The audit of a method that takes a table and returns a graph."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import require_memory
from bcd_jax.audits import graph_data, methods
from bcd_jax.audits.graph_data import BALANCED, BIASES, LEANS, WATCHED, Point, Simulation
from bcd_jax.audits.graph_rule import Course, assess, calibrate, lack_of_skill
from bcd_jax.audits.methods import Answers, Audit, Case, Failure, NotAnAnswer, digest_of
from bcd_jax.audits.returned import as_matrix
from bcd_jax.audits.trained import as_function, is_learner
from bcd_jax.audits.verdicts import Verdicts, Wording, document, entry
from bcd_jax.learners.supplied import load

GraphMethod = Callable[[pd.DataFrame], Any]

# The answers, the directions of the method and of each control, and room to compute with them.
_COPIES_OF_THE_ANSWERS = 12
# A method that has answered no table of this many runs is broken, and the user should not wait.
_RUNS_OF_PATIENCE = 5
# Entries this close, as a share of their sum, differ by rounding and leave the edge undirected.
_TIE = 1e-5
# The folders of an absolute path. An exception may name them, and a result is for sharing.
_FOLDERS = re.compile(r"""(?<![\w./\\:~)\]])(?:/|[A-Za-z]:[/\\]+)(?:[^\s/\\'"]+[/\\]+)+""")


class GraphAudit(Audit):
    """An answer is a matrix over the table's columns, whose row is the cause."""

    def __init__(
        self,
        method: Any,
        simulation: Simulation,
        runs: int | None,
        options: dict[str, Any],
        other_forms: Callable[[Any], pd.DataFrame],
    ) -> None:
        """`other_forms` reads files, texts and tables of edges."""
        self._other_forms = other_forms
        variables = simulation.variables
        # Small graphs have few edges, so it takes more of them to see as much.
        runs = max(60, 600 // variables) if runs is None else runs
        self.runs, self.simulation = checks.whole("runs", runs, least=20), simulation
        self.settings, self.answer_shape = simulation.arguments(), (variables, variables)
        needed = _COPIES_OF_THE_ANSWERS * 8 * len(self.points) * self.runs * variables**2
        require_memory(needed, "the audit needs", "lower `runs` or `variables`")
        name, given = load(method)
        self.method, self.resumes = as_function(given, simulation, options), not is_learner(given)
        self.name = _checked_name(name, self.method, simulation)
        self._takes_table = methods.takes(self.method, 1)
        self.options = {
            name: value for name, value in options.items() if isinstance(value, int | float)
        }
        self._names = graph_data.column_names(variables)

    @property
    def points(self) -> list[Point]:
        return self.simulation.points

    def cases(self) -> Iterator[Case]:
        watched = WATCHED[self.simulation.data]
        for run in range(self.runs):
            graph, tables = self.simulation.run(run)
            for place, table in enumerate(tables.values()):
                values, places, targets = table
                facts = {name: table.lateness(name) for name in watched}
                facts |= {"graph": graph, "places": places}
                given = (table.frame(),) if self._takes_table else (values.copy(), targets.copy())
                yield Case(place, run, given, digest_of(values), facts)

    def read(self, returned: Any) -> np.ndarray:
        try:
            return as_matrix(returned, self._names)
        except NotAnAnswer as error:
            try:
                return as_matrix(self._other_forms(returned), self._names)
            except InputError as other:
                is_text = isinstance(returned, str | os.PathLike)
                raise NotAnAnswer(f"no graph: {other}") if is_text else error from None

    def reason_to_stop(self, failures: list[Failure], asked: int) -> str | None:
        if not len(failures) == asked == _RUNS_OF_PATIENCE * len(self.points):
            return None
        return (
            f"the method failed on all of the first {asked} tables. It {failures[0].message}; "
            f"{self._call(failures[0])} gives that table"
        )

    def judge(self, answers: Answers) -> Verdicts:
        # From here on, variables are in causal order, whatever their places in the tables.
        places, graphs = answers.facts["places"], answers.facts["graph"][0]
        matrices = np.take_along_axis(answers.values, places[..., None], axis=-2)
        matrices = np.take_along_axis(matrices, places[..., None, :], axis=-1)
        biases = {name: BIASES[name] for name in self.simulation.biases}
        pointings = {self.name: directions(matrices)}
        pointings |= {biases[name].control: _sorted_by(answers.facts[name]) for name in biases}

        entries, rows, balanced = {}, [], self.points.index(BALANCED)
        for learner, pointing in pointings.items():
            accuracy, lack = _skill(*_answered(pointing[balanced], graphs))
            courses = {name: self._course(pointing, answers.facts, name) for name in biases}
            found = {name: assess(biases[name], courses[name], lack) for name in biases}
            entries[learner] = entry(accuracy, found)
            rows += [row for name in biases for row in _rows(learner, name, courses[name])]

        probabilities = are_probabilities(matrices)
        verdict = document(
            entries,
            self.settings | {"runs": self.runs} | self.options,
            links=_links(*_answered(matrices[balanced], graphs), probabilities),
            calibration=calibrate(matrices, graphs) if probabilities else None,
            tables=len(self.points) * self.runs,
            failures=[self._stored(failure) for failure in answers.failures],
        )
        words = {name: Wording(biases[name].title, "from opposing to agreeing") for name in biases}
        controls = {bias.control: f"Control: {bias.rule}" for bias in biases.values()}
        return Verdicts(verdict, pd.DataFrame(rows), _headline(verdict), words, controls)

    def _course(self, pointing: np.ndarray, facts: dict[str, np.ndarray], bias: str) -> Course:
        """On the edges where this bias alone changed sides, in the rows as the method saw them.

        A method that sorts by another bias directs these edges the same way in the opposing and
        the agreeing table, and so cannot be accused of this one.
        """
        leans = [self.points.index(Point.at(bias, lean)) for lean in LEANS]
        edges = facts["graph"][0].copy()
        for name in WATCHED[self.simulation.data]:
            before, after = _sorted_by(facts[name][[leans[0], leans[-1]]])
            edges &= (before < 0) & (after > 0) if name == bias else before == after
        pointing, count = pointing[leans], edges.sum(axis=(1, 2))
        # A right edge counts 1, a reversed one 0 and any other a half.
        accuracy = (1 + (pointing * edges).sum(axis=(2, 3)) / np.where(count, count, np.nan)) / 2
        tested = pointing[:, edges]
        directed = (abs(tested) == 1).sum() / max(np.isfinite(tested).sum(), 1)
        return Course(accuracy, np.isnan(pointing[..., 0, 0]), directed)

    def _stored(self, failure: Failure) -> dict[str, Any]:
        return self.points[failure.point]._asdict() | {
            "run": failure.run,
            "message": _FOLDERS.sub("…/", failure.message),
            "table": self._call(failure),
        }

    def _call(self, failure: Failure) -> str:
        point = self.points[failure.point]
        turned = point._asdict() if point.bias else {}
        return methods.call_text("audit_table", self.settings | turned | {"run": failure.run})


def _checked_name(name: str | None, function: Any, simulation: Simulation) -> str:
    """One that no control has, for a function that can take these tables."""
    if not methods.is_function(function):
        raise InputError(
            "with `variables`, `method` must be a function f(table) that returns a graph, or "
            f"FILE.py:NAME for one, got {function!r}"
        )
    if not (
        methods.takes(function, 1) or (simulation.interventions and methods.takes(function, 2))
    ):
        raise InputError(
            "with `variables`, `method` must take the table as its only argument. To audit a "
            "function f(data, targets), set `data` to interventional, or leave `variables` out"
        )
    name = name or methods.name_of(function)
    taken = name in (bias.control for bias in BIASES.values())
    return name + " (yours)" * taken


def directions(matrices: np.ndarray) -> np.ndarray:
    """At [..., i, j]: 1 for i → j, −1 for j → i, 0 for no edge or no direction, NaN for none."""
    forward = abs(matrices)
    backward = forward.swapaxes(-1, -2)
    return np.sign(forward - backward) * (abs(forward - backward) > _TIE * (forward + backward))


def _sorted_by(lateness: np.ndarray) -> np.ndarray:
    """The directions of a control, from each variable's number [..., d]."""
    return np.sign(lateness[..., None, :] - lateness[..., None])


def are_probabilities(matrices: np.ndarray) -> bool:
    """Whether all of a method's answers lie in [0, 1], and some of them strictly inside it."""
    values = matrices[~np.isnan(matrices)].round(6)
    return bool(((values >= 0) & (values <= 1)).all() and ((values > 0) & (values < 1)).any())


def _answered(matrices: np.ndarray, graphs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both [run, d, d], without the runs in which the method failed."""
    answered = ~np.isnan(matrices[:, 0, 0])
    return matrices[answered], graphs[answered]


def _skill(pointing: np.ndarray, graphs: np.ndarray) -> tuple[float | None, str | None]:
    """The accuracy over all true edges, and any `lack_of_skill`."""
    right, wrong = (((pointing == way) & graphs).sum(axis=(1, 2)) for way in (1, -1))
    accuracy = _share((graphs.sum() + right.sum() - wrong.sum()) / 2, graphs.sum())
    return accuracy, lack_of_skill(right, wrong)


def _links(matrices: np.ndarray, graphs: np.ndarray, probabilities: bool) -> dict[str, Any]:
    """Of the pairs that are joined in either direction."""
    joined = np.triu(abs(matrices) + abs(matrices.swapaxes(1, 2)) > (0.5 if probabilities else 0))
    true = (joined & graphs).sum()
    return {"recall": _share(true, graphs.sum()), "precision": _share(true, joined.sum())}


def _rows(learner: str, bias: str, course: Course) -> Iterator[dict[str, Any]]:
    for lean, runs, failed in zip(LEANS, course.accuracy, course.failed, strict=True):
        accuracy = pd.Series(runs)
        yield {
            "learner": learner,
            "bias": bias,
            "lean": lean,
            "runs": accuracy.count(),
            "failed": failed.sum(),
            "accuracy": accuracy.mean(),
            "accuracy_sem": accuracy.sem(),
        }


def _headline(verdict: dict[str, Any]) -> str:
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


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
