"""What the demo prints."""

from rich.table import Table
from rich.text import Text

from inferslo.advice.advice import Advice
from inferslo.advice.evidence import Finding
from inferslo.cli.demo.application import LastMinute
from inferslo.cli.demo.scenario import SURGE_FACTOR
from inferslo.cli.output import show
from inferslo.reports.model import Report
from inferslo.reports.terminal import render_report
from inferslo.slo.alerts import Alert
from inferslo.units import format_duration, format_share, rfc3339

_STYLES = {"PAGE": "bold red", "TICKET": "yellow", "CAUSE": "bold yellow", "ADVICE": "bold cyan"}


class TerminalNarrator:
    """The agent's own words follow a heading in capitals. The rest is about the simulation."""

    def opening(self, url: str, speed: float) -> None:
        show(Text("inferslo demo: the real agent, on simulated traffic", "bold"))
        show(Text("The model server, GPU, host, probe and on-call are simulated too."))
        show(Text(f"See {url}/ and {url}/metrics. Ctrl-C stops it."))
        pace = f", and run {speed:g} times as fast until they meet the real time" if speed > 1 else ""
        show(Text(f"Times are UTC{pace}.\n", "dim"))

    def history(self, at: float, lately: LastMinute) -> None:
        _line(at, "", f"The agent has read a day of history.\n{_figures(lately)}")

    def traffic(self, at: float, *, surging: bool) -> None:
        _line(
            at, "", f"Traffic surges to {SURGE_FACTOR:g} times the usual." if surging else "The surge ends."
        )

    def cause(self, at: float, finding: Finding) -> None:
        _line(at, "CAUSE", f"{finding.cause}: {finding.summary}")

    def advice(self, at: float, advice: Advice, *, revised: bool) -> None:
        _line(at, "ADVICE", f"revised to {advice.offer}" if revised else advice.offer)

    def alert(self, alert: Alert) -> None:
        severity = alert.key.severity
        if alert.ended_at is None:
            carried = (
                f"{name.title()}: {text}" for name in ("cause", "advice") if (text := alert.details.get(name))
            )
            _line(alert.started_at, severity.upper(), "\n".join([alert.summary, *carried]))
        else:
            lasted = format_duration(alert.ended_at - alert.started_at)
            _line(alert.ended_at, "RESOLVED", f"the {severity} for {alert.key.subject}, after {lasted}")

    def applying(self, at: float, lately: LastMinute) -> None:
        _line(at, "", f"The on-call has the application apply the advice.\n{_figures(lately)}")

    def still_surging(self, at: float, lately: LastMinute) -> None:
        _line(at, "", f"The surge goes on.\n{_figures(lately)}")

    def lifted(self, at: float, advice: Advice) -> None:
        _line(at, "LIFTED", f"{advice.title}, after {format_duration(at - advice.started_at)}")

    def report(self, report: Report) -> None:
        show(Text())
        show(render_report(report))

    def serving_on(self, url: str) -> None:
        show(Text(f"\nStill serving at {url}/; Ctrl-C stops it.\n", "dim"))


def _figures(lately: LastMinute) -> str:
    degraded = f", {format_share(lately.degraded_share, 0)} degraded" if lately.degraded_share else ""
    p95 = format_duration(float(f"{lately.p95_seconds:.2g}"))
    return f"Last minute: {lately.per_second:.1f} requests a second, p95 {p95}{degraded}."


def _line(at: float, heading: str, words: str) -> None:
    grid = Table.grid(padding=(0, 1))
    for width in (len("00:00:00"), len("RESOLVED"), None):
        grid.add_column(width=width, overflow="fold")
    grid.add_row(Text(rfc3339(at)[11:19], "dim"), Text(heading, _STYLES.get(heading, "green")), Text(words))
    show(grid)
