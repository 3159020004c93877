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
SIGN_RADIUS = 6
_CHANCE_WIDTH = 24


class Sign(NamedTuple):
    """In a disc, so that it is not read as the sign of the probability beside it."""

    symbol: str
    colour: str  # of what it is about: the mean or the variance
    offset: float  # from the middle of the label

    @property
    def is_hollow(self) -> bool:
        """In a small disc, a tilde alone would pass for a minus."""
        return self.symbol == _SIGNS[NON_MONOTONE]


class Marks(NamedTuple):
    width: float
    opacity: float
    signs: list[Sign]
    chance: str  # empty for a sure edge
    label_width: float  # of the signs and the chance together

    @property
    def chance_offset(self) -> float:
        return (self.label_width - _CHANCE_WIDTH) / 2


def marks(edge: Edge) -> Marks:
    strength = max((one.strength for one in edge.shown_influences), default=None)
    width = _USUAL if strength is None else _THINNEST + (_WIDEST - _THINNEST) * min(strength, 1)
    probability, is_sure = edge.shown_probability, edge.shown_probability >= SURE
    opacity, chance = (1, "") if is_sure else (0.2 + 0.5 * probability, f"{probability:.2f}"[1:])

    signed = [one for one in edge.shown_influences if one.sign in _SIGNS]
    label_width = 2 * SIGN_RADIUS * len(signed) + _CHANCE_WIDTH * bool(chance)
    signs = [
        Sign(
            _SIGNS[one.sign],
            COLOURS["any" if edge.kind == "any" else one.moment],
            (2 * place + 1) * SIGN_RADIUS - label_width / 2,
        )
        for place, one in enumerate(signed)
    ]
    return Marks(round(width, 2), round(opacity, 2), signs, chance, label_width)
