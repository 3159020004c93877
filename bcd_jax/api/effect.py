"""`bcd effect`."""

import os
from collections.abc import Sequence
from typing import Any

from bcd_jax._base import checks
from bcd_jax.api.effect_result import Effect
from bcd_jax.api.posterior import Posterior, as_posterior, shown
from bcd_jax.files.effect import EFFECT_FILE, write_effect
from bcd_jax.files.output import output_folder
from bcd_jax.report.command import python_line, repeating_line

_FIGURES = (f"{name}.{end}" for name in ("effect", "robustness") for end in ("png", "pdf"))
_FILES = (EFFECT_FILE, "effect.html", *_FIGURES)


def effect(
    result: Posterior | str | os.PathLike[str],
    cause: str,
    outcome: str,
    *,
    values: Sequence[Any] | None = None,
    by: str | None = None,
    horizon: int | None = None,
    table: Any = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Effect:
    """What setting `cause` to B in place of A does to `outcome`, as `Posterior.effect` says.

    Args:
        result: A Posterior, a result's folder or its `posterior.nc`.
        values: A and B. By default the cause's quartiles, or its two commonest labels.
        by: A column that the cause does not act on, within whose levels or quartiles the effect
            is given too.
        horizon: For a series, the number of steps after a lasting change. By default 10.
        table: A file or a DataFrame with the data of the discovery, if that is no longer where
            `discover` read it or was not a file.
        seed: Of the folds in which boosted trees are fitted, and of a series' simulation.
        out: A folder for `effect.json`, the figures and `effect.html`. By default none is written.
        overwrite: Replace an earlier effect in `out`.

    Raises:
        InputError: If a name or a value is unknown, the result is damaged, or its table has
            changed or gone.
    """
    found = as_posterior(result, table).effect(
        cause, outcome, values, by=by, horizon=horizon, seed=seed
    )
    if out is not None:
        from bcd_jax.report.effect_page import write_effect_page

        command = _repeating_line(
            found, result, values, table, {"by": by, "horizon": horizon, "seed": seed}
        )
        overwrite = checks.switch("overwrite", overwrite)
        with output_folder(out, _FILES, overwrite, inputs=[result, table]) as folder:
            write_effect(found._answer, seed, folder / EFFECT_FILE)
            write_effect_page(found._answer, command, folder / "effect.html")
    return found


def _repeating_line(
    found: Effect, result: Any, values: Any, table: Any, options: dict[str, Any]
) -> str:
    names, is_file = [found.cause, found.outcome], isinstance(table, str | os.PathLike)
    arguments = {"values": None if values is None else list(found.values), **options}
    if table is None or is_file:
        return repeating_line("effect", shown(result), names, arguments | {"table": shown(table)})
    subject = "posterior" if isinstance(result, Posterior) else repr(shown(result))
    return python_line("effect", ", ".join([subject, *map(repr, names), "table=table"]), arguments)
