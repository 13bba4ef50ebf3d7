"""Helpers for wording messages."""

import re
from collections.abc import Iterable

_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A secret key may hold a slash. `pathlib` leaves only one slash after a scheme.
_URL_USER = re.compile(r"(://|\b(?:s3|gs):/(?!/))(?:[^/\s]*:\S*|[^/\s]*)@")
_URL_QUERY = re.compile(r"(://[^?\s]*\?)[\w-]+=\S*")


def without_credentials(text: str) -> str:
    """With `***` for the user, password and query of any URL in it."""
    return _URL_QUERY.sub(r"\1***", _URL_USER.sub(r"\1***@", text))


def printable(text: str) -> str:
    """Control characters are spelt out, so that no cell can move a cursor or break a line."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def quote(text: str) -> str:
    """A cell or a name, made short enough for a one-line message."""
    text = without_credentials(text)
    return f"'{text}'" if len(text) <= 40 else f"'{text[:37]}...'"


def listing(items: Iterable[str], most: int = 8) -> str:
    names = list(items)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def nearest(wrong: str, valid: Iterable[str]) -> str | None:
    """The valid word that a slip of the fingers, or stopping early, would turn into this one."""
    from difflib import get_close_matches

    typed = wrong.lower()
    alike = {word.lower(): word for word in valid if _marks(word) == _marks(wrong)}
    swapped = [word for word in alike if sorted(word) == sorted(typed)]
    begun = [word for word in alike if len(typed) > 2 and word.startswith(typed)]
    # `male` is not a slip for `female`, nor `treated` for `untreated`.
    close = [word for word in alike if word[:1] == typed[:1] or abs(len(word) - len(typed)) < 2]
    near = swapped or get_close_matches(typed, close, n=1, cutoff=0.75)
    if not near and len(begun) == 1:
        near = begun
    return alike[near[0]] if near else None


def _marks(word: str) -> list[str]:
    """Numbers, signs and lone letters: a word that differs in these means something else."""
    return re.findall(r"\d+|[<>!+~]|(?<![^\W_])-|(?<![^\W\d_])[a-z](?![^\W\d_])", word.lower())


def hint(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers what was likely meant, or nothing."""
    near = nearest(wrong, valid)
    return "" if near is None else f" Did you mean {quote(near)}?"
