"""HTML pages that are one file each and work offline."""

import base64
import contextlib
import functools
from pathlib import Path
from typing import Any

import jinja2

from bcd_jax._version import __version__
from bcd_jax.report.drawing import COLOURS, MEANINGS, SIGN_MEANINGS


def embedded(png: Path) -> str:
    """The file as the `src` of an image."""
    return "data:image/png;base64," + base64.b64encode(png.read_bytes()).decode()


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def write_page(path: Path, template: str, **context: Any) -> None:
    path.write_text(render(template, **context), encoding="utf-8")


class _BytecodeCache(jinja2.FileSystemBytecodeCache):
    """In a private folder among the temporary files, which may be full or get cleared."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with contextlib.suppress(OSError):
            super().dump_bytecode(bucket)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bcd_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Compiling the templates takes three times as long as writing a report with them.
    with contextlib.suppress(OSError, RuntimeError):  # if no private folder can be had
        environment.bytecode_cache = _BytecodeCache(pattern=f"bcd_jax-{__version__}-%s")
    environment.globals |= {"colours": COLOURS, "meanings": MEANINGS, "signs": SIGN_MEANINGS}
    return environment
