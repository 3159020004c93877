"""`bcd_jax.audit`."""

import json
import os
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import obey_thread_limit, require_memory
from bcd_jax._base.progress import show_progress
from bcd_jax.audits import methods, references
from bcd_jax.audits.answers import beliefs
from bcd_jax.audits.data import DataShape
from bcd_jax.audits.design import ENTROPY_AXIS, make_design
from bcd_jax.audits.result import Answers
from bcd_jax.files import formats
from bcd_jax.files.output import output_folder
from bcd_jax.learners.base import PairLearner
from bcd_jax.report.audit_figure import plot_audit
from bcd_jax.report.command import python_line, shell_line
from bcd_jax.report.page import embedded, write_page
from bcd_jax.report.style import save_figure
from bcd_jax.sweeps.plan import with_options
from bcd_jax.training import Learner

_FILES = ("verdict.json", "summary.csv", "report.html", "audit.png", "audit.pdf")


class Audit(Answers):
    """What `bcd_jax.audit` returns. Printing it gives the verdicts in words."""

    def plot(self) -> Figure:
        """Accuracy along both axes, beside the controls and the ceiling, and over the ε × λ map."""
        return plot_audit(self)


def audit(
    method: str | PairLearner | Learner | methods.Function,
    *,
    runs: int = 100,
    categories: int = 5,
    interventions: int = 50,
    rows: int = 200,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> Audit:
    """Test whether a method's answers follow the entropy or the shift asymmetry of the data.

    Args:
        method: One of:

            - A built-in learner, by name or as an instance.
            - A function `f(data, targets)`. `data` is an integer array, environments × rows × 2,
              the first environment observational, and `targets` has each environment's intervened
              column, or -1. It returns the probability that column 0 causes column 1.
            - A `bcd_jax.training.Learner` whose readout is that probability. Each round's data is
              the next environment, with the fields `rows`, `target` and `round`.
            - `"FILE.py:NAME"`, for any of these in a file.
        runs: Runs at each of the 42 points: an even number, at least 20.
        categories: K, the number of values of each variable.
        interventions: Environments after the observational one. Built-in learners draw their own.
        rows: Rows in each environment.
        seed: From 0 to 2³² − 1.
        out: A folder for `verdict.json`, `summary.csv` and `report.html`. By default nothing is
            written.
        overwrite: Replace an earlier audit in `out`.
        progress: Show progress on standard error.
        **options: Hyper-parameters of a built-in learner.

    Returns:
        An object with `verdict`, `summary` and `plot()`.

    Raises:
        InputError: If an argument is bad, or the method raises or returns anything but a
            probability. The message then has the ε, λ, seed and run that repeat it.
    """
    shape = DataShape.checked(categories, interventions, rows)
    runs, seed = checks.whole("runs", runs, least=20), checks.seed(seed)
    if runs % 2:
        raise InputError(f"`runs` must be even, so that half have swapped columns, got {runs}")
    _require_memory(runs, shape)
    obey_thread_limit()
    name, subject = methods.resolve(method, shape)
    if name in references.LABELS:
        name += " (yours)"
    if isinstance(subject, PairLearner) and not isinstance(subject, methods.OnAuditData):
        subject = with_options(subject, options)
        options = dict(vars(subject))
    elif options:
        raise InputError(f"`{next(iter(options))}` is an option of the built-in learners only")
    config = {"runs": runs, **shape._asdict(), "seed": seed, **options}

    def run() -> Audit:
        with show_progress("Balancing the shifts", len(ENTROPY_AXIS), progress) as advance:
            design = make_design(shape.categories, advance)
        belief = beliefs(name, subject, design, shape, runs, seed, progress)
        return Audit(name, design, belief, config)

    if out is None:
        return run()
    with output_folder(out, _FILES, checks.switch("overwrite", overwrite)) as folder:
        result = run()
        _write(result, folder, method if isinstance(method, str) else None)
    return result


def _require_memory(runs: int, shape: DataShape) -> None:
    one_run = 64 * (shape.interventions + 1) * (shape.rows + 2 * shape.categories**2)
    advice = "lower `runs`, `rows`, `interventions` or `categories`"
    require_memory(one_run + 10_000 * runs, "the audit needs", advice)


def _write(result: Audit, folder: Path, method: str | None) -> None:
    verdict = result.verdict
    text = json.dumps(verdict, indent=2, ensure_ascii=False, allow_nan=False)
    (folder / "verdict.json").write_text(text + "\n", encoding="utf-8")
    formats.save_table(result.summary, folder / "summary.csv")
    save_figure(result.plot(), folder / "audit")
    config = verdict["config"]
    command = (
        shell_line("audit", method, config) if method else python_line("audit", "method", config)
    )
    write_page(
        folder / "report.html",
        "audit.html",
        verdict=verdict,
        labels=references.LABELS,
        image=embedded(folder / "audit.png"),
        command=command,
        versions=verdict["versions"],
    )
