"""This module finds the fonts for charts and reports, and the characters that they lack."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib import font_manager

SHIPPED_FONT = "DejaVu Sans"
"""Matplotlib brings this font, which has no Chinese, Japanese, Korean, Thai or Indic script."""

_FALLBACKS = (
    *("Noto Sans CJK JP", "WenQuanYi Zen Hei", "Microsoft YaHei", "Arial Unicode MS"),
    *("Noto Sans Thai", "Noto Sans Devanagari"),
)


def font_families() -> list[str]:
    installed = font_manager.get_font_names()
    return [SHIPPED_FONT, *(name for name in _FALLBACKS if name in installed)]


def font_file(family: str, *, bold: bool = False, italic: bool = False) -> Path:
    wanted = font_manager.FontProperties(
        family=[family], style="italic" if italic else "normal", weight="bold" if bold else "normal"
    )
    return Path(font_manager.findfont(wanted))


def missing_characters(texts: Iterable[str], families: Iterable[str]) -> set[str]:
    """The visible characters of the texts that none of these fonts has."""
    missing = {each for each in set().union(*texts) if each.isprintable() and not each.isascii()}
    for family in families if missing else ():
        known = font_manager.get_font(font_file(family)).get_charmap()
        missing = {each for each in missing if ord(each) not in known}
    return missing
