"""Changes to whole values and lines, which changing single bytes would seldom hit upon."""

import re

_NUMBERS = (
    *b"0 -0 -1 1 01 1. .5 +1 1e 0x10 1_0 1,234 1.234,5 1e-320 1e9 1e19 1e300 1e308 -1e308 1e999".split(),
    *b"NaN nan Infinity -Infinity inf .inf +Inf 2147483648 9223372036854775808 253402300799".split(),
    *b"1e999999999 1/0 99999999999999999999w 9999 0000 60 13 31".split(),
    *map(str.encode, ["²", "٣", "１２", "½", "①"]),
    b"9" * 400,
    b"9" * 5000,
)
_VALUES = (
    *b'null true false [] {} [[]] {"a":{}} [null] "" "-" "NaN" "1e308"'.split(),
    *b'"\\ud800" "\\u0000" "\\n" ~ *a &a'.split(),
    *b'"9999-12-31T23:59:59Z" "0001-01-01T00:00:00+23:59" "2026-02-30" "01/02/2026" "1h30m" "500"'.split(),
    *b"!!binary !!set !!int !!bool !!timestamp !!float << ~nobody".split(),
    b"[" * 120 + b"]" * 120,
    b'"' + b"x" * 1100 + b'"',
)
_SIGNS = (
    *(bytes([sign]) for sign in b'\0\t\n\r\x0b\x1c\x1b "\\,:;={}[]\xff'),
    *map(str.encode, "\ufeff\x85\xa0\u2028İ"),
)
_NUMBER = re.compile(rb"\d+(?:\.\d+)?")
_VALUE = re.compile(rb'"[^"\n]*"|[\w./%-]+')
_LINE = re.compile(rb"[^\n]*\n")


def mutated(data, rng, seeds):
    other = rng.choice(seeds)
    pattern, replacements = rng.choice(
        (
            (_NUMBER, _NUMBERS),
            (_VALUE, _NUMBERS + _VALUES),
            (_VALUE, _VALUE.findall(other)),
            (_LINE, [b"", *_LINE.findall(other)]),
            (None, _SIGNS),
        )
    )
    at = rng.randrange(len(data) + 1)
    spans = [found.span() for found in pattern.finditer(data)] if pattern else ()
    start, end = rng.choice(spans or [(at, at)])
    return data[:start] + rng.choice(replacements or _SIGNS) + data[end:]
