"""How a line shows an edge's kind, probability, sign and strength, on a page and on paper alike."""

from typing import NamedTuple

from bcd_jax.graphs.edges import Edge
from bcd_jax.graphs.influence import NEGATIVE, NON_MONOTONE, POSITIVE
from bcd_jax.graphs.metrics import SURE

COLOURS = {"mean": "#0072B2", "variance": "#C85200", "both": "#5B3794", "any": "#33475B"}
MEANINGS = {
    "mean": "moves the mean",
    "variance": "moves the variance",
    "both": "moves both",
    "any": "direct cause",
}
_SIGNS = {POSITIVE: "+", NEGATIVE: "−", NON_MONOTONE: "~"}
SIGN_MEANINGS = {"+": "raises it", "−": "lowers it", "~": "not monotone"}
_THINNEST, _WIDEST, _USUAL = 0.8, 3.4, 1.8  # pixels, at the strengths 0 and 1, and without one


class Marks(NamedTuple):
    label: str
    width: float
    opacity: float


def marks(edge: Edge) -> Marks:
    """The label has the sign, or that of the mean and that of the variance, and any doubt."""
    signs = "/".join(_SIGNS[one.sign] for one in edge.shown_influences if one.sign in _SIGNS)
    chance, is_sure = edge.shown_probability, edge.shown_probability >= SURE
    label = signs if is_sure else f"{signs} {f'{chance:.2f}'[1:]}".strip()
    strength = max((one.strength for one in edge.shown_influences), default=None)
    width = _USUAL if strength is None else _THINNEST + (_WIDEST - _THINNEST) * min(strength, 1)
    return Marks(label, round(width, 2), 1 if is_sure else round(0.2 + 0.5 * chance, 2))
