"""Asks a graph method about every table of an audit."""

import hashlib
from collections.abc import MutableMapping
from typing import NamedTuple

import numpy as np

from bcd_jax._base.errors import InputError
from bcd_jax._base.progress import Advance
from bcd_jax.audits.graphs.biases import BIASES, WATCHED
from bcd_jax.audits.graphs.design import Case, Design, Point
from bcd_jax.audits.graphs.methods import GraphMethod
from bcd_jax.audits.graphs.returned import NotAGraph, as_matrix
from bcd_jax.audits.methods import describe

# A method that has answered no table of this many runs is broken, and the user should not wait.
_RUNS_OF_PATIENCE = 5


class Failure(NamedTuple):
    point: Point
    run: int
    message: str  # completes "the method …"


class Answers(NamedTuple):
    """Variables are in causal order, whatever their places in the tables."""

    graphs: np.ndarray  # bool [run, d, d]
    matrices: np.ndarray  # [point, run, d, d], NaN where the method failed
    lateness: dict[str, np.ndarray]  # for each watched bias, [point, run, d]
    failures: list[Failure]


def collect(
    method: GraphMethod,
    design: Design,
    runs: int,
    kept: MutableMapping[str, np.ndarray],
    advance: Advance,
) -> Answers:
    """`kept` has earlier answers under a digest of their tables, and takes each new one."""
    shape = len(design.points), runs, design.variables
    answers = Answers(
        np.empty((runs, design.variables, design.variables), bool),
        np.full((*shape, design.variables), np.nan),
        {bias: np.empty(shape) for bias in WATCHED[design.data]},
        [],
    )
    for run in range(runs):
        answers.graphs[run], cases = design.run(run)
        for place, (point, case) in enumerate(cases.items()):
            for bias, values in answers.lateness.items():
                values[place, run] = BIASES[bias].lateness(case.values)[case.places]
            digest = hashlib.sha256(case.values.tobytes()).hexdigest()[:16]
            answer = kept[digest] if digest in kept else _ask(method, case)
            if isinstance(answer, str):
                answers.failures.append(Failure(point, run, answer))
            else:
                kept.setdefault(digest, answer)
                answers.matrices[place, run] = case.by_variable(answer)
            advance(1)
        if run + 1 == _RUNS_OF_PATIENCE and len(answers.failures) == (run + 1) * len(cases):
            first = answers.failures[0]
            raise InputError(
                f"the method failed on all of the first {len(answers.failures)} tables. It "
                f"{first.message}; {design.call(first.point, first.run)} gives that table"
            )
    return answers


def _ask(method: GraphMethod, case: Case) -> np.ndarray | str:
    """The method's matrix over the table's columns, or what went wrong."""
    try:
        return as_matrix(method(case.frame()), case.names)
    except NotAGraph as error:
        return f"returned {error}"
    except BaseException as error:
        # A library written in Rust fails with a PanicException, which is not an Exception.
        if isinstance(error, Exception | SystemExit) or type(error).__name__ == "PanicException":
            return f"raised {describe(error)}"
        raise
