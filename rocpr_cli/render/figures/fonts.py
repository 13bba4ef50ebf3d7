"""Installed fonts for the characters that the figures' own font lacks, such as Chinese."""

from collections.abc import Iterable

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from rocpr_cli.support.prose import printable

_CJK_FILE_WORDS = (
    "cjk",
    "sourcehan",
    "pingfang",
    "msyh",
    "msjh",
    "hiragino",
    "wqy",
    "simhei",
    "yugoth",
    "unifont",
)


class FallbackFonts:
    """The font files that some names need, and the characters that no installed font has."""

    def __init__(self, names: Iterable[str]) -> None:
        self._characters_by_file: dict[str, set[str]] = {}
        self.missing = {char for name in names for char in printable(name) if not char.isascii()}
        if self.missing:
            self.missing -= _covered(font_manager.findfont(FontProperties()), self.missing)
        if not self.missing:
            return
        # Matplotlib's own list is a cache, which may be older than the font.
        for path in sorted(font_manager.findSystemFonts(), key=_preference):
            if covered := _covered(path, self.missing):
                self._characters_by_file[path] = covered
                self.missing -= covered
            if not self.missing:
                break

    def add_to_matplotlib(self) -> None:
        """Lets a text mix these fonts with others, at the price of changing global state."""
        for path in self._characters_by_file:
            if not _is_listed(path):
                font_manager.fontManager.addfont(path)

    def apply(self, figure: Figure) -> None:
        """Sets the fonts on each text that needs them, so that they hold whenever it is drawn."""
        if not self._characters_by_file:
            return
        for text in figure.findobj(Text):
            characters = set(text.get_text())
            paths = [path for path, has in self._characters_by_file.items() if has & characters]
            if not paths:
                continue
            if all(map(_is_listed, paths)):
                text.set_fontfamily([*text.get_fontfamily(), *map(_family, paths)])
            else:
                # Matplotlib falls back only among listed families. One file must do for it all.
                fullest = max(paths, key=lambda path: len(_covered(path, characters)))
                text.get_fontproperties().set_file(fullest)


def _family(path: str) -> str:
    return font_manager.get_font(path).family_name


def _is_listed(path: str) -> bool:
    return _family(path) in font_manager.fontManager.get_font_names()


def _preference(path: str) -> tuple[bool, bool, bool, str]:
    """Sorts well-known CJK fonts first, then sans-serif ones, then regular weights."""
    name = path.lower()
    is_cjk = any(word in name for word in _CJK_FILE_WORDS)
    return not is_cjk, "serif" in name, "regular" not in name, name


def _covered(path: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):
        return set()
    # A last-resort font has a placeholder for every character.
    if not font.scalable or font.family_name.lstrip(".").replace(" ", "").startswith("LastResort"):
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}
