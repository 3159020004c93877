"""matplotlib's own font, cut down once for the study's figures.

For each PDF, matplotlib reads a whole font to embed a few of its letters. With DejaVu Sans that
takes longer than drawing the figure.
"""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

from fontTools import subset
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text

_FONT = "DejaVuSans.ttf"
_LETTERS = frozenset(map(chr, range(ord(" "), ord("~") + 1))) | frozenset("−→Δγεθλσℓ₁₂")
# These serve formulas, ligatures and other scripts. The font has its kerning in `kern` too.
_UNUSED_TABLES = ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]


def use_small_font(figure: Figure) -> None:
    """Set texts in a copy of the font that has only the study's letters, where those suffice."""
    for text in figure.findobj(Text):
        usual = text.get_fontproperties()
        file = str(findfont(usual))
        if file.endswith(_FONT) and _LETTERS.issuperset(text.get_text()):
            small = usual.copy()  # `findfont` keeps the usual ones as a key of its cache
            small.set_file(_small_font(file))
            text.set_fontproperties(small)


@functools.cache
def _small_font(file: str) -> Path:
    options = subset.Options(glyph_names=True, recommended_glyphs=True, legacy_kern=True)
    options.drop_tables += _UNUSED_TABLES
    folder = tempfile.mkdtemp(prefix="bcd_jax-")
    # It has to last as long as matplotlib's cache of open fonts.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    small = Path(folder, "small.ttf")
    with subset.load_font(file, options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text="".join(_LETTERS))
        subsetter.subset(font)
        font.save(small)
    return small
