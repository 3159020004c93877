"""`bcd_jax.audit`."""

import json
import os
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import obey_thread_limit
from bcd_jax._base.progress import announce
from bcd_jax._base.wording import counted
from bcd_jax.audits.graph_audit import GraphAudit, GraphMethod
from bcd_jax.audits.graph_data import Simulation
from bcd_jax.audits.methods import Audit, collect, fingerprint
from bcd_jax.audits.pair_audit import PairAudit, PairMethod
from bcd_jax.audits.pair_data import DataShape
from bcd_jax.audits.verdicts import Verdicts, sentence
from bcd_jax.files import formats
from bcd_jax.files.audit_journal import journal
from bcd_jax.files.graphs.sources import as_frame
from bcd_jax.files.output import as_folder, output_folder, sole_writer
from bcd_jax.report.audit_figure import plot_audit
from bcd_jax.report.command import python_line, shell_line
from bcd_jax.report.page import embedded, write_page
from bcd_jax.report.style import save_figure

_FILES = ("verdict.json", "summary.csv", "report.html", "audit.png", "audit.pdf")


class AuditResult(Verdicts):
    """What `bcd_jax.audit` returns. Printing it gives the verdicts in words."""

    def plot(self) -> Figure:
        """Accuracy as each bias turns, beside the controls."""
        return plot_audit(self)


def audit(
    method: str | GraphMethod | PairMethod,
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
) -> AuditResult:
    """Test whether a method's answers follow an asymmetry of the data instead of the causes.

    With `variables` the method takes a table and returns a graph, and the biases are the columns'
    scale, R², entropy, shift and order. Without, it judges one pair of categorical variables under
    interventions, and the biases are their entropy and their shift.

    Args:
        method: With `variables`, a function `f(table)` of a DataFrame. It returns a matrix or a
            DataFrame whose row is the cause, or any other graph that `score` reads.
            On interventional data it may also be "enco", a `GraphENCO`, or one of
            the last two below, with a matrix for its answer. For a pair, one of:

            - A built-in learner, by name or as an instance.
            - A function `f(data, targets)`. `data` is an integer array, environments × rows × 2,
              the first environment observational, and `targets` has each environment's intervened
              column, or -1. It returns the probability that column 0 causes column 1.
            - A `bcd_jax.training.Learner` whose readout is that probability. Each round's data is
              the next environment, with the fields `rows`, `target`, `round`, `categories` and
              `variables`.

            Any of these can be named in a file, as `"FILE.py:NAME"`.
        variables: The number of columns in each table, from 3 to 100.
        data: With `variables`: "continuous", which is the default, "categorical", or
            "interventional" for categorical tables with a last column, `target`.
        runs: At least 20. With `variables`, the number of graphs: by default 600 / `variables`, or
            60 if that is more. For a pair, an even number at each of 42 points: by default 100.
        categories: The number of values of each variable: by default 4 in a table, 5 in a pair.
        interventions: The environments that have one: by default 10 for each of the `variables`,
            or 50 for a pair, where built-in learners draw their own.
        rows: By default 1000 in a continuous table, 2000 in a categorical one, and 200 in each
            environment.
        seed: From 0 to 2³² − 1.
        out: A folder for `verdict.json`, `summary.csv` and `report.html`. The audit of a function
            resumes from it if it was stopped. By default nothing is written.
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
    chosen: Audit
    if variables is not None:
        simulation = Simulation.checked(variables, data, rows, categories, seed, interventions)
        chosen = GraphAudit(method, simulation, runs, options, as_frame)
    elif data is not None:
        raise InputError("`data` needs `variables`, the number of columns in each table")
    else:
        given = {"categories": categories, "interventions": interventions, "rows": rows}
        shape = DataShape.checked(*DataShape(**{k: v for k, v in given.items() if v is not None}))
        chosen = PairAudit(method, shape, runs, seed, options, progress)

    def run(kept: MutableMapping[str, np.ndarray]) -> AuditResult:
        announce(f"Resuming with {counted(len(kept), 'answer')}", progress and bool(kept))
        return AuditResult(**vars(chosen.judge(collect(chosen, kept, progress))))

    if out is None:
        return run({})
    folder, overwrite = as_folder(out), checks.switch("overwrite", overwrite)
    settings = {"method": chosen.name, "code": fingerprint(chosen.method), **chosen.settings}
    with (
        sole_writer(folder),
        output_folder(folder, _FILES, overwrite) as scratch,
        journal(folder, settings, chosen.answer_shape, overwrite) as kept,
    ):
        result = run(kept if chosen.resumes else {})
        _write(result, scratch, method)
    kept.file.unlink(missing_ok=True)
    return result


def _write(result: AuditResult, folder: Path, method: Any) -> None:
    """`method` is as the user gave it."""
    verdict = result.verdict
    text = json.dumps(verdict, indent=2, ensure_ascii=False, allow_nan=False)
    (folder / "verdict.json").write_text(text + "\n", encoding="utf-8")
    formats.save_table(result.summary, folder / "summary.csv")
    save_figure(result.plot(), folder / "audit")
    if isinstance(method, str):
        # A page is for sharing, and an absolute path tells of its author's machine.
        shown = Path(method).name if Path(method).is_absolute() else method
        command = shell_line("audit", shown, verdict["config"])
    else:
        command = python_line("audit", "method", verdict["config"])
    write_page(
        folder / "report.html",
        "audit.html",
        **vars(result),
        sentence=sentence,
        image=embedded(folder / "audit.png"),
        command=command,
        versions=verdict["versions"],
    )
