"""One graph in the forms of other programs, and a fuzzer for their readers.

python graph_files.py SEED ROUNDS
"""

import io
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

import bcd_jax


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


# Each is a → b ← c, and c — d without a direction.
NAMES = ["a", "b", "c", "d"]
MATRIX = np.array([[0, 1, 0, 0], [0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 0]])
MARKS = np.array([[0, -1, 0, 0], [1, 0, 1, 0], [0, -1, 0, -1], [0, 0, -1, 0]])
_TEXTS = {
    "list": "cause,effect,kind,probability,selected\n"
    + "".join(f"{a},{b},any,0.5,true\n" for a, b in ("ab", "cb", "cd", "dc")),
    "matrix": ",a,b,c,d\na,0,1,0,0\nb,0,0,0,0\nc,0,1,0,1\nd,0,0,1,0\n",
    "marks": "a,b,c,d\n0,-1,0,0\n1,0,1,0\n0,-1,0,-1\n0,0,-1,0\n",
    "marks with circles": "0 2 0 0\n1 0 1 0\n0 -1 0 2\n0 0 2 0\n",
    "tetrad": "Graph Nodes:\na;b;c;d\n\nGraph Edges:\n1. a --> b\n2. b <-- c\n3. c --- d\n",
    "tetrad with remarks": (
        "Algorithm: FCI\n\nGraph Nodes:\na,b,c,(d)\n\nGraph Edges:\n1. a o-> b dd nl\n"
        "2. c --> b [c --> b]:0.9;[no edge]:0.1;\n3. c o-o d\n4. a <-> d\n\n"
        "Graph Attributes:\nScore: -1.5\n\nAmbiguous triples (i.e. list of triples):\n<a, b, c>\n"
    ),
    "dot": (
        '/* a -> c */ strict digraph "my graph" {\n rankdir=LR; node [shape=box] // d -> a\n'
        ' {a; "c":s} -> b [label=<<b>x</b>>, color="r" + "ed"]\n'
        " subgraph open { edge [dir=none] c -> d }\n}\n"
    ),
    "dot by numbers": (
        "digraph { 0 [label=a]; 1 [label=b]; 2 [label=c]; 3 [label=d]; edge [dir=both]\n"
        "0 -> 1 [arrowtail=odot]; 1 -> 2 [arrowhead=none]; 2 -> 3 [arrowhead=none arrowtail=none] }"
    ),
    "undirected dot": "graph { a, c -- b [dir=forward]; d -- c }",
    "graphml": (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        '<key id="v" for="node" attr.name="name" attr.type="string"/>\n'
        '<graph edgedefault="directed">\n'
        + "".join(f'<node id="n{i}"><data key="v">{x}</data></node>\n' for i, x in enumerate(NAMES))
        + "".join(f'<edge source="n{a}" target="n{b}"/>\n' for a, b in np.argwhere(MATRIX))
        + "</graph></graphml>\n"
    ),
}
FORMS = {name: text.encode() for name, text in _TEXTS.items()} | {
    "npy": npy(MATRIX.astype(bool)),
    "npy of marks": npy(MARKS),
    "npy of names": npy(np.array(NAMES)[np.argwhere(MATRIX)]),
}
_PIECES = [
    *(bytes([byte]) for byte in b"{}[]<>\"'\\,;:=#+ \t\r\n\0\xff012-"),
    *b"-> -- --> <-> o-o -1 nan 1e999 /* subgraph edge dir=both label= kind=mean both".split(),
    *(b"Graph Nodes:\n", b"Graph Edges:\n", b"format_version=1;", "é²".encode()),
]


def mutated(chance, content):
    for _ in range(chance.choice([1, 1, 2, 4])):
        start = chance.randrange(len(content) + 1)
        other = chance.choice([content, *FORMS.values()])
        borrowed = other[(at := chance.randrange(len(other) + 1)) : at + chance.randrange(40)]
        piece = chance.choice([b"", borrowed, chance.choice(_PIECES), chance.choice(_PIECES)])
        content = content[:start] + piece + content[start + chance.choice([0, 1, 1, 3, 30]) :]
    return content


def fuzz(seed, rounds, file):
    """Each file is refused in one line that names it, or matches itself. Counts the latter."""
    chance, read = random.Random(seed), 0
    for _ in range(rounds):
        file.write_bytes(content := mutated(chance, chance.choice(list(FORMS.values()))))
        try:
            result, refusal = bcd_jax.score(file, file), None
        except bcd_jax.InputError as error:
            refusal = str(error)
        except Exception as error:
            raise AssertionError(content) from error
        if refusal:
            assert file.name in refusal, (content, refusal)
            assert "\n" not in refusal, (content, refusal)
        else:
            assert result["any"].shd == 0, content
            json.dumps([result["any"].f1, result["any"].skill], allow_nan=False)
            read += 1
    return read


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(fuzz(int(sys.argv[1]), int(sys.argv[2]), Path(folder, "fuzzed")), "files were read")
