"""Prior knowledge from a file, in our own format or Tetrad's, or from a graph."""

import csv
import io
import itertools
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO, Any

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import quoted, unknown
from bcd_jax.files import opening
from bcd_jax.files.graphs.as_knowledge import as_knowledge
from bcd_jax.files.graphs.edge_list import ends_in
from bcd_jax.files.graphs.graphs import plain
from bcd_jax.files.graphs.sources import marked_reader, read_graphs, rows_reader, text_form
from bcd_jax.graphs.kinds import KINDS
from bcd_jax.graphs.knowledge import Knowledge
from bcd_jax.tables import limits
from bcd_jax.tables.sheet import Remarks

_SECTIONS = ("addtemporal", "forbiddirect", "requiredirect", "forbiddengroup", "requiredgroup")
_ARROW = r"-{1,2}>|→"
_QUOTED = re.compile(r'(?<![^\s,:>→])(?:"((?:[^"]|"")*)"|“([^”]*)”)')


def knowledge_from(given: Any, names: Collection[str]) -> tuple[Knowledge, list[str]]:
    """From a file of statements, or from any graph that `score` reads. With it come any notes.

    A name that prints like one of `names`, as with a non-breaking space, is taken for that one.
    `Constraints.of` checks the knowledge against them.
    """
    if not isinstance(given, str | os.PathLike) or (isinstance(given, str) and text_form(given)):
        graph, *others = read_graphs(given, "`knowledge`", "any")
        if others:
            raise InputError("`knowledge` takes one graph: give the kinds in a list of edges")
    else:
        with opening.opened(given) as stream:
            reader = marked_reader(stream, Path(given))
            lines = [] if reader else _lines(stream)
            if not (reader or _holds_rows(lines)):
                return _statements(lines, names), []
            reader = reader or rows_reader(stream)
        graph = reader(Path(given).name, "any")
    knowledge, said = as_knowledge(graph, {plain(name): name for name in names})
    return knowledge, [said, *graph.notes]


def _lines(stream: IO[bytes]) -> list[tuple[int, str]]:
    content = opening.peek(stream, limits.MAX_KNOWLEDGE_BYTES + 1)
    limits.check_size(len(content), limits.MAX_KNOWLEDGE_BYTES)
    lines = [
        (number, line)
        for number, line in enumerate(
            map(str.strip, opening.as_text(io.BytesIO(content), Remarks())), 1
        )
        if line and not line.startswith(("#", "//"))
    ]
    if not lines:
        raise InputError("the file is empty, or holds only comments")
    if any("\0" in line for _, line in lines):
        raise UnicodeError
    return lines


def _holds_rows(lines: list[tuple[int, str]]) -> bool:
    """A list of edges shows in its header, and a matrix in its last row."""
    first, last = (re.findall(r"[^\s,;|\"]+", lines[at][1]) for at in (0, -1))
    is_header = ends_in(first) and not re.search(f"{_ARROW}|:| before | no ", lines[0][1])
    is_tetrads = lines[0][1].lower().startswith(("/knowledge", *_SECTIONS))
    return bool(
        is_header or (not is_tetrads and len(last) > 1 and set(last[1:]) <= {"0", "1", "-1"})
    )


def _statements(lines: list[tuple[int, str]], names: Collection[str]) -> Knowledge:
    first = lines[0][1].lower()
    tetrad = first.startswith("/knowledge") or first in _SECTIONS
    reader = _TetradReader(names) if tetrad else _OwnReader(names)
    for number, line in lines:
        try:
            reader.read(line)
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    return reader.finish()


