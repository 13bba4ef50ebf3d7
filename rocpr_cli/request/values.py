"""Readers for option values. Each takes text and raises ValueError with what it expected."""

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
_BYTES_IN = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_SMALLEST_SIZE = 1 << 16  # anything less was surely typed without its unit


class OneOfSeveral(str):
    """The name of a score column that the library was given among others, as in a dict.

    Like a pattern's match, it may be read as the column of a class, or be set aside as one.
    """


def one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"choose from {', '.join(choices)}.{hint(text, choices)}")
        return text.lower()

    return read


def list_of(*choices: str) -> Callable[[str], list[str]]:
    read_one = one_of(*choices)
    return lambda text: [read_one(word.strip()) for word in text.split(",")]


def whole(least: int, most: int | None = None) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least or (most is not None and int(text) > most):
            reach = f"of {least} or more" if most is None else f"from {least} to {most:,}"
            raise ValueError(f"expected a whole number {reach}")
        return int(text)

    return read


def proportion(text: str) -> float:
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
    parts = re.fullmatch(r"(\d+\.?\d*) ?([kmgt]?)(?:i?b)?", text.strip().lower())
    size = int(float(parts[1]) * _BYTES_IN[parts[2]]) if parts else 0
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
    try:
        "".encode(text)  # refuses codecs that are not for text, such as base64
        return codecs.lookup(text).name
    except LookupError:
        raise ValueError("expected an encoding such as utf-8, cp1252, big5 or gbk") from None


def path(text: str) -> str:
    # An unset shell variable gives an empty path, which must not pass for "no file asked".
    if not text:
        raise ValueError("expected a path")
    return without_credentials(text)  # such a URL is refused later, and must not be shown


def group(text: str) -> str:
    if text.strip().lower() == "rest":
        return "rest"
    if "=" not in text:
        raise ValueError("expected a slice such as sex=male, or rest")
    return text.strip()


def naming(text: str) -> str:
    typed, _, name = text.partition("=")
    if not typed.strip() or not name.strip():
        raise ValueError("expected a score column or a file and its name, as in old='Last release'")
    return text


def is_url(text: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", text) is not None
