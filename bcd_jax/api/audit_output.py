"""The files that both kinds of audit write."""

import json
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
from matplotlib.figure import Figure

from bcd_jax.files import formats
from bcd_jax.report.command import python_line, shell_line
from bcd_jax.report.page import embedded, write_page
from bcd_jax.report.style import save_figure

FILES = ("verdict.json", "summary.csv", "report.html", "audit.png", "audit.pdf")


class Finished(Protocol):
    @property
    def verdict(self) -> dict[str, Any]: ...

    @property
    def summary(self) -> pd.DataFrame: ...

    def plot(self) -> Figure: ...


def write_audit(result: Finished, folder: Path, method: Any, template: str, **context: Any) -> None:
    """`method` is as the user gave it, and `context` is what else the page's template needs."""
    verdict = result.verdict
    text = json.dumps(verdict, indent=2, ensure_ascii=False, allow_nan=False)
    (folder / "verdict.json").write_text(text + "\n", encoding="utf-8")
    formats.save_table(result.summary, folder / "summary.csv")
    save_figure(result.plot(), folder / "audit")
    if isinstance(method, str):
        command = shell_line("audit", method, verdict["config"])
    else:
        command = python_line("audit", "method", verdict["config"])
    write_page(
        folder / "report.html",
        template,
        verdict=verdict,
        image=embedded(folder / "audit.png"),
        command=command,
        versions=verdict["versions"],
        **context,
    )