class _Statements:
    """The statements read so far. Dicts serve as sets that keep their order."""

    def __init__(self, names: Collection[str]) -> None:
        self.spelling = {spell(name): name for spell in (plain, str) for name in names}
        self.before: dict[tuple[str, str], None] = {}
        self.tier_of: dict[str, int] = {}
        self.forbidden: dict[tuple[str, str, str], None] = {}
        self.required: dict[tuple[str, str, str], None] = {}
        self.no_causes: list[str] = []
        self.no_effects: list[str] = []
        self.mentioned: set[str] = set()

    def mention(self, names: Iterable[str]) -> list[str]:
        known = self.spelling
        distinct = list(dict.fromkeys(known.get(n) or known.get(plain(n), n) for n in names))
        self.mentioned.update(distinct)
        if len(self.mentioned) > limits.MAX_COLUMNS:
            raise InputError(f"it names more variables than the limit of {limits.MAX_VARIABLES}")
        return distinct

    def add_tier(self, tier: int, names: list[str]) -> None:
        for name in names:
            if self.tier_of.setdefault(name, tier) != tier:
                raise InputError(f"{quoted(name)} is in another tier already: keep it in one")

    def tier(self, number: int) -> list[str]:
        return [name for name, tier in self.tier_of.items() if tier == number]

    def add_edges(
        self, forbid: bool, causes: list[str], effects: list[str], kind: str = "any"
    ) -> None:
        for cause, effect in itertools.product(causes, effects):
            if cause != effect:
                (self.forbidden if forbid else self.required)[cause, effect, kind] = None
            elif not forbid:
                raise InputError(f"{quoted(cause)} cannot be required to cause itself")

    def finish(self) -> Knowledge:
        return Knowledge(
            before=list(self.before),
            tiers=[self.tier(number) for number in sorted(set(self.tier_of.values()))],
            forbidden=list(self.forbidden),
            required=list(self.required),
            no_causes=self.no_causes,
            no_effects=self.no_effects,
        )


class _OwnReader(_Statements):
    literals: list[str]  # the quoted names of the current line

    def read(self, line: str) -> None:
        # Quoted names give way to numbered marks, so that nothing in them reads as syntax.
        self.literals = []
        line = re.split(r"\s#", _QUOTED.sub(self._set_aside, line))[0].strip()
        if tier := re.fullmatch(r"(?i)tier\s*(\d{0,9})\s*:(.*)", line):
            following = max(self.tier_of.values(), default=0) + 1
            self.add_tier(int(tier[1] or following), self._names(tier[2]))
        elif (edge := re.fullmatch(r"(?i)(forbid|require)[\s:](.*)", line)) and re.search(
            _ARROW, line
        ):
            self._edges(edge[1].lower() == "forbid", edge[2])
        elif len(groups := re.split(r"(?i)(?<=\s)before(?=\s)", line)) > 1:
            for earlier, later in itertools.pairwise(map(self._names, groups)):
                self.before |= dict.fromkeys(itertools.product(earlier, later))
        elif lack := re.fullmatch(r"(?i)(.*)\s(?:has|have)\s+no\s+(cause|effect)s?\.?", line):
            names = self.no_causes if lack[2].lower() == "cause" else self.no_effects
            names += self._names(lack[1])
        else:
            raise InputError(
                "expected 'A before B', 'tier: A, B', 'forbid A -> B', 'require A -> B', "
                "'A has no causes' or 'A has no effects'"
            )

    def _set_aside(self, match: re.Match[str]) -> str:
        self.literals.append(match[2] if match[1] is None else match[1].replace('""', '"'))
        return f"\0{len(self.literals) - 1}\0"

    def _edges(self, forbid: bool, text: str) -> None:
        kind = "any"
        if ending := re.search(r"\s\((\w+)\)$", text):
            text, kind = text[: ending.start()], ending[1].lower()
            if kind not in KINDS:
                raise InputError(
                    f"the kind of edge is {unknown(ending[1], KINDS)}; if it is part of a name, "
                    "put double quotes around the name"
                )
        sides = re.split(_ARROW, text)
        if len(sides) != 2 or sides[0].endswith("<"):
            raise InputError("expected one arrow, from cause to effect: give each edge a line")
        causes, effects = (side.strip() for side in sides)
        stars = [name.strip() for name in f"{causes},{effects}".split(",")].count("*")
        if not stars:
            self.add_edges(forbid, self._names(causes), self._names(effects), kind)
        elif stars > 1 or not forbid or kind != "any" or "*" not in (causes, effects):
            raise InputError(
                "* stands for every variable only in 'forbid * -> A' and 'forbid A -> *', with no "
                "kind of edge: list the names, or put double quotes around a * that is a name"
            )
        elif causes == "*":
            self.no_causes += self._names(effects)
        else:
            self.no_effects += self._names(causes)

    def _names(self, text: str) -> list[str]:
        return self.mention(self._name(part.strip()) for part in text.split(","))

    def _name(self, text: str) -> str:
        if mark := re.fullmatch(r"\x00(\d+)\x00", text):
            return self.literals[int(mark[1])]
        if not text:
            raise InputError("a name is missing")
        if "\0" in text or text.startswith('"'):
            raise InputError("put quotes around the whole of a name, and commas between names")
        return text


