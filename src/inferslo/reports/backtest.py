"""A backtest for a terminal: alerts and advice in order of time."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from inferslo.advice.advice import Advice
from inferslo.reports import wording
from inferslo.reports.style import STYLES, indented, plain
from inferslo.slo.alerts import Alert
from inferslo.units import format_count, format_duration, rfc3339


def render_backtest(
    alerts: Sequence[Alert], advice: Sequence[Advice], requests: int, start: float, end: float
) -> RenderableType:
    pages = sum(alert.key.severity == "page" for alert in alerts)
    raised = f"{format_count(pages, 'page')} and {format_count(len(alerts) - pages, 'ticket')}"
    title = f"{raised} from {format_count(requests, 'request')}, {_moment(start)} to {_moment(end)} UTC"
    episodes: list[Advice | Alert] = [*advice, *alerts]
    episodes.sort(key=lambda episode: episode.started_at)
    return Group(plain(title, "bold"), *(line for episode in episodes for line in _lines(episode)))


def _lines(episode: Advice | Alert) -> Iterator[RenderableType]:
    label: str
    if isinstance(episode, Alert):
        label, style, subject = episode.key.severity, STYLES[episode.key.severity], episode.key.subject
        notes = [episode.summary, episode.details.get("diagnosis")]
    else:
        label, style, subject = "advice", "bold cyan", episode.title
        notes = [episode.reason, f"Expected: {episode.estimate.summary}." if episode.estimate else None]
    ended = episode.ended_at
    lasted = (
        "still open at the end" if ended is None else f"for {format_duration(ended - episode.started_at)}"
    )
    yield Text()
    yield Text.assemble(f"{_moment(episode.started_at)}  ", (label, style), plain(f"  {subject}, {lasted}"))
    yield from (indented(plain(note, "dim")) for note in notes if note)


def _moment(timestamp: float) -> str:
    return wording.moment(rfc3339(timestamp))
