"""An effect, for programs. docs/formats.md describes the file."""

import json
from pathlib import Path
from typing import Any

from bcd_jax._base.versions import FORMAT_VERSION, versions
from bcd_jax.effects.answer import Answer
from bcd_jax.effects.treatment import shown
from bcd_jax.files.findings import as_entries

EFFECT_FILE = "effect.json"


def write_effect(answer: Answer, seed: int, file: Path) -> None:
    contents = {
        "format_version": FORMAT_VERSION,
        "cause": answer.cause.name,
        "outcome": answer.outcome.name,
        "values": [shown(answer.cause, value) for value in answer.values],
        **_plain(answer.change),
        "path_probability": answer.path_probability,
        "reverse_probability": answer.reverse_probability,
        "adjusted_for": answer.adjusted_for,
        "robustness": _plain(answer.robustness),
        "humps": _plain(answer.humps),
        "subgroups": _plain(answer.subgroups),
        "response": [{"step": step, **_plain(one)} for step, one in enumerate(answer.steps)],
        "findings": as_entries(answer.findings),
        "seed": int(seed),
        "versions": versions(),
    }
    text = json.dumps(contents, indent=2, ensure_ascii=False, allow_nan=False)
    file.write_text(text + "\n", encoding="utf-8")


def _plain(value: Any) -> Any:
    """With dicts for named tuples, of which JSON would make lists."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, dict):
        return {key: _plain(one) for key, one in value.items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value
