"""Whether a JSON result still has all that an earlier release wrote."""

import json
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"


def keys_lost(found, fixture):
    return paths(json.loads((FIXTURES / fixture).read_text("utf-8"))) - paths(found)


def paths(value):
    if isinstance(value, list) and value:
        return paths(value[0])
    items = value.items() if isinstance(value, dict) else ()
    return {(key, *path) for key, inner in items for path in [(), *paths(inner)]}
