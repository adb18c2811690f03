"""The agent itself: whether the other dashboards and the alerts can be trusted."""

from inferslo.catalogue import Spec, notifiers, telemetry, traces
from inferslo.catalogue import self_health as own
from inferslo.exporters.dashboards.alerts import firing
from inferslo.exporters.dashboards.frame import Board, Line
from inferslo.exporters.dashboards.panels import UNKNOWN, Query, State, graph, number, rising, verdict
from inferslo.exporters.dashboards.queries import (
    AGENTS,
    UNREACHABLE,
    aggregate,
    events,
    gauge,
    most,
    or_zero,
    rate,
    total,
)
from inferslo.exporters.dashboards.tables import Column, table
from inferslo.units import HOUR, MINUTE

_RECENTLY = "15m"


def board() -> Board:
    return Board(
        "agent",
        "Agent",
        "Whether the agents read every request and deliver every alert, and so whether to believe the rest.",
        [_headline(), _agents_table()],
        {
            "Is every request read?": _reading(),
            "Do alerts and traces get out?": [_sending()],
            "Is the agent well?": _self_health(),
        },
    )


def _headline() -> Line:
    failing, sending = (
        total(rate(own.NOTIFICATIONS, f'result{test}"sent"', over=_RECENTLY), "instance, receiver")
        for test in ("!=", "=")
    )
    rejected, read = (f"({or_zero(total(rate(s, over=_RECENTLY)))})" for s in (own.REJECTED, own.READ))
    return [
        verdict(
            "Verdict",
            "The worst state of any agent. Unless it is Working, budgets may lack requests or alerts may not "
            "arrive.",
            [
                State("Agent down", "red", UNREACHABLE),
                State("Cannot store", "red", f"{gauge(own.LEDGER_UP)} == 0"),
                State("Cannot notify", "red", f"{failing} > 0 unless {sending} > 0"),
                State("Cannot read a log", "red", f"{gauge(own.SOURCE_UP)} == 0"),
                State("Rejecting lines", "orange", firing('kind="rejected_lines"')),
                State("Telemetry failing", "orange", f"{gauge(telemetry.UP)} == 0"),
                State("Working", "green", f"{rate(own.READ, over=_RECENTLY)} > 0"),
                State("Nothing read", UNKNOWN, AGENTS),
            ],
            absent="No agent",
        ),
        number(
            "Agents", "Those that answer. Expect one for each replica.", "short", Query(f"count({AGENTS})")
        ),
        number(
            "Newest request",
            "How long ago it ended. If the service is busy and this grows, its log is not arriving.",
            "s",
            Query(f"clamp_min(time() - {most(gauge(own.LAST_REQUEST))}, 0)"),
            rising(5 * MINUTE, HOUR),
        ).decimals(0),
        number(
            "Lines rejected",
            "In the last 15 minutes. They are in no budget; `inferslo inspect` on the log says why.",
            "percentunit",
            Query(f"{rejected} / ({rejected} + {read} > 0)"),
            rising(0.001, 0.05),
        ).decimals(2),
        number(
            "Backlog",
            "Log still to be read. While it is large, alerts come late.",
            "bytes",
            Query(total(gauge(own.SOURCE_UNREAD))),
            rising(10 * 2**20, 100 * 2**20),
        ),
        number(
            "Internal errors",
            "Since the agents started. Each is a bug that the agent survived; its log has the traceback.",
            "short",
            Query(or_zero(total(gauge(own.INTERNAL_ERRORS)))),
            rising(1, 100),
        ),
    ]


def _agents_table() -> Line:
    each = "job, instance, slo_service, version"
    known = aggregate("group", AGENTS, each)

    def column(heading: str, expression: str, unit: str) -> Column:
        return Column(heading, f"{known} * on (job, instance) group_left () ({expression})", unit)

    up = f"{known} or on (job, instance) 0 * {aggregate('group', UNREACHABLE, each)}"
    panel = table(
        "Agents and versions",
        "Agents that do not answer come first. A short uptime that never grows is a crash loop.",
        {"instance": "Agent", "job": "Job", "slo_service": "Service", "version": "Version"},
        [
            Column("Answers", up, "bool_yes_no", steps=((None, "red"), (1, "green"))),
            column("Uptime", f"time() - {gauge(own.STARTED)}", "dtdurations"),
            column("Newest request", f"clamp_min(time() - {gauge(own.LAST_REQUEST)}, 0)", "dtdurations"),
            column("Ledger", gauge(own.LEDGER_SIZE), "bytes"),
        ],
        order=("Answers", "ascending"),
        absent="No agent",
    )
    return [panel.height(6)]


