"""Mutated files give a result or one line that says why not. BCD_FUZZ sets the rounds."""

import os
import random

import numpy as np
import pytest
from table_files import TABLE
from table_helpers import measured, surveyed

from bcd_jax._base.errors import InputError
from bcd_jax.files.knowledge import knowledge_from
from bcd_jax.files.tables import apart
from bcd_jax.files.tables.read import read_table
from bcd_jax.graphs.knowledge import Constraints

ROUNDS = range(int(os.environ.get("BCD_FUZZ", 1)))
TABLES = [
    TABLE.to_csv(),
    "# note\n\n" + surveyed(rows=24).to_csv(index=False, sep=";") + "\nSource: x",
    measured(rows=22).to_csv(sep=" ", decimal=",", index_label=False) + "Total 1 2 3",
    measured(rows=22).to_csv(index=False, header=False),
    TABLE.to_json(orient="records", lines=True),
    TABLE.to_json(orient="split"),
    TABLE.to_json(),
]
CELLS = [
    *"\n\r\t\0\x1b\xa0\ufeff\u2028 ,;|\"'#.-−{}[]:01²é",
    *[
        "1e999",
        "-inf",
        "1e308",
        "nan",
        "null",
        "true",
        "1,234",
        "1.10",
        "Total",
        "9" * 400,
        "\\ud800",
    ],
]
OPTIONS = [
    *[{}] * 4,
    *({"header": header} for header in (1, 3, "none")),
    *({"kind": kind} for kind in ("continuous", "categorical")),
    *({role: "visits"} for role in ("weight_column", "target_column", "ordinal")),
    {"missing": ["1", "."], "drop_missing": True},
    {"missing_as_level": True},
    {"encoding": "utf-16"},
]
KNOWLEDGE = [
    'a, b before c\ntier: a\ntier 3: "d"\nforbid c -> b\nrequire a -> d (mean)\nb has no causes',
    "/knowledge\naddtemporal\n1*- a b\n2 c\n3 d\nforbiddirect\nc d\nrequiredgroup\na\nc d",
]
WORDS = [
    *'\n\0\xa0\u2028 ,"“”#*-:()→abcd1²',
    *["->", " before ", "tier", "forbid ", "/knowledge comma", "\nrequiredirect\nd a", "9" * 5000],
]


def mutated(rng, text, pieces):
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at, piece = rng.choice([rng.randint(0, len(text)), rng.randint(0, 30)]), rng.choice(pieces)
        end, lines = at + rng.choice([0, 1, 3, 40]), text.split("\n")
        text = rng.choice(
            [
                *[text[:at] + piece + text[end:]] * 4,
                text[:at] + text[end:],
                text[:end] + text[at:],
                text.replace(text[at : at + 1] or "0", piece[:8])[:100_000],
                "\n".join(rng.sample(lines, rng.randint(1, len(lines)))),
            ]
        )
    return text.encode(rng.choice(["utf-8"] * 6 + ["utf-16", "cp1252"]), "replace")


def assert_sound(check, *arguments):
    try:
        sound = check(*arguments)
    except InputError as error:
        sound = len(str(error).splitlines()) == 1 and len(str(error)) < 10_000
    assert sound


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", ROUNDS)
def test_a_mutated_table_is_read_or_refused(tmp_path, monkeypatch, seed):
    def is_whole(options):
        table = read_table(tmp_path / "table", **options)
        return not np.isinf(table.values).any() and table.observed.any(axis=0).all()

    monkeypatch.setattr(apart, "_run", lambda reader, *arguments: reader(*arguments))
    rng = random.Random(seed)
    for _ in range(300):
        (tmp_path / "table").write_bytes(mutated(rng, rng.choice(TABLES), CELLS))
        assert_sound(is_whole, rng.choice(OPTIONS))


@pytest.mark.parametrize("seed", ROUNDS)
def test_mutated_knowledge_is_consistent_or_refused(tmp_path, seed):
    def is_consistent():
        known = Constraints.of(knowledge_from(tmp_path / "knowledge", ())[0], "abcd")
        possible = known.allowed.any(axis=0)
        return possible[known.required[2]].all() and not (known.before & known.before.T).any()

    rng = random.Random(seed)
    for _ in range(500):
        (tmp_path / "knowledge").write_bytes(mutated(rng, rng.choice(KNOWLEDGE), WORDS))
        assert_sound(is_consistent)
