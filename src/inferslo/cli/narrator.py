"""What the demo prints."""

from rich.text import Text

from inferslo.cli.output import show
from inferslo.reports.model import Report
from inferslo.reports.terminal import render_report
from inferslo.slo.alerts import Alert
from inferslo.units import format_duration, rfc3339


class TerminalNarrator:
    def opening(self, url: str, speed: float) -> None:
        show(Text("inferslo demo: the real agent, on simulated traffic", "bold"))
        show(
            Text("Its GPU, host, model server and probe are simulated too: it reads none of this machine's.")
        )
        show(Text(f"See {url}/ and {url}/metrics. Ctrl-C stops it."))
        pace = (
            f"Times are UTC, and run {speed:g} times as fast until the incident is over." if speed > 1 else ""
        )
        show(Text(f"{pace}\n", "dim"))

    def event(self, at: float, words: str) -> None:
        self._line(at, Text(words))

    def alert(self, alert: Alert) -> None:
        severity = alert.key.severity
        if alert.ended_at is None:
            style = "bold red" if severity == "page" else "yellow"
            self._line(alert.started_at, Text.assemble((severity.upper(), style), " ", alert.summary))
        else:
            lasted = format_duration(alert.ended_at - alert.started_at)
            words = f" the {severity} for {alert.key.subject}, after {lasted}"
            self._line(alert.ended_at, Text.assemble(("RESOLVED", "green"), words))

    def report(self, report: Report) -> None:
        show(Text())
        show(render_report(report))

    def serving_on(self, url: str) -> None:
        show(Text(f"\nThe service has recovered. Still serving at {url}/; Ctrl-C stops it.\n", "dim"))

    def _line(self, at: float, words: Text) -> None:
        show(Text.assemble((rfc3339(at)[11:19], "dim"), "  ", words))
