"""`bcd_jax.reproduce`."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pandas as pd
import xarray as xr

from bcd_jax import checks, formats
from bcd_jax.machine import cores_available
from bcd_jax.paper import design
from bcd_jax.paper.bias_samples import bias_table, sample_entropy, sample_shifts
from bcd_jax.paper.claims import check_claims
from bcd_jax.paper.figures import FIGURES
from bcd_jax.progress import announce, show_progress
from bcd_jax.report.page import embedded, write_page
from bcd_jax.report.style import save_figure
from bcd_jax.sweeps.checkpoint import Checkpoint
from bcd_jax.sweeps.execute import to_do
from bcd_jax.sweeps.folder import resumable_folder
from bcd_jax.sweeps.layout import Layout, choose_layout
from bcd_jax.sweeps.plan import Plan
from bcd_jax.sweeps.program import chunk_program
from bcd_jax.sweeps.results import summarize
from bcd_jax.sweeps.storage import save_sweep

_MOST_COMPILERS = 4  # each takes a few hundred megabytes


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
    files = _file_names(chosen, plans)
    possible = _file_names(FIGURES, _plans(FIGURES, design.FULL, seed))
    left_out = [name for name in possible if name not in files]

    with resumable_folder(out, files, plans, overwrite, left_out) as (folder, checkpoints):
        unfinished = {name: plans[name] for name, one in checkpoints.items() if one.tally.left}
        if unfinished:
            announce(f"Devices: {layouts[next(iter(unfinished))]}", progress)
        # Drawing keeps one core busy at most, so what needs no learner is done during compilation.
        early = [number for number in chosen if not design.plans(number, size, seed)]
        with _compiling(unfinished, layouts, progress):
            results = design.Results(
                size, {}, sample_entropy(size, seed), sample_shifts(size, seed)
            )
            formats.save_table(bias_table(results.entropy, results.shifts), folder / "biases.csv")
            sections = {number: _section(number, results, folder) for number in early}
        if plans:
            results.sweeps.update(_train(checkpoints, layouts, folder, progress))
            with show_progress("Drawing", len(chosen) - len(early), progress) as advance:
                for number in sorted(set(chosen) - set(early)):
                    sections[number] = _section(number, results, folder)
                    advance(1)
        claims = check_claims(results, chosen)
        spelled = claims["reproduced"].map({True: "true", False: "false"})
        formats.save_table(claims.assign(reproduced=spelled), folder / "claims.csv")
        command = ["bcd reproduce", f"--seed {seed}"]
        command += ["--quick"] if quick else []
        command += [f"--runs {runs}"] if runs else []
        command += [f"--figures {' '.join(map(str, chosen))}"] if figures is not None else []
        write_page(
            folder / "report.html",
            "paper.html",
            sections=[sections[number] for number in chosen],
            claims=claims.to_dict("records"),
            size=size,
            quick=quick,
            command=" ".join(command),
            versions=formats.versions(),
        )
    return claims


def _checked_figures(figures: object) -> list[int]:
    numbers = checks.each("figures", figures, lambda one: checks.one_of("figures", one, FIGURES))
    return sorted(set(numbers))


def _plans(figures: Iterable[int], size: design.Size, seed: int) -> dict[str, Plan]:
    return {
        name: plan for figure in figures for name, plan in design.plans(figure, size, seed).items()
    }


def _stem(figure: int) -> str:
    return f"figure_{figure:02}"


def _file_names(figures: Iterable[int], sweeps: Collection[str]) -> list[str]:
    pictures = [f"{_stem(figure)}.{kind}" for figure in figures for kind in ("png", "pdf")]
    trained = ["summary.csv", *(f"{name}.nc" for name in sweeps)] if sweeps else []
    return ["claims.csv", "report.html", "biases.csv", *pictures, *trained]


def _train(
    checkpoints: dict[str, Checkpoint], layouts: dict[str, Layout], folder: Path, progress: bool
) -> dict[str, xr.Dataset]:
    """Complete and store the sweeps."""
    sweeps, summaries = {}, []
    tallies = [checkpoint.tally for checkpoint in checkpoints.values()]
    work = sum(tally.work_left for tally in tallies)
    with show_progress(f"Training: {to_do(tallies)}", work, progress) as advance:
        for name, checkpoint in checkpoints.items():
            dataset = checkpoint.complete(layouts[name], advance)
            save_sweep(dataset, folder / f"{name}.nc")
            summaries.append(summarize(dataset).assign(sweep=name))
            sweeps[name] = dataset.squeeze(drop=True).transpose("run", ...)
    formats.save_table(pd.concat(summaries), folder / "summary.csv")
    return sweeps


@contextlib.contextmanager
def _compiling(
    plans: dict[str, Plan], layouts: dict[str, Layout], progress: bool
) -> Iterator[None]:
    """Compile each distinct program in the background. The block ends when all are done."""
    names = {plan.learner: name for name, plan in plans.items()}.values()
    with show_progress("Compiling, and simulating the biases", len(names) + 1, progress) as advance:
        pool = ThreadPoolExecutor(min(cores_available(), _MOST_COMPILERS))
        try:
            jobs = [pool.submit(chunk_program, plans[name], layouts[name]) for name in names]
            yield
            pending = [job for job in jobs if not job.done()]
            advance(1 + len(jobs) - len(pending))
            for _ in as_completed(pending):
                advance(1)
        finally:
            pool.shutdown(cancel_futures=True)


def _section(number: int, results: design.Results, folder: Path) -> dict[str, object]:
    """Save a figure, and return its part of the page."""
    title, caption, draw = FIGURES[number]
    figure = draw(results)
    save_figure(figure, folder / _stem(number))
    return {
        "number": number,
        "title": title,
        "caption": caption.format(**results.size._asdict()),
        "stem": _stem(number),
        "image": embedded(folder / f"{_stem(number)}.png"),
        "inches": figure.get_figwidth(),
    }
