"""Draws both arms' p95 as SVG."""

from math import log10

from benchmarks.degrade.figures import Arm
from benchmarks.degrade.scenario import DROP, END, ONSET, OVERLOAD

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 740, 56, 330
_LOWEST, _HIGHEST = 0.3, 100
_PLAIN, _ADVISED, _INK = "#c2410c", "#1d4ed8", "#374151"


def _x(seconds: float) -> float:
    return round(_LEFT + (_RIGHT - _LEFT) * seconds / END, 1)


def _y(seconds: float) -> float:
    height = log10(min(max(seconds, _LOWEST), _HIGHEST) / _LOWEST) / log10(_HIGHEST / _LOWEST)
    return round(_BOTTOM - (_BOTTOM - _TOP) * height, 1)


def _text(x: float, y: float, words: str, colour: str = _INK, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}">{words}</text>'


def _band(start: float, stop: float, top: float, height: float, colour: str) -> str:
    return f'<path d="M{_x(start)} {top}H{_x(stop)}v{height}H{_x(start)}z" fill="{colour}"/>'


def _level(seconds: float, style: str) -> str:
    return f'<path d="M{_LEFT} {_y(seconds)}H{_RIGHT}" {style}/>'


def svg(advised: Arm, plain: Arm, limit: float) -> str:
    parts = [
        '<rect width="760" height="400" fill="#fff"/>',
        _text(_LEFT, 22, '<tspan font-weight="bold" font-size="15">p95 latency on llama-server</tspan>'),
        _band(ONSET, DROP, _TOP, _BOTTOM - _TOP, "#f3f4f6"),
        _text(_x((ONSET + DROP) / 2), _TOP - 6, f"overload: {OVERLOAD} times the capacity", anchor="middle"),
    ]
    for seconds in (0.3, 1, 3, 10, 30, 100):
        parts += [
            _level(seconds, 'stroke="#d1d5db"'),
            _text(_LEFT - 6, _y(seconds) + 4, f"{seconds} s", anchor="end"),
        ]
    parts += [_text(_x(at), _BOTTOM + 18, f"{at // 60} min", anchor="middle") for at in range(0, END, 60)]
    parts += [
        _level(limit, f'stroke="{_INK}" stroke-dasharray="6 4"'),
        _text(_RIGHT, _y(limit) - 6, f"limit {limit} s", anchor="end"),
    ]
    for arm, colour, name, x in (
        (plain, _PLAIN, "without advice", 500),
        (advised, _ADVISED, "advice applied", 630),
    ):
        points = " ".join(f"{_x(moment)},{_y(p95)}" for moment, p95 in arm.rolling_p95())
        parts += [
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>',
            f'<path d="M{x} 18h20" stroke="{colour}" stroke-width="2.5"/>',
            _text(x + 25, 22, name, colour),
        ]
    for began, lifted in advised.spells():
        parts += [
            _band(began, lifted or END, _BOTTOM + 30, 22, "#dbeafe"),
            _text(_x(began) + 6, _BOTTOM + 46, "advice in force", _ADVISED),
        ]
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 400" style="font: 13px sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])
