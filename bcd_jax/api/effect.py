"""`bcd effect`."""

import os
from collections.abc import Sequence
from typing import Any

from bcd_jax._base import checks
from bcd_jax.api.effect_result import Effect
from bcd_jax.api.posterior import Posterior, as_posterior
from bcd_jax.files.effect import EFFECT_FILE, write_effect
from bcd_jax.files.output import output_folder
from bcd_jax.report.command import repeating_line

_FILES = (EFFECT_FILE, "effect.html", "effect.png", "effect.pdf")


def effect(
    result: Posterior | str | os.PathLike[str],
    cause: str,
    outcome: str,
    *,
    values: Sequence[Any] | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Effect:
    """What setting `cause` to B in place of A does to `outcome`, as `Posterior.effect` says.

    Args:
        result: A Posterior, a result's folder or its `posterior.nc`.
        values: A and B. By default the cause's quartiles, or its two commonest labels.
        seed: Of the simulation.
        out: A folder for `effect.json`, the figure and `effect.html`. By default none is written.
        overwrite: Replace an earlier effect in `out`.

    Raises:
        InputError: If a name or a value is unknown, or the result is damaged or has no mechanisms.
    """
    found = as_posterior(result).effect(cause, outcome, values, seed=seed)
    if out is not None:
        from bcd_jax.report.effect_page import write_effect_page

        arguments = {"values": list(found.values), "seed": seed}
        command = repeating_line("effect", result, [found.cause, found.outcome], arguments)
        overwrite = checks.switch("overwrite", overwrite)
        with output_folder(out, _FILES, overwrite, inputs=[result]) as folder:
            write_effect(found._answer, seed, folder / EFFECT_FILE)
            write_effect_page(found._answer, command, folder / "effect.html")
    return found
