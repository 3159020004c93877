"""All that a discovery keeps. `bcd_jax.Posterior` is its public face."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bcd_jax._base import versions as libraries
from bcd_jax._base.errors import NumericalError
from bcd_jax._base.findings import Finding
from bcd_jax.graphs.distribution import GraphDistribution
from bcd_jax.tables.table import Table


class Source(NamedTuple):
    """The table of a result, or how to find it again. Formats 1 to 3 have no checksum."""

    checksum: str | None = None
    reading: Mapping[str, Any] = {}  # the arguments of `read_table`
    file: Path | None = None  # absolute here, and relative to the result once that is stored
    table: Table | None = None  # which is stored only on request
    effective_weights: np.ndarray | None = None  # of the rows of format 3, which may be a sample


class PlainLinks(NamedTuple):
    """What the recalibration started from, as symmetric matrices."""

    probabilities: np.ndarray  # of each link, were the model right
    confounded: np.ndarray  # the pairs with the marks of a hidden cause


@dataclasses.dataclass(eq=False, kw_only=True)
class Result:
    graphs: GraphDistribution
    method: str
    config: dict[str, Any]
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    diagnostics: dict[str, Any] = dataclasses.field(default_factory=dict)
    versions: dict[str, str] = dataclasses.field(default_factory=libraries.versions)
    only_shares: tuple[str, ...] = ()  # the columns that have no mean or spread apart from those
    plain: PlainLinks | None = None  # only the method `order` has them
    source: Source = dataclasses.field(default_factory=Source)

    def __post_init__(self) -> None:
        self.config = _as_json("config", self.config)
        self.diagnostics = _as_json("diagnostics", self.diagnostics)

    @property
    def keys(self) -> dict[str, str]:
        """The columns that were taken as the "group" and the "time"."""
        return {
            role: self.diagnostics[role] for role in ("group", "time") if role in self.diagnostics
        }

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(finding.message for finding in self.findings)


def _as_json(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as they will come back from a file. Arrays and their scalars become plain."""
    try:
        return json.loads(json.dumps(dict(values), allow_nan=False, default=lambda x: x.tolist()))
    except ValueError as error:
        raise NumericalError(f"the run gave NaN or infinity in its {name}") from error
