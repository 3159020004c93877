"""docs/api.md has every public name, signature and flag."""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

from public_api import public_api

from bcd_jax import learners

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
SECTIONS = re.split(r"^#+ ", PAGE, flags=re.MULTILINE)
LINES = list(public_api())


def section(heading):
    (found,) = (text for text in SECTIONS if text.startswith(f"{heading}\n"))
    return found


def code_words(text):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`+([^`]+)`+", text))))


def signature(name):
    """As the page writes it: without types or `self`, and with ... for a default function."""
    arguments = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(pkgutil.resolve_name(name)).parameters.values()
        if one.name != "self"
    ]
    written = re.sub("<function.*?>", "...", str(inspect.Signature(arguments)))
    return name.rpartition(".")[2] + written.replace("'", '"')


def test_every_name_is_there_and_each_member_stands_with_its_class():
    words = list(map(code_words, SECTIONS))
    names = [line for line in LINES if re.fullmatch(r"[\w.]+", line)]
    own_parts = {name: set(name.split(".")[-2:]) - {"bcd_jax"} for name in names}
    assert [name for name in names if not any(own_parts[name] <= each for each in words)] == []


def test_every_signature_is_the_real_one():
    page = " ".join(PAGE.split())
    callables = {line.partition("(")[0] for line in LINES if "(" in line}
    assert sorted(one for one in map(signature, callables) if one not in page) == []


def test_every_flag_stands_with_its_command():
    options = [dataclasses.fields(learner) for learner in learners.REGISTRY.values()]
    of_learners = {"--" + field.name.replace("_", "-") for fields in options for field in fields}
    shared = code_words(section("What all commands share"))

    def is_there(command, flag):
        if command in ("sweep", "audit") and flag in of_learners:
            return True  # they are in the learners' signatures
        return flag in shared | code_words(section(f"`{command}`"))

    flags = [line.split()[1:] for line in LINES if line.startswith("bcd ")]
    assert [flag for flag in flags if not is_there(*flag)] == []