class _TetradReader(_Statements):
    def __init__(self, names: Collection[str]) -> None:
        super().__init__(names)
        self.separator = " "
        self.section = ""
        self.flags: dict[int, str] = {}
        self.group: list[str] = []  # the causes of a group whose effects are on the next line

    def read(self, line: str) -> None:
        word = line.lower()
        if word.startswith("/knowledge"):
            self.separator = "," if "comma" in word else " "
        elif word in _SECTIONS:
            self._require_whole_group()
            self.section = word
        elif not self.section or word.startswith("tierstructure"):
            raise InputError(f"expected a section, got {unknown(line, _SECTIONS)}")
        elif self.section == "addtemporal":
            self._tier(line)
        elif self.section.endswith("direct"):
            names = self._names(line)
            if len(names) != 2:
                raise InputError(f"expected a cause and an effect, got {quoted(line)}")
            self.add_edges(self.section == "forbiddirect", names[:1], names[1:])
        elif self.group:
            self.add_edges(self.section == "forbiddengroup", self.group, self._names(line))
            self.group = []
        else:
            self.group = self._names(line)

    def _tier(self, line: str) -> None:
        tier = re.fullmatch(r"(\d{1,9})([*-]*)(\s.*)?", line)
        if not tier:
            raise InputError(f"expected a tier such as '1 A B' or '2* C D', got {quoted(line)}")
        number = int(tier[1])
        self.add_tier(number, self._names(tier[3] or ""))
        self.flags[number] = self.flags.get(number, "") + tier[2]

    def _names(self, line: str) -> list[str]:
        line = " ".join(line.split())
        try:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error:
            raise InputError("a name is too long") from None
        return self.mention(filter(None, map(str.strip, cells)))

    def _require_whole_group(self) -> None:
        if self.group:
            raise InputError(f"the group of {quoted(self.group[0])} lacks its line of effects")

    def finish(self) -> Knowledge:
        self._require_whole_group()
        for number in sorted(set(self.tier_of.values())):
            names = self.tier(number)
            if "*" in self.flags[number]:
                self.add_edges(True, names, names)
            if "-" in self.flags[number]:
                beyond_next = [name for name, tier in self.tier_of.items() if tier > number + 1]
                self.add_edges(True, names, beyond_next)
        self._let_required_edges_win()
        return super().finish()

    def _let_required_edges_win(self) -> None:
        """In Tetrad no required edge is forbidden, whether by name, by a group or by the tiers."""
        tier_of = self.tier_of
        backward = {
            (a, b, "any"): None for a in tier_of for b in tier_of if tier_of[a] > tier_of[b]
        }
        if backward.keys() & self.required.keys():
            # Such tiers give no order, but still forbid their other edges.
            self.forbidden |= backward
            self.tier_of = {}
        self.forbidden = {edge: None for edge in self.forbidden if edge not in self.required}
