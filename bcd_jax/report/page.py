"""HTML pages that are one file each and work offline."""

import base64
from pathlib import Path
from typing import Any

import jinja2


def embedded(png: Path) -> str:
    """The file as the `src` of an image."""
    return "data:image/png;base64," + base64.b64encode(png.read_bytes()).decode()


def write_page(path: Path, template: str, **context: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bcd_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    path.write_text(environment.get_template(template).render(context), encoding="utf-8")
