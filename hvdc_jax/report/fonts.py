"""Fonts for users' names. Matplotlib's own has Latin, Greek and Cyrillic letters, but no Chinese ones."""

import contextlib
import functools
import logging
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from matplotlib import font_manager

OWN = "DejaVu Sans"
# Of Windows, macOS and Linux.
_CHINESE = re.compile(
    r"msyh|simhei|simsun|pingfang|hiragino sans gb|stheiti|wqy|droidsansfallback|notosans(cjk|sc)", re.I
)
_NOT_REGULAR = re.compile(r"bold|light|thin|black|medium|msyh(bd|l)", re.I)


@functools.cache
def families() -> tuple[str, ...]:
    """Matplotlib's font, and after it one of the system's for Chinese, if there is one.

    The system is asked, since Matplotlib's own list lacks fonts that were installed after it was made.
    """
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: (bool(_NOT_REGULAR.search(path)), path)):
        if _CHINESE.match(Path(path).name):
            try:
                font_manager.fontManager.addfont(path)
                return OWN, font_manager.get_font(path).family_name
            except (OSError, RuntimeError):  # FreeType cannot open it.
                continue
    return (OWN,)


@contextlib.contextmanager
def telling_of_missing_letters() -> Iterator[None]:
    """Turns Matplotlib's warning for each letter into one note with the remedy."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        yield
    if any(str(warning.message).startswith("Glyph") for warning in caught):
        logging.getLogger("hvdc_jax").warning(
            "No installed font has all letters of the names in this plot. For Chinese, install Noto Sans CJK."
        )
