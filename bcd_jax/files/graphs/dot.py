"""Graphviz's DOT language, as far as it says which edges there are.

Graphviz reads it, in a process of its own: the library prints its errors, and nothing could stop it
from multiplying out a short `{a b …} -> {c d …}` until the memory is full.
"""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from bcd_jax._base.errors import InputError
from bcd_jax._base.wording import escaped
from bcd_jax.files.graphs.graphs import MAX_EDGES, Graphs, check_size
from bcd_jax.files.graphs.marks import MarkedEdge, from_drawing

_BLANK = r"(?:\s|(?://|#)[^\r\n]*|/\*(?s:.*?)\*/)*+"
_QUOTED = r'"(?:[^"\\]|\\(?s:.))*+"'
_START = re.compile(
    rf"{_BLANK}(?:strict\s+)?(?:di)?graph\b{_BLANK}(?:{_QUOTED}|[^\s{{,;]*+){_BLANK}{{", re.I
)
_SCRIPT = Path(__file__).with_name("dot_script.py")
_MOST_BYTES, _MOST_SECONDS = 10**9, 120  # of that process. They suffice for MAX_EDGES
_PERCENT = "\ufdd0"  # no text has this character. Graphviz forgets a name that starts with %


def is_dot(start: str) -> bool:
    return bool(_START.match(start))


def parse_dot(text: str, source: str, kind: str) -> Graphs:
    # To Graphviz, a non-breaking space is a letter.
    text = re.sub(r"[^\S\n]", " ", re.sub(r"\r\n?", "\n", text)).replace("%", _PERCENT)
    # It would stop at the graph's closing brace. Within another pair, it reads what follows too.
    opening = start.end() if (start := _START.match(text)) else 0
    graph = _read_by_graphviz(text[:opening] + "{" + text[opening:] + "\nreached_end=1}", source)
    if not graph["whole"]:
        raise InputError(f"{source} goes on after the brace that closes its graph")
    check_size(source, len(graph["labels"]), graph["edge_count"])
    labels = {
        _spelled(node): None if label == r"\N" else _spelled(label)  # which means the name
        for node, label in graph["labels"]
    }
    edges = []
    for left, right, way, tail, head, stated, style in graph["edges"]:
        if "invis" in style:  # such edges only steer the layout
            continue
        # Our own files draw an open direction without a head, but point it the likelier way.
        way = "forward" if graph["ours"] else way or ("forward" if graph["directed"] else "none")
        at_left = way in ("back", "both") and _is_head(tail)
        at_right = way in ("forward", "both") and _is_head(head)
        edges.append(MarkedEdge(_spelled(left), _spelled(right), at_left, at_right, stated))
    return from_drawing(labels, edges, source, kind, graph["ours"])


def _read_by_graphviz(text: str, source: str) -> dict[str, Any]:
    command = [sys.executable, "-P", str(_SCRIPT), str(MAX_EDGES)]
    deadline = time.monotonic() + _MOST_SECONDS
    with tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        with subprocess.Popen(
            command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as reader:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    listing, complaints = reader.communicate(timeout=0.1)
                    break
                if time.monotonic() > deadline or _memory(reader.pid) > _MOST_BYTES:
                    reader.kill()
                    raise InputError(
                        f"{source} is too large: Graphviz needs over 1 GB or 2 minutes to read it"
                    )
    # A mere warning is about a name such as 1st, which Graphviz would read as two.
    if complaints or reader.returncode:
        reason = complaints.decode(errors="replace").partition("\n")[0].replace(_PERCENT, "%")
        reason = re.sub("^(Error|Warning): ", "", reason)[:200] or "Graphviz gave up on it"
        raise InputError(f"{source} cannot be read as DOT: {escaped(reason)}")
    return dict(json.loads(listing))


def _memory(pid: int) -> int:
    """Of a process that may just have ended. On Windows, its child is the real interpreter."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return sum(one.memory_info().rss for one in [process, *process.children()])
    return 0


def _spelled(name: str) -> str:
    """Graphviz keeps an escaped backslash as two."""
    return name.replace("\\\\", "\\").replace(_PERCENT, "%")


def _is_head(shape: str) -> bool:
    """causal-learn and Tetrad draw a tail as none, and a circle as odot."""
    return shape not in ("none", "odot")
