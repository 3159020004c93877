"""Names and numbers inside drawings, where no browser wraps or measures them."""

import re
import unicodedata

import numpy as np


def text_width(text: str, font_size: float) -> float:
    """A generous guess, in pixels, for a sans-serif font."""

    def ems(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%…":
            return 1.0
        return 0.74 if character.isupper() else 0.62

    return font_size * sum(map(ems, text))


def shortened(name: str, most: int) -> str:
    """The name without its middle if it is long. Similar names tend to differ at an end.

    >>> shortened("concentration_after_12_hours", 16)
    'concentr…2_hours'
    """
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def fitted(name: str, width: float, font_size: float) -> str:
    """The name, shortened until it is at most so many pixels wide."""
    most = len(name)
    while most > 4 and text_width(shortened(name, most), font_size) > width:
        most -= 1
    return shortened(name, most)


def numerals(values: np.ndarray, digits: int = 3) -> list[str]:
    """The numbers to so many digits, or to as many more as keep them well apart.

    >>> numerals(np.array([0.12345, 3751.2, 2e-9])), numerals(np.array([100.012, 100.034]))
    (['0.123', '3750', '2e-09'], ['100.012', '100.034'])
    """
    gaps = abs(values - values[:, None])
    errors = np.where(gaps > 0, gaps, np.inf).min(axis=1) / 20
    return [_numeral(value, digits, error) for value, error in zip(values, errors, strict=True)]


def _numeral(value: float, digits: int, error: float) -> str:
    text = f"{value:z.{digits}g}"
    if 10**digits <= abs(float(text)) < 1e9:  # where "g" has turned to an exponent
        text = f"{float(text):.0f}"
    return text if abs(float(text) - value) <= error else _numeral(value, digits + 1, error)


def wrapped(name: str) -> list[str]:
    """The name on one line or, if it is long, on two, broken between words where it can be.

    >>> wrapped("heart_rate"), wrapped("resting heart rate")
    (['heart_rate'], ['resting ', 'heart rate'])
    """
    name = shortened(name, 28)
    if len(name) <= 12:
        return [name]
    middle = len(name) / 2
    breaks = [gap.end() for gap in re.finditer(r"[\W_]", name) if abs(gap.end() - middle) <= 4]
    if not breaks and len(name) <= 18:
        return [name]
    at = min(breaks, key=lambda place: abs(place - middle), default=len(name) // 2)
    return [name[:at], name[at:]]
