"""Names inside drawings, where no browser wraps or measures them."""

import re
import unicodedata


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
