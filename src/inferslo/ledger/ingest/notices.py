"""What the operator is told about requests that cannot be dated or judged as they are."""

from collections.abc import Iterator

from inferslo.config.limits import Limits
from inferslo.ledger.ingest.delivery import Notice
from inferslo.ledger.recorder import Entry
from inferslo.records import Batch, Mask
from inferslo.units import format_window

_NEEDS = {
    "latency": "latency_ms",
    "ttft": "ttft_ms",
    "queue_wait": "queue_wait_ms",
    "tpot": "latency_ms, ttft_ms and output_tokens",
}


def future_notice(requests: int, limits: Limits) -> Notice:
    return Notice(
        "future_timestamp",
        f"a timestamp is more than {format_window(limits.clock_skew)} ahead of this machine's clock, so the "
        "request counts but its time is not used; check the writer's clock, or set `timezone:`",
        requests,
    )


def lag_notice(requests: int) -> Notice:
    return Notice(
        "lagging_timestamp",
        "lines that are being written now carry times well behind this machine's clock, so they count as "
        "of now; check the writer's clock, or name its zone with --timezone ZONE or `timezone:`",
        requests,
    )


def entry_notices(entry: Entry, limits: Limits) -> Iterator[Notice]:
    for spot, rows in entry.blind_spots.items():
        if spot.hides == "failures" and (requests := int(rows.sum())):
            message = f"availability cannot be measured: {spot.reason}; {spot.fix}"
            yield Notice("no_status", message, requests)
    for name, verdicts in entry.verdicts.items():
        for measure, rows in verdicts.unmeasured.items():
            if requests := int(rows.sum()):
                why = _why_unmeasured(entry.batch, measure, rows)
                yield Notice(
                    "missing_measure", f"objective {name} skipped its {measure} limit {why}", requests
                )
    for limit, requests in entry.folded.items():
        if requests:
            what = "groups in one objective" if limit == "groups" else "route and model combinations"
            message = (
                f"there are over {limits.combinations} {what}, so the least busy count under `other`; "
                "log fewer distinct values, or raise limits.combinations"
            )
            yield Notice(f"too_many_{limit}", message, requests)


def _why_unmeasured(batch: Batch, measure: str, rows: Mask) -> str:
    """A source that knows why it lacks the measure also knows the fix."""
    hiding = {"latency", "ttft", "tokens"} if measure == "tpot" else {measure}
    hiding |= set() if measure == "queue_wait" else {"slow_requests"}
    for spot, blind in batch.blind().items():
        if spot.hides in hiding and (blind & rows).any():
            return f"where it is not known: {spot.reason}; {spot.fix}"
    return (
        f"on requests that lack what it needs; log {_NEEDS[measure]} (and tokens, if the limit grows), "
        "or map your names with --field"
    )
