"""Findings on the terminal."""

import sys
from collections.abc import Iterable

from bcd_jax._base.findings import Finding
from bcd_jax.report.findings import titled


def print_findings(findings: Iterable[Finding]) -> None:
    for title, finding in titled(findings):
        print(f"Warning: {title}. {finding.message}\n", file=sys.stderr, flush=True)
