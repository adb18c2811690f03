"""Slack, through an incoming webhook. Whatever is waiting goes out as one message."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from urllib.parse import quote

import httpx

from inferslo.exporters.notifiers import wording
from inferslo.exporters.notifiers.receiver import Pace, Receiver
from inferslo.ledger.outbox import Notice
from inferslo.units import format_count, printable, rfc3339

Block = dict[str, object]

_MAX_HEADER_BYTES, _MAX_SECTION_BYTES, _MAX_FIELDS = 150, 3000, 10  # Slack's limits.
_MAX_IN_FULL = 3
_MAX_LISTED = 10
_MAX_LINE_BYTES = 400
_FIXES = {
    b"invalid_token": "the webhook is no longer valid, so make a new one",
    b"no_service": "the webhook was removed, so make a new one",
    b"no_team": "the URL names no workspace, so copy it again",
    b"channel_not_found": "make a webhook for a channel that exists",
    b"channel_is_archived": "unarchive the channel, or make a webhook for another",
    b"action_prohibited": "ask the workspace's administrator to allow the webhook",
}


class Slack(Receiver):
    # Slack allows one message a second. People can read fewer, so a storm gets one every half minute.
    PACE = Pace(gap_seconds=1.1, burst=5, refill_seconds=30)
    ADVICE = "check that the secret is the URL of an incoming webhook"

    def destination(self) -> Sequence[str]:
        return [self.url()]

    def batch(self, due: Sequence[Notice]) -> Sequence[Notice]:
        return due

    def requests(self, notices: Sequence[Notice]) -> Iterator[httpx.Request]:
        preview = wording.headline(notices[0], self.announcer) if len(notices) == 1 else self._tally(notices)
        if len(notices) <= _MAX_IN_FULL:
            blocks = [block for notice in notices for block in self._in_full(notice)]
        else:
            blocks = list(self._in_brief(notices))
        # `text` is what a phone's notification shows. The switches keep Slack from reading anything into it.
        message = {
            "text": _escaped(preview, _MAX_LINE_BYTES),
            "blocks": blocks,
            "mrkdwn": False,
            "parse": "none",
        }
        yield httpx.Request("POST", self.url(), json={**message, "unfurl_links": False})

    def explain(self, answer: bytes) -> str:
        return f" ({answer.decode()}); {_FIXES[answer]}" if answer in _FIXES else super().explain(answer)

    def _in_full(self, notice: Notice) -> Iterator[Block]:
        alert = wording.alert_of(notice)
        title = f"[{wording.state(notice)}] {self.announcer.config.service}: {alert.key.subject}"
        yield {"type": "header", "text": _plain(title, _MAX_HEADER_BYTES)}
        section: Block = {"type": "section", "text": _plain(wording.story(notice), _MAX_SECTION_BYTES)}
        if alert.details and alert.ended_at is None:
            pairs = list(alert.details.items())[:_MAX_FIELDS]
            section["fields"] = [
                _plain(f"{name.replace('_', ' ')}: {value}", _MAX_LINE_BYTES) for name, value in pairs
            ]
        yield section
        yield self._footer(alert.key.kind, f"began {rfc3339(int(alert.started_at))}")

    def _in_brief(self, notices: Sequence[Notice]) -> Iterator[Block]:
        yield {"type": "header", "text": _plain(self._tally(notices), _MAX_HEADER_BYTES)}
        # Of an alert that came and went, the latest news is what must not be cut off.
        latest = {wording.alert_of(notice).key: notice for notice in notices}
        listed = list(latest.values())[:_MAX_LISTED]
        for notice in listed:
            yield {"type": "section", "text": _plain(f"[{wording.state(notice)}] {wording.story(notice)}")}
        if rest := len(notices) - len(listed):
            yield {"type": "section", "text": _plain(f"And {rest:,} more: see the status page.")}
        yield self._footer(wording.alert_of(listed[0]).key.kind, format_count(len(notices), "change"))

    def _tally(self, notices: Sequence[Notice]) -> str:
        states = Counter(wording.state(notice).lower() for notice in notices)
        counts = [format_count(n, s) if s in ("page", "ticket") else f"{n:,} {s}" for s, n in states.items()]
        return f"[{', '.join(counts).upper()}] {self.announcer.config.service}"

    def _footer(self, kind: str, remark: str) -> Block:
        links = wording.links(self.announcer, kind).items()
        markup = " · ".join(f"<{_escaped(quote(url, ':/?#[]@&=+,;%'), 1400)}|{text}>" for text, url in links)
        about = _plain(f"{remark} · {self.announcer.instance}")
        return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup, "verbatim": True}, about]}


def _plain(text: str, most: int = _MAX_LINE_BYTES) -> Block:
    return {"type": "plain_text", "text": _escaped(text, most), "emoji": False}


def _escaped(text: str, most: int) -> str:
    """Disarm the three characters that mentions and links are made of, and never cut an entity in two."""
    return re.sub(r"&[a-z]*…$", "…", wording.clip(html.escape(printable(text), quote=False), most))
