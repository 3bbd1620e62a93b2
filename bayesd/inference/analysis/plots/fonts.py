"""Fonts for the scripts that matplotlib's own lacks, such as Chinese and Japanese."""

import logging
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OWN = "DejaVu Sans"


def width(text: str) -> int:
    """Returns the width of a text in ordinary letters, of which an ideograph takes two."""
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


@cache
def _installed() -> list[str]:
    """The families, matplotlib's own first and then those without serifs."""
    from matplotlib.font_manager import findSystemFonts, fontManager

    # It would log each font that has no bold or no regular face.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    # matplotlib keeps the list that it made on its first run.
    for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):
            fontManager.addfont(path)
    # "Last Resort" has a box for every character.
    names = {font.name for font in fontManager.ttflist if not font.name.startswith("Last Resort")}
    return sorted(names, key=lambda name: (name != _OWN, "Sans" not in name, name))


def _has(family: str, character: str) -> bool:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    return bool(get_font(findfont(FontProperties(family=[family]))).get_char_index(ord(character)))


@lru_cache(maxsize=2**14)
def _family_of(character: str) -> str | None:
    if character.isascii() or _has(_OWN, character):
        return _OWN
    return next((family for family in _installed() if _has(family, character)), None)


def set_fonts(figure: "Figure") -> bool:
    """Gives each text the fonts that it needs. Returns False if the machine lacks one."""
    from matplotlib.text import Text

    complete = True
    for text in figure.findobj(Text):
        needed = set(map(_family_of, text.get_text())) - {_OWN}
        complete &= None not in needed
        if found := sorted(filter(None, needed)):
            text.set_fontfamily([_OWN, *found, "sans-serif"])
    return complete
