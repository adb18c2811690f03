"""The names under which the ledger keeps each kind of sum. They are part of its format."""

from inferslo.records import Labels
from inferslo.slo.objective import Objective

SCOPES = "scopes"
"""Route and model combinations, whose numbers the breakdowns use."""
OUTCOMES = "outcomes"
AMOUNTS = "amounts"
"""Tokens and cost, with how many requests stated them, and requests served degraded."""
LINES = "lines"
BLIND_SPOTS = "blind_spots"
"""Requests by their source and what it could not see."""
TENANTS = "tenants"
HARDWARE = "hardware"
UNPRICED = "unpriced"
"""Providers and models without a price, and why. Like the two above, it only numbers the groups of costs."""

UNPRICED_AMOUNT = "unpriced_requests"
REMOTE_TOKENS = "remote_tokens"
"""The amount of tokens that were not served on the user's own hardware."""

REQUESTS: Labels = (("line", "request"),)
REJECTED: Labels = (("line", "rejected"),)


def verdicts(objective: Objective) -> str:
    return f"verdicts:{objective.definition}"


def blind(objective: Objective) -> str:
    """The requests that it could not judge, by their blind spot and group."""
    return f"blind:{objective.definition}"


def unmeasured(objective: Objective) -> str:
    return f"unmeasured:{objective.definition}"
