"""`bcd suggest`."""

import os
from collections.abc import Iterable

import numpy as np
import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.errors import InputError
from bcd_jax._base.versions import versions
from bcd_jax.api.posterior import USUAL_ROWS, Posterior, as_posterior, shown
from bcd_jax.effects.experiments import suggestions
from bcd_jax.files.output import output_folder
from bcd_jax.files.suggestions import SUGGESTIONS_FILE, write_suggestions
from bcd_jax.report.command import repeating_line
from bcd_jax.report.findings import titled
from bcd_jax.report.page import write_page
from bcd_jax.report.suggestions import as_table, verdict

_PAGE = "suggestions.html"


def suggest(
    result: Posterior | str | os.PathLike[str],
    *,
    cannot_set: str | Iterable[str] = (),
    rows: int = USUAL_ROWS,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Which column to intervene on next, the best first.

    Args:
        result: A Posterior, a result's folder or its `posterior.nc`, from any method.
        cannot_set: Columns that no experiment can set, such as age. They are left out.
        rows: How many rows the experiment would give.
        seed: Of the simulated readings.
        out: A folder for `suggestions.csv` and `suggestions.html`. By default nothing is written.
        overwrite: Replace earlier suggestions in `out`.

    Returns:
        The columns `target`, `expected_gain` (bits of information about the graph) and `questions`
        (the open ones that the experiment would do most to settle).
    """
    posterior, rows = as_posterior(result), checks.whole("rows", rows)
    graphs, random = posterior._result.graphs, np.random.default_rng(checks.seed(seed))
    several = isinstance(cannot_set, Iterable) and not isinstance(cannot_set, str)
    fixed = list(map(str, cannot_set if several else [cannot_set]))
    targets = sorted(set(range(len(graphs.names))) - set(graphs.places(*fixed)))
    if not targets:
        raise InputError("`cannot_set` names every column, so no experiment is left to suggest")
    found = suggestions(
        random, graphs, targets, rows, posterior.diagnostics.get("intervened_rows", {})
    )
    table = as_table(found)
    if out is not None:
        arguments = {"cannot_set": fixed, "rows": rows, "seed": seed}
        overwrite = checks.switch("overwrite", overwrite)
        with output_folder(out, (SUGGESTIONS_FILE, _PAGE), overwrite, inputs=[result]) as folder:
            write_suggestions(table, folder / SUGGESTIONS_FILE)
            write_page(
                folder / _PAGE,
                "suggest.html",
                suggestions=found,
                verdict=verdict(table),
                findings=titled(posterior.findings),
                **arguments,
                command=repeating_line("suggest", shown(result), [], arguments),
                versions=versions(),
            )
    return table
