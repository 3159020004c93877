"""`bcd_jax.reproduce`."""

import os
from collections.abc import Collection, Iterable

import pandas as pd

from bcd_jax._base import checks
from bcd_jax._base.machine import require_memory
from bcd_jax._base.versions import versions
from bcd_jax.api.study import run_study, stem
from bcd_jax.files import formats
from bcd_jax.files.sweeps.folder import resumable_folder
from bcd_jax.paper import design
from bcd_jax.report.command import shell_line
from bcd_jax.report.page import write_page
from bcd_jax.report.paper_figures import FIGURES
from bcd_jax.sweeps.layout import choose_layout
from bcd_jax.sweeps.plan import Plan


def reproduce(
    *,
    figures: int | Iterable[int] | None = None,
    quick: bool = False,
    runs: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] = "results/paper",
    overwrite: bool = False,
    progress: bool = True,
) -> pd.DataFrame:
    """Rerun the study of Schwabe et al., and test what the paper says about each figure.

    Args:
        figures: The paper's numbers of the figures to make. By default, 3 to 15.
        quick: Use fewer runs, epochs and grid points. The verdicts are then only a preview.
        runs: Runs a point, in place of the paper's 100. More of them settle close verdicts.
        seed: From 0 to 2³² − 1.
        out: The folder for the figures, `claims.csv`, `report.html` and the stored sweeps.
            Runs that it already holds are not trained again, so this resumes or redraws.
        overwrite: Replace an earlier result in `out`, all of its figures included.
        progress: Show progress on standard error.

    Returns:
        The rows of `claims.csv`.

    Raises:
        InputError: Before any work, if an argument is bad or `out` cannot take the result.
    """
    chosen = list(FIGURES) if figures is None else _checked_figures(figures)
    size = design.QUICK if checks.switch("quick", quick) else design.FULL
    if runs is not None:
        # With fewer, a bootstrap gives no usable error bar.
        size = size._replace(runs=checks.whole("runs", runs, least=10))
    seed, overwrite = checks.seed(seed), checks.switch("overwrite", overwrite)
    plans = _plans(chosen, size, seed)
    layouts = {name: choose_layout(plan) for name, plan in plans.items()}
    held = sum(plan.result_bytes for plan in plans.values())
    require_memory(2 * held, "the study needs", "lower `runs`, or choose fewer `figures`")
    files = _file_names(chosen, plans)
    possible = _file_names(FIGURES, _plans(FIGURES, design.FULL, seed))
    left_out = [name for name in possible if name not in files]

    with resumable_folder(out, files, plans, overwrite, left_out) as (folder, checkpoints):
        sections, claims = run_study(chosen, size, seed, checkpoints, layouts, folder, progress)
        spelled = claims["reproduced"].map({True: "true", False: "false"})
        formats.save_table(claims.assign(reproduced=spelled), folder / "claims.csv")
        named = None if figures is None else chosen
        given = {"seed": seed, "quick": bool(quick), "runs": runs, "figures": named}
        write_page(
            folder / "report.html",
            "paper.html",
            sections=sections,
            claims=claims.to_dict("records"),
            size=size,
            quick=quick,
            command=shell_line("reproduce", None, given),
            versions=versions(),
        )
    return claims


def _checked_figures(figures: object) -> list[int]:
    numbers = checks.each("figures", figures, lambda one: checks.one_of("figures", one, FIGURES))
    return sorted(set(numbers))


def _plans(figures: Iterable[int], size: design.Size, seed: int) -> dict[str, Plan]:
    return {
        name: plan for figure in figures for name, plan in design.plans(figure, size, seed).items()
    }


def _file_names(figures: Iterable[int], sweeps: Collection[str]) -> list[str]:
    pictures = [f"{stem(figure)}.{kind}" for figure in figures for kind in ("png", "pdf")]
    trained = ["summary.csv", *(f"{name}.nc" for name in sweeps)] if sweeps else []
    return ["claims.csv", "report.html", "biases.csv", *pictures, *trained]
