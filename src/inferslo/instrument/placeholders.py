"""Replaces the parts of a path that name a thing or a person, which are unbounded or private.

In doubt a part stays: a route that lost its name could not be matched by an objective.
"""

import re
from itertools import pairwise

_EMAIL = re.compile(r"(?<![\w.+%'-])[\w.+%'-]+?(?:@|%40)(?:[a-z0-9-]+\.)+[a-z]{2,}(?![\w-])", re.I)
_ID = re.compile(
    r"(?<=/)(?:\d+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?:[a-z]+[_-])?(?:(?=[a-z]*\d)[0-9a-z]{20,}|(?=[a-f]*\d)[0-9a-f]{8,}))(?=[/:]|$)",
    re.I,
)
_NAMED = re.compile(r"(?i:(?:tuned)?models?|deployments|engines|(?:serving-)?endpoints|predictions|adapters)")
"""What follows is the name of a model, which may have several parts."""
_COLLECTION = re.compile(
    r"(?:chat|conversation|thread|session|user|account|customer|member|profile|org|tenant|team|workspace"
    r"|project|document|doc|note|notebook|ticket|room|channel|item|order|message|share)s"
)
_CONTENT = re.compile(r"posts?|articles?|blogs?|pages|products|stories|questions|wiki|news|share")
_INNER = re.compile(rf"{_COLLECTION.pattern}|chat|completions|runs|turns|history|comments|files|events")
_RESERVED = re.compile(r"me|new|all|current|default|batch|stream|async|sync|internal|public|v\d+[a-z]*\d*")

_PLAIN = re.compile(r"[\w%~.-]+")
_SENTENCE = re.compile(r"(?:^|-)(?:how|what|why|when|the|an?|my|your|is|are|i|you|does)-")
_UNPRONOUNCEABLE = re.compile(r"(?>[cpst]h|ck|ng|[b-df-hj-np-tv-xz]){6}|q[b-df-hj-kmnp-tv-z]")
_MIN_TOKEN_LENGTH = 8


def with_placeholders(path: str) -> str:
    if "@" in path or "%40" in path:
        path = _EMAIL.sub("{email}", path)
    path = _ID.sub("{id}", path)
    if not path.startswith("/"):
        return path
    parts = [*path.split("/"), ""]
    for index in range(2, len(parts) - 1):
        if _NAMED.fullmatch(parts[index - 1]):
            break
        name, colon, verb = parts[index].partition(":")
        if _PLAIN.fullmatch(name) and _is_slug(parts[index - 1], name, parts[index + 1]):
            parts[index] = f"{{id}}{colon}{verb}"
    return "/".join(parts[:-1])


def _is_slug(before: str, name: str, after: str) -> bool:
    words = name.count("-") + 1
    if _RESERVED.fullmatch(name):
        return False
    if _is_token(name) or (words >= 4 and _SENTENCE.search(name)):
        return True
    if _CONTENT.fullmatch(before) and words >= 2:
        return True
    if not (_COLLECTION.fullmatch(before) or _CONTENT.fullmatch(before)):
        return False
    gibberish = len(name) >= _MIN_TOKEN_LENGTH and _UNPRONOUNCEABLE.search(name)
    return bool(gibberish or sum(map(str.isdigit, name)) >= 2 or words >= 3 or _INNER.fullmatch(after))


def _is_token(name: str) -> bool:
    """Whether capitals, small letters and digits alternate as only random text does."""
    kinds = [(each.isdigit(), each.isupper()) for each in name if each.isalnum()]
    changes = sum(one != other for one, other in pairwise(kinds))
    separators = len(name) - len(kinds)
    return len(kinds) >= _MIN_TOKEN_LENGTH * max(separators, 1) and changes > 0.55 * len(kinds)