def _problem_events(spec: Spec, label: str, *matchers: str, words: str = "") -> Query:
    return Query(or_zero(total(events(spec, *matchers), label), label), f"{words}{{{{{label}}}}}")


def _reading() -> list[Line]:
    return [
        [
            graph(
                "Requests read",
                "It should match the service's own rate. Twice that means that two sources see the same "
                "requests.",
                "reqps",
                Query(total(rate(own.READ), "source"), "{{source}}"),
                style="stacked",
            ),
            graph(
                "Unread log",
                "A climb that goes on means that the agent is short of CPU, or cannot write its ledger.",
                "bytes",
                Query(total(gauge(own.SOURCE_UNREAD), "instance"), "{{instance}}"),
                absent="No data: no log is followed",
            ),
        ],
        [
            graph(
                "Rejected lines",
                "Lines that are in no budget. A sudden start is usually a deploy that changed the log's "
                "format.",
                "short",
                _problem_events(own.REJECTED, "reason"),
                style="events",
            ),
            graph(
                "Requests lost on the way",
                "A gap is log that was deleted before it was read: keep more rotated files. A refused push "
                "is lost unless its sender retries.",
                "short",
                _problem_events(own.SOURCE_GAPS, "source", words="gaps: "),
                _problem_events(own.PUSHES, "result", 'result!~"stored|duplicate"', words="refused pushes: "),
                style="events",
            ),
            graph(
                "Requests counted despite a flaw",
                "missing_measure: a limit was skipped, so its objective looks better than it is. "
                "too_many_combinations: routes are folded into other.",
                "short",
                _problem_events(own.NOTICES, "kind"),
                style="events",
            ),
        ],
    ]


def _sending() -> Line:
    attempts = or_zero(total(events(own.NOTIFICATIONS), "receiver, result"), "result")
    spans = total(rate(traces.TRACE_EXPORTS, 'result!="not_sampled"'), "result")
    return [
        graph(
            "Notifications",
            "Attempts by receiver and result. failed is retried; refused is not, so check that receiver's "
            "key.",
            "short",
            Query(attempts, "{{receiver}} {{result}}"),
            _problem_events(notifiers.DROPPED, "reason", words="dropped: "),
            style="events",
        ),
        graph(
            "Notifications waiting",
            "Any that stay are alerts which nobody has heard of. Check that receiver.",
            "short",
            Query(or_zero(total(gauge(notifiers.QUEUED), "receiver"), "receiver"), "{{receiver}}"),
        ).axis_soft_max(1),
        graph(
            "Traces exported",
            "With queue_full or send_failed, exemplars and trace links go missing. Budgets are not affected.",
            "reqps",
            Query(or_zero(spans, "result"), "{{result}}"),
            style="stacked",
        ).axis_soft_max(1),
    ]


def _self_health() -> list[Line]:
    return [
        [
            graph(
                "Agent CPU",
                "Of one core. It follows the request rate; near 100% the agent falls behind.",
                "percentunit",
                Query(total(rate(own.CPU), "instance"), "{{instance}}"),
            ),
            graph(
                "Agent memory",
                "It should level off. Keep the container's limit above that level.",
                "bytes",
                Query(most(gauge(own.MEMORY), "instance"), "{{instance}}"),
            ),
            graph(
                "Telemetry sources that fail",
                "Agents that cannot read each source. Its panels are blank meanwhile, and its alerts cannot "
                "start.",
                "short",
                Query(total(f"1 - {gauge(telemetry.UP)}", "source"), "{{source}}"),
                absent="No data: telemetry is off",
            ).axis_soft_max(1),
        ]
    ]
