"""All that a discovery keeps. `bcd_jax.Posterior` is its public face."""

import dataclasses
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bcd_jax._base import versions as libraries
from bcd_jax._base.errors import NumericalError
from bcd_jax._base.findings import Finding
from bcd_jax.graphs.distribution import GraphDistribution

if TYPE_CHECKING:  # `bcd score` reads results, and is quicker without JAX
    from bcd_jax.mechanisms.mechanism import FittedModel


@dataclasses.dataclass(eq=False, kw_only=True)
class Result:
    graphs: GraphDistribution
    method: str
    config: dict[str, Any]
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    diagnostics: dict[str, Any] = dataclasses.field(default_factory=dict)
    versions: dict[str, str] = dataclasses.field(default_factory=libraries.versions)
    model: "FittedModel | None" = None  # only the method `order` keeps one

    def __post_init__(self) -> None:
        self.config = _as_json("config", self.config)
        self.diagnostics = _as_json("diagnostics", self.diagnostics)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(finding.message for finding in self.findings)


def _as_json(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as they will come back from a file. Arrays and their scalars become plain."""
    try:
        return json.loads(json.dumps(dict(values), allow_nan=False, default=lambda x: x.tolist()))
    except ValueError as error:
        raise NumericalError(f"the run gave NaN or infinity in its {name}") from error
