"""Helpers for wording messages: quoting, lists, plurals and suggestions for typos."""

import re
from collections.abc import Iterable

_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# A secret key may hold a slash. `pathlib` leaves only one slash after a scheme.
_URL_USER = re.compile(r"(://|\b(?:s3|gs):/(?!/))(?:[^/\s]*:\S*|[^/\s]*)@")
_URL_QUERY = re.compile(r"(://[^?\s]*\?)[\w-]+=\S*")


def without_credentials(text: str) -> str:
    """Return the text with `***` in place of the user, password and query of any URL."""
    if ":/" not in text:
        return text
    return _URL_QUERY.sub(r"\1***", _URL_USER.sub(r"\1***@", text))


def printable(text: str) -> str:
    """Escape control characters, so that a file's text cannot move the cursor or break a line."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quote(text: str) -> str:
    """Put a cell or a name in quotes, without credentials and short enough for a message."""
    text = without_credentials(text)
    return f"'{text}'" if len(text) <= 40 else f"'{text[:37]}...'"


def listing(items: Iterable[str], limit: int = 8) -> str:
    """Join the first `limit` items with commas, and count the rest: "a, b and 3 more"."""
    names = list(items)
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def plural(count: float, noun: str) -> str:
    """Return a count with its noun: "1 row", "2,000 rows"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def hint(wrong: str, valid: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the nearest valid word, or "" if none is near."""
    suggestion = nearest(wrong, valid)
    return "" if suggestion is None else f" Did you mean {quote(suggestion)}?"


def nearest(wrong: str, valid: Iterable[str]) -> str | None:
    """Return the valid word of which `wrong` is likely a typo or an abbreviation, if any."""
    from difflib import get_close_matches

    typed = wrong.lower()
    candidates = {word.lower(): word for word in valid if _symbols(word) == _symbols(wrong)}
    anagrams = [word for word in candidates if sorted(word) == sorted(typed)]
    completions = [word for word in candidates if len(typed) > 2 and word.startswith(typed)]
    # `male` is not a typo for `female`, nor `treated` for `untreated`.
    similar = [
        word for word in candidates if word[:1] == typed[:1] or abs(len(word) - len(typed)) < 2
    ]
    matches = anagrams or get_close_matches(typed, similar, n=1, cutoff=0.75)
    if not matches and len(completions) == 1:
        matches = completions
    return candidates[matches[0]] if matches else None


def _symbols(word: str) -> list[str]:
    """Return a word's numbers, signs and lone letters. A difference in these is not a typo."""
    return re.findall(r"\d+|[<>!+~]|(?<![^\W_])-|(?<![^\W\d_])[a-z](?![^\W\d_])", word.lower())
