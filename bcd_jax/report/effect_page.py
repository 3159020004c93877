"""The page of `bcd effect`, and its counterpart in a notebook."""

from pathlib import Path
from typing import Any

from bcd_jax._base.versions import versions
from bcd_jax.effects.answer import Answer
from bcd_jax.report import effect_words
from bcd_jax.report.effect_figure import effect_figure
from bcd_jax.report.findings import titled
from bcd_jax.report.page import embedded, render, write_page
from bcd_jax.report.style import save_figure


def write_effect_page(answer: Answer, command: str, path: Path) -> None:
    """With its figure beside it, as PNG and PDF."""
    save_figure(effect_figure(answer), path)
    about = {"image": embedded(path.with_suffix(".png")), "command": command}
    write_page(path, "effect.html", **_context(answer), **about, versions=versions())


def fragment(answer: Answer) -> str:
    return render("effect_table.html", **_context(answer))


def _context(answer: Answer) -> dict[str, Any]:
    return {
        "answer": answer,
        "question": effect_words.question(answer),
        "sections": effect_words.sections(answer),
        "path_sentence": effect_words.path_sentence(answer),
        "findings": titled(answer.findings),
    }
