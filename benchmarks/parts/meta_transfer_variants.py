"""Whether any variant of meta-transfer has σ(γ) rise with ε, as the paper's Figure 8 says."""

from typing import Any

import bcd_jax

VARIANTS: list[dict[str, Any]] = [
    {},
    {"reset": "previous"},
    {"restore": True},
    {"training_rows": 1000},
    {"training_rows": 100},
    {"adaptation_steps": 10},
    {"adaptation_rate": 1.0},
    {"batch_size": 100},
    {"categories": 10},
    {"lam": 0.319},
]


def table() -> None:
    epsilon = [0.1, 1, 10]
    print(f"{'final σ(γ), 400 runs':28}" + "".join(f"{f'ε = {value}':>16}" for value in epsilon))
    for variant in VARIANTS:
        settings: dict[str, Any] = {"epsilon": epsilon, "lam": 0.5, "runs": 400, **variant}
        table = bcd_jax.summarize(bcd_jax.sweep("meta-transfer", progress=False, **settings))
        cells = "".join(f"{row.mean:8.3f} ± {row.sem:.3f}" for row in table.itertuples())
        print(f"{variant or 'default'!s:28}{cells}", flush=True)
