"""A result's findings, for programs. docs/formats.md describes the file."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bcd_jax._base.findings import Finding
from bcd_jax._base.versions import FORMAT_VERSION

FINDINGS_FILE = "findings.json"


def write_findings(findings: Iterable[Finding], file: Path) -> None:
    contents = {"format_version": FORMAT_VERSION, "findings": as_entries(findings)}
    file.write_text(json.dumps(contents, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def as_entries(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    return [finding._asdict() | {"figure": _finite(finding.figure)} for finding in findings]


def _finite(figure: float | None) -> float | None:
    """JSON has no infinity."""
    return float(figure) if figure is not None and math.isfinite(figure) else None
