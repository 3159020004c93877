"""The page of `bcd effect`, and the same table for a notebook."""

from pathlib import Path
from typing import Any

from bcd_jax._base.versions import versions
from bcd_jax.effects.answer import Answer
from bcd_jax.report import effect_words
from bcd_jax.report.effect_figures import effect_figure, robustness_figure
from bcd_jax.report.findings import titled
from bcd_jax.report.page import embedded, render, write_page
from bcd_jax.report.style import save_figure


def write_effect_page(answer: Answer, command: str, path: Path) -> None:
    """With its figures beside it, as PNG and PDF."""
    figures = {"effect": effect_figure} if answer.modes else {}
    figures |= {"robustness": robustness_figure} if answer.robustness else {}
    images = {}
    for name, figure in figures.items():
        save_figure(figure(answer), file := path.with_name(f"{name}.png"))
        images[name] = embedded(file)
    about = {"images": images, "command": command, "versions": versions()}
    write_page(path, "effect.html", **_context(answer), **about)


def fragment(answer: Answer) -> str:
    return render("effect_table.html", **_context(answer))


def _context(answer: Answer) -> dict[str, Any]:
    return {
        "answer": answer,
        "question": effect_words.question(answer),
        "sections": effect_words.sections(answer),
        "sentences": effect_words.sentences(answer),
        "findings": titled(answer.findings),
    }
