"""Runs the study: trains the sweeps, draws the figures and tests the claims, all at once."""

import functools
from concurrent.futures import Future, as_completed
from pathlib import Path

import pandas as pd
import threadpoolctl
import xarray as xr

from bcd_jax._base.machine import cores_available, on_a_core, threads
from bcd_jax._base.progress import announce, show_progress
from bcd_jax.files import formats
from bcd_jax.files.sweeps.checkpoint import Checkpoint
from bcd_jax.files.sweeps.storage import save_sweep
from bcd_jax.paper import design
from bcd_jax.paper.bias_samples import bias_table, sample_entropy, sample_shifts
from bcd_jax.paper.claims import check_claims
from bcd_jax.report.fonts import use_small_font
from bcd_jax.report.page import embedded
from bcd_jax.report.paper_figures import FIGURES
from bcd_jax.report.style import save_figure
from bcd_jax.sweeps.execute import to_do
from bcd_jax.sweeps.layout import Layout
from bcd_jax.sweeps.program import chunk_program
from bcd_jax.sweeps.results import summarize

_MOST_COMPILERS = 4  # each takes a few hundred megabytes


def stem(figure: int) -> str:
    return f"figure_{figure:02}"


def run_study(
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
    tallies = [checkpoint.tally for checkpoint in checkpoints.values()]
    programs = {one.tally.plan.learner: name for name, one in checkpoints.items() if one.tally.left}
    with (
        # The bootstrap's products are small, so further threads would only spin.
        threadpoolctl.threadpool_limits(1, "blas"),
        threads(min(cores_available(), _MOST_COMPILERS)) as compilers,
        threads(1) as artist,
    ):
        for name in programs.values():
            compilers.submit(on_a_core, chunk_program, checkpoints[name].tally.plan, layouts[name])
        present_what_is_ready()
        if checkpoints:
            announce(f"Devices: {next(iter(layouts.values()))}", progress)
            work = sum(tally.work_left for tally in tallies)
            with show_progress(f"Training: {to_do(tallies)}", work, progress) as advance:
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
    save_figure(figure, folder / stem(number))
    return {
        "number": number,
        "title": title,
        "caption": caption.format(**results.size._asdict()),
        "stem": stem(number),
        "image": embedded(folder / f"{stem(number)}.png"),
        "inches": figure.get_figwidth(),
    }
