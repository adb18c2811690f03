"""Attempts by provider, model and deployment: the failures that retries and fallbacks hid from callers."""

from inferslo.ledger.attempts import attempts_over
from inferslo.ledger.store import Ledger
from inferslo.records import Outcome
from inferslo.reports.model import Deployment
from inferslo.slo.objective import FAILURES
from inferslo.slo.windows import Span


def deployments_of(ledger: Ledger, span: Span) -> list[Deployment]:
    found = [
        Deployment(
            **{label: value or None for label, value in target},
            attempts=sum(counts.values()),
            failed=sum(counts.get(outcome.word, 0) for outcome in FAILURES),
            outcomes={outcome.word: counts.get(outcome.word, 0) for outcome in Outcome},
        )
        for target, counts in sorted(attempts_over(ledger, span).items())
    ]
    return sorted(found, key=lambda one: (-one.failed, -one.attempts))
