"""The one rule for when two spellings of a label are the same value."""

import unicodedata

_UNKNOWN = frozenset(("-", "null", "NULL", "None", "<nil>", "N/A", "undefined"))
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def normalise(text: str) -> str:
    """Spell alike what looks alike: one plain space between words, composed accents, no invisible marks."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def to_label(text: str) -> str:
    """Return a label's value, which is empty where a logger says that it has none."""
    text = normalise(text)
    return "" if text in _UNKNOWN else text
