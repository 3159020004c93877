"""`bcd_jax.audit` for a method that judges one pair of variables."""

import os
from typing import Any

from matplotlib.figure import Figure

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.machine import require_memory
from bcd_jax._base.progress import show_progress
from bcd_jax.api.audit_output import FILES, write_audit
from bcd_jax.audits import methods, references
from bcd_jax.audits.answers import beliefs
from bcd_jax.audits.data import DataShape
from bcd_jax.audits.design import ENTROPY_AXIS, make_design
from bcd_jax.audits.result import Answers
from bcd_jax.files.output import output_folder
from bcd_jax.learners.base import PairLearner
from bcd_jax.report.audit_figure import plot_audit
from bcd_jax.sweeps.plan import with_options


class Audit(Answers):
    """What `bcd_jax.audit` returns. Printing it gives the verdicts in words."""

    def plot(self) -> Figure:
        """Accuracy along both axes, beside the controls and the ceiling, and over the ε × λ map."""
        return plot_audit(self)


def audit_pair(
    method: Any,
    shape: DataShape,
    runs: int,
    seed: int,
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    progress: bool,
    options: dict[str, Any],
) -> Audit:
    runs, seed = checks.whole("runs", runs, least=20), checks.seed(seed)
    if runs % 2:
        raise InputError(f"`runs` must be even, so that half have swapped columns, got {runs}")
    _require_memory(runs, shape)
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
    with output_folder(out, FILES, checks.switch("overwrite", overwrite)) as folder:
        result = run()
        write_audit(result, folder, method, "audit.html", labels=references.LABELS)
    return result


def _require_memory(runs: int, shape: DataShape) -> None:
    one_run = 64 * (shape.interventions + 1) * (shape.rows + 2 * shape.categories**2)
    advice = "lower `runs`, `rows`, `interventions` or `categories`"
    require_memory(one_run + 10_000 * runs, "the audit needs", advice)
