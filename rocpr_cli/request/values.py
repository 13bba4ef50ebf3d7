"""Converters for the values of options.

Each takes the text that was typed and returns the value. For bad text it raises ValueError, with
a message that says what was expected; the caller adds the flag.
"""

import codecs
import re
from collections.abc import Callable

from rocpr_cli.request.points import parse_real
from rocpr_cli.support.prose import hint, without_credentials

_DELIMITER_NAMES = {
    "\\t": "\t",
    "tab": "\t",
    "space": " ",
    "whitespace": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}
_BYTES_PER_UNIT = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_SMALLEST_SIZE = 1 << 16  # anything less was surely typed without its unit


class CandidateScoreColumn(str):
    """The name of a score column that was passed to the library with others, as in a dict.

    It is treated like a column matched by a pattern, not like one named outright: it may be read as
    the score of one class, or be set aside for being one.
    """


def one_of(*choices: str) -> Callable[[str], str]:
    """Return a converter that accepts one of `choices`, in upper or lower case."""

    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"choose from {', '.join(choices)}.{hint(text, choices)}")
        return text.lower()

    return read


def list_of(*choices: str) -> Callable[[str], list[str]]:
    """Return a converter that accepts a comma-separated list of `choices`."""
    read_word = one_of(*choices)
    return lambda text: [read_word(word.strip()) for word in text.split(",")]


def integer(minimum: int, maximum: int | None = None) -> Callable[[str], int]:
    """Return a converter that accepts a whole number in a range, both ends included."""

    def read(text: str) -> int:
        if (
            not text.isdecimal()
            or int(text) < minimum
            or (maximum is not None and int(text) > maximum)
        ):
            allowed = (
                f"of {minimum} or more" if maximum is None else f"from {minimum} to {maximum:,}"
            )
            raise ValueError(f"expected a whole number {allowed}")
        return int(text)

    return read


def proportion(text: str) -> float:
    """Convert a number or a percentage that is strictly between 0 and 1."""
    number = parse_real(text)
    if number is None or not 1e-15 <= number <= 1 - 1e-15:
        raise ValueError("expected a number between 0 and 1, or a percentage with its % sign")
    return number


def confidence(text: str) -> float:
    if (level := proportion(text)) < 0.5:
        raise ValueError(f"expected a confidence level, such as {1 - level:.10g}, and not an alpha")
    return level


def class_names(text: str) -> str:
    if not text.strip():  # as from an unset shell variable
        raise ValueError("expected a class")
    return text


def byte_size(text: str) -> int:
    """Convert a size such as 512M to bytes. Units are powers of 1024."""
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt]?)(?:i?b)?", text.strip().lower())
    size = int(float(match[1]) * _BYTES_PER_UNIT[match[2]]) if match else 0
    if size < _SMALLEST_SIZE:
        raise ValueError("expected a size with its unit, such as 512M or 4G")
    return size


def delimiter(text: str) -> str:
    text = _DELIMITER_NAMES.get(text.lower(), text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n\0':
        raise ValueError("expected one ASCII character, or tab or space")
    return text


def decimal_mark(text: str) -> str:
    mark = {"comma": ",", "point": ".", "dot": "."}.get(text.lower(), text)
    if mark not in (".", ","):
        raise ValueError("expected . or ,")
    return mark


def encoding(text: str) -> str:
    """Return Python's canonical name for a text encoding."""
    try:
        "".encode(text)  # refuses codecs that are not for text, such as base64
        name = codecs.lookup(text).name
        # Files of these names mostly come from Windows, whose versions have more characters.
        return {"shift_jis": "cp932", "big5": "cp950"}.get(name, name)
    except LookupError:
        raise ValueError("expected an encoding such as utf-8, cp1252, big5 or gbk") from None


def path(text: str) -> str:
    # An unset shell variable gives an empty path, which must not pass for "no file asked".
    if not text:
        raise ValueError("expected a path")
    return without_credentials(text)  # such a URL is refused later, and must not be shown


def slice_name(text: str) -> str:
    """Check the value of --baseline-slice: `COLUMN=VALUE`, or `rest`."""
    if text.strip().lower() == "rest":
        return "rest"
    if "=" not in text:
        raise ValueError("expected a slice such as sex=male, or rest")
    return text.strip()


def display_name(text: str) -> str:
    """Check that the value of --name has the form `COLUMN_OR_FILE=TEXT`."""
    column_or_file, _, name = text.partition("=")
    if not column_or_file.strip() or not name.strip():
        raise ValueError("expected a score column or a file and its name, as in old='Last release'")
    return text


def is_url(text: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", text) is not None
