"""`bcd_jax.reproduce`: the study's sweeps, its figures, and the tests of its claims."""

import functools
import os
from collections.abc import Collection, Iterable
from concurrent.futures import Future, as_completed
from pathlib import Path

import pandas as pd
import threadpoolctl
import xarray as xr

from bcd_jax._base import checks
from bcd_jax._base.machine import cores_available, on_a_core, require_memory, threads
from bcd_jax._base.progress import announce, show_progress
from bcd_jax._base.versions import versions
from bcd_jax.files import formats
from bcd_jax.files.checkpoints import Checkpoint, resumable_folder
from bcd_jax.files.sweeps import save_sweep
from bcd_jax.paper import design
from bcd_jax.paper.bias_samples import bias_table, sample_entropy, sample_shifts
from bcd_jax.paper.claims import check_claims
from bcd_jax.report.command import shell_line
from bcd_jax.report.page import embedded, write_page
from bcd_jax.report.paper_figures import FIGURES
from bcd_jax.report.style import save_figure, use_small_font
from bcd_jax.sweeps.execute import to_do
from bcd_jax.sweeps.layout import Layout, choose_layout
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.program import chunk_program
from bcd_jax.sweeps.results import summarize

_MOST_COMPILERS = 4  # each takes a few hundred megabytes


def reproduce(
    *,
    figures: int | Iterable[int] | None = None,
    quick: bool = False,
    runs: int | None = None,
    categories: int = 5,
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
        categories: K, the number of values of each variable. The paper has 5.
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
    size = size._replace(categories=checks.categories(categories))
    seed, overwrite = checks.seed(seed), checks.switch("overwrite", overwrite)
    plans = _plans(chosen, size, seed)
    layouts = {name: choose_layout(plan) for name, plan in plans.items()}
    held = sum(plan.result_bytes for plan in plans.values())
    require_memory(2 * held, "the study needs", "lower `runs`, or choose fewer `figures`")
    files = _file_names(chosen, plans)
    possible = _file_names(FIGURES, _plans(FIGURES, design.FULL, seed))
    left_out = [name for name in possible if name not in files]

    with resumable_folder(out, files, plans, overwrite, left_out) as (folder, checkpoints):
        sections, claims = _run_study(chosen, size, seed, checkpoints, layouts, folder, progress)
        spelled = claims["reproduced"].map({True: "true", False: "false"})
        formats.save_table(claims.assign(reproduced=spelled), folder / "claims.csv")
        named = None if figures is None else chosen
        given = {"seed": seed, "quick": bool(quick), "runs": runs, "figures": named}
        given["categories"] = None if size.categories == design.FULL.categories else size.categories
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
    pictures = [f"{_stem(figure)}.{kind}" for figure in figures for kind in ("png", "pdf")]
    trained = ["summary.csv", *(f"{name}.nc" for name in sweeps)] if sweeps else []
    return ["claims.csv", "report.html", "biases.csv", *pictures, *trained]


def _stem(figure: int) -> str:
    return f"figure_{figure:02}"


def _run_study(
    figures: list[int],
    size: design.Size,
    seed: int,
    checkpoints: dict[str, Checkpoint],
    layouts: dict[str, Layout],
    folder: Path,
    progress: bool,
) -> tuple[list[dict[str, object]], pd.DataFrame]:
    """Train, and return the page's sections and the claims.

    Tracing and drawing hold the interpreter's lock, and XLA does not. So to keep all cores busy,
    later sweeps are compiled and earlier figures are drawn while a sweep trains.
    """
    sweeps: dict[str, xr.Dataset] = {}
    summaries = []
    needed = {number: design.plans(number, size, seed) for number in figures}

    @functools.cache
    def results() -> design.Results:
        entropy, shifts = sample_entropy(size, seed), sample_shifts(size, seed)
        formats.save_table(bias_table(entropy, shifts), folder / "biases.csv")
        return design.Results(size, sweeps, entropy, shifts)

    def present(number: int) -> tuple[dict[str, object], pd.DataFrame]:
        return _section(number, results(), folder), check_claims(results(), [number])

    def present_what_is_ready() -> None:
        for number in figures:
            if number not in presented and needed[number].keys() <= sweeps.keys():
                presented[number] = artist.submit(on_a_core, present, number)

    presented: dict[int, Future[tuple[dict[str, object], pd.DataFrame]]] = {}
    finished = [checkpoint.finished for checkpoint in checkpoints.values()]
    programs = {
        one.finished.plan.learner: name for name, one in checkpoints.items() if one.finished.left
    }
    with (
        # The bootstrap's products are small, so further threads would only spin.
        threadpoolctl.threadpool_limits(1, "blas"),
        threads(min(cores_available(), _MOST_COMPILERS)) as compilers,
        threads(1) as artist,
    ):
        for name in programs.values():
            compilers.submit(
                on_a_core, chunk_program, checkpoints[name].finished.plan, layouts[name]
            )
        present_what_is_ready()
        if checkpoints:
            announce(f"Devices: {next(iter(layouts.values()))}", progress)
            work = sum(runs.work_left for runs in finished)
            with show_progress(f"Training: {to_do(finished)}", work, progress) as advance:
                for name, checkpoint in checkpoints.items():
                    dataset = checkpoint.complete(layouts[name], advance)
                    save_sweep(dataset, folder / f"{name}.nc")
                    summaries.append(summarize(dataset).assign(sweep=name))
                    sweeps[name] = dataset.squeeze(drop=True).transpose("run", ...)
                    present_what_is_ready()
            formats.save_table(pd.concat(summaries), folder / "summary.csv")
        pending = [job for job in presented.values() if not job.done()]
        with show_progress("Drawing", len(pending), progress) as advance:
            for _ in as_completed(pending):
                advance(1)
    sections, claims = zip(*(presented[number].result() for number in figures), strict=True)
    return list(sections), pd.concat(claims, ignore_index=True)


def _section(number: int, results: design.Results, folder: Path) -> dict[str, object]:
    """Save a figure, and return its part of the page."""
    title, caption, draw = FIGURES[number]
    figure = draw(results)
    use_small_font(figure)
    save_figure(figure, folder / _stem(number))
    return {
        "number": number,
        "title": title,
        "caption": caption.format(**results.size._asdict()),
        "stem": _stem(number),
        "image": embedded(folder / f"{_stem(number)}.png"),
        "inches": figure.get_figwidth(),
    }
