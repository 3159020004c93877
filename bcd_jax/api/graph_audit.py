"""`bcd_jax.audit` for a method that takes a table and returns a graph."""

import os
from collections.abc import MutableMapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bcd_jax._base import checks
from bcd_jax._base.machine import require_memory
from bcd_jax._base.progress import announce, show_progress
from bcd_jax._base.wording import counted
from bcd_jax.api.audit_output import FILES, write_audit
from bcd_jax.audits.graphs import result
from bcd_jax.audits.graphs.answers import collect
from bcd_jax.audits.graphs.biases import BIASES
from bcd_jax.audits.graphs.design import Design
from bcd_jax.audits.graphs.methods import fingerprint, resolve
from bcd_jax.files.audit_journal import journal
from bcd_jax.files.lease import sole_writer
from bcd_jax.files.output import as_folder, output_folder
from bcd_jax.report.graph_audit_figure import plot_graph_audit

# The answers, the directions of the method and of each control, and room to compute with them.
_COPIES_OF_THE_ANSWERS = 12


class GraphAudit(result.Outcome):
    """What `bcd_jax.audit` returns given `variables`. Printing it gives the verdicts in words."""

    def plot(self) -> Figure:
        """Accuracy as each bias turns, beside the controls, and any probabilities' calibration."""
        return plot_graph_audit(self)


def audit_graphs(
    method: Any,
    design: Design,
    runs: int,
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    progress: bool,
) -> GraphAudit:
    runs = checks.whole("runs", runs, least=20)
    tables = len(design.points) * runs
    needed = _COPIES_OF_THE_ANSWERS * 8 * tables * design.variables**2
    require_memory(needed, "the audit needs", "lower `runs` or `variables`")
    name, function = resolve(method)

    def run(kept: MutableMapping[str, np.ndarray]) -> GraphAudit:
        with show_progress(f"Auditing {name} on {tables:,} tables", tables, progress) as advance:
            return GraphAudit(name, design, collect(function, design, runs, kept, advance))

    if out is None:
        return run({})
    settings = {"method": name, "code": fingerprint(function), **design.arguments()}
    overwrite = checks.switch("overwrite", overwrite)
    with (
        sole_writer(as_folder(out)),
        output_folder(out, FILES, overwrite) as folder,
        journal(as_folder(out), settings, overwrite) as kept,
    ):
        announce(f"Resuming with {counted(len(kept), 'answer')}", progress and bool(kept))
        found = run(kept)
        words = {"headline": result.headline(found.verdict), "sentence": result.sentence}
        biases = {bias: BIASES[bias] for bias in design.biases}
        write_audit(found, folder, method, "graph_audit.html", biases=biases, **words)
    kept.file.unlink(missing_ok=True)
    return found
