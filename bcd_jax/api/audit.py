"""`bcd_jax.audit`."""

import os
from typing import Any

from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import obey_thread_limit
from bcd_jax.api.graph_audit import GraphAudit, audit_graphs
from bcd_jax.api.pair_audit import Audit, audit_pair
from bcd_jax.audits import methods
from bcd_jax.audits.data import DataShape
from bcd_jax.audits.graphs.design import Design
from bcd_jax.audits.graphs.methods import GraphMethod
from bcd_jax.learners.base import PairLearner
from bcd_jax.training import Learner

_RUNS_OF_A_PAIR = 100


def audit(
    method: str | GraphMethod | PairLearner | Learner | methods.Function,
    *,
    variables: int | None = None,
    data: str | None = None,
    runs: int | None = None,
    categories: int | None = None,
    interventions: int | None = None,
    rows: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> Audit | GraphAudit:
    """Test whether a method's answers follow an asymmetry of the data instead of the causes.

    With `variables` the method takes a table and returns a graph, and the biases are the columns'
    scale, R², entropy and order. Without, it judges one pair of categorical variables under
    interventions, and the biases are their entropy and their shift.

    Args:
        method: With `variables`, a function `f(table)` of a DataFrame. It returns a matrix or a
            DataFrame whose row is the cause, a networkx or causal-learn graph, a list of edges or
            a `Posterior`. For a pair, one of:

            - A built-in learner, by name or as an instance.
            - A function `f(data, targets)`. `data` is an integer array, environments × rows × 2,
              the first environment observational, and `targets` has each environment's intervened
              column, or -1. It returns the probability that column 0 causes column 1.
            - A `bcd_jax.training.Learner` whose readout is that probability. Each round's data is
              the next environment, with the fields `rows`, `target` and `round`.

            Any of these can be named in a file, as `"FILE.py:NAME"`.
        variables: The number of columns in each table, from 3 to 100.
        data: With `variables`: "continuous", which is the default, or "categorical".
        runs: At least 20. With `variables`, the number of graphs: by default 600 / `variables`, or
            60 if that is more. For a pair, an even number at each of 42 points: by default 100.
        categories: The number of values of each variable: by default 4 in a table, 5 in a pair.
        interventions: For a pair, the environments after the observational one: by default 50.
            Built-in learners draw their own.
        rows: By default 1000 in a continuous table, 2000 in a categorical one, and 200 in each
            environment of a pair.
        seed: From 0 to 2³² − 1.
        out: A folder for `verdict.json`, `summary.csv` and `report.html`. With `variables`, an
            audit that was stopped resumes from it. By default nothing is written.
        overwrite: Replace an earlier audit in `out`.
        progress: Show progress on standard error.
        **options: Hyper-parameters of a built-in learner.

    Returns:
        An object with `verdict`, `summary` and `plot()`.

    Raises:
        InputError: If an argument is bad, if a graph method fails on every table, or if a pair's
            method raises or returns anything but a probability. The message then has the call
            that gives the data on which it failed.
    """
    obey_thread_limit()
    if variables is not None:
        if unused := [*options, *["interventions"] * (interventions is not None)]:
            raise InputError(f"`{unused[0]}` is for the audit of a pair, and not for `variables`")
        design = Design.checked(variables, data, rows, categories, seed)
        runs = design.usual_runs if runs is None else runs
        return audit_graphs(method, design, runs, out, overwrite, progress)
    if data is not None:
        raise InputError("`data` needs `variables`, the number of columns in each table")
    given = {"categories": categories, "interventions": interventions, "rows": rows}
    shape = DataShape.checked(*DataShape(**{k: v for k, v in given.items() if v is not None}))
    runs = _RUNS_OF_A_PAIR if runs is None else runs
    return audit_pair(method, shape, runs, seed, out, overwrite, progress, options)
