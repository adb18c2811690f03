"""What a degraded mode would save of a spend budget."""

import numpy as np

from inferslo.advice.advice import Estimate
from inferslo.advice.evidence import HARDWARE_COST_KEY, Finding, Observation
from inferslo.advice.remedies.forecast import Step
from inferslo.advice.remedies.rows import share
from inferslo.advice.rows import inside
from inferslo.advice.sample import Sampled
from inferslo.cost.spend.budget import BURN, spell
from inferslo.records import Floats
from inferslo.units import format_share

_OUTPUT_PRICE_FACTOR = 4.0
"""As a multiple of an input token's, where the requests are too alike to show it. Vendors ask 3 to 8."""
_MIN_ROWS = 10


def saved_share(observation: Observation, finding: Finding, step: Step) -> float | None:
    """Return the share of the finding's spending that the step would save, or None if that is unknown."""
    if HARDWARE_COST_KEY in finding.evidence:
        return 0.0
    rows = _spenders(observation, finding)
    if finding.unit == "usd" and len(rows):
        # Hardware costs the same however little it serves.
        rows = rows.where(rows.batch.cost_usd > 0)
        if not len(rows):
            return 0.0
    inputs, outputs = _tokens(rows)
    prices = (1.0, 1.0) if finding.unit == "tokens" else _prices(rows) or (1.0, _OUTPUT_PRICE_FACTOR)
    before = prices[0] * inputs + prices[1] * outputs
    if not before.any():
        return None
    if step.action == "cap_output_tokens":
        after = prices[0] * inputs + prices[1] * np.minimum(outputs, step.parameters["max_output_tokens"])
    elif finding.unit == "tokens":
        return 0.0
    else:
        seen = Sampled.joined([observation.baseline, observation.recent])
        theirs = _prices(seen.where(inside(seen.batch, (("model", step.parameters.get("model") or "*"),))))
        if theirs is None or _prices(rows) is None:
            return None
        after = theirs[0] * inputs + theirs[1] * outputs
    return float((before - after) @ (rows.weight * step.concerns(rows.batch)) / (before @ rows.weight))


def saving(observation: Observation, finding: Finding, step: Step) -> Estimate | None:
    rows = _spenders(observation, finding)
    if not len(rows):
        return None
    concerned, saved = step.concerns(rows.batch), saved_share(observation, finding, step)
    if step.action == "cap_output_tokens":
        affected = share(
            rows.weight, concerned & (rows.batch.output_tokens > step.parameters["max_output_tokens"])
        )
        price = f"shortens {format_share(affected, 0)} of replies"
    else:
        affected = share(rows.weight, concerned)
        price = f"moves {format_share(affected, 0)} of these requests"
    if saved is None:
        return Estimate(summary=f"{price}; the log does not show what that saves", affected_share=affected)
    hourly = finding.evidence.get(f"{finding.unit}_per_hour")
    amount = f", {spell(saved * hourly, finding.unit)} an hour" if hourly and finding.unit else ""
    summary = f"saves about {format_share(saved, 0)}{amount}; {price}"
    return Estimate(summary=summary, affected_share=affected, saved_share=saved)


def _spenders(observation: Observation, finding: Finding) -> Sampled:
    """A runaway's own requests; otherwise calm times' too, as a few minutes of sparse traffic say little."""
    recent = observation.recent
    if finding.alert and finding.alert.trigger != BURN:
        seen = Sampled.joined([observation.baseline, recent])
        return seen.where(inside(seen.batch, finding.scope))
    mine = inside(recent.batch, finding.scope)
    since = mine & (recent.batch.ts >= finding.since)
    return recent.where(since if since.sum() >= _MIN_ROWS else mine)


def _tokens(rows: Sampled) -> tuple[Floats, Floats]:
    return np.nan_to_num(rows.batch.input_tokens), np.nan_to_num(rows.batch.output_tokens)


def _prices(rows: Sampled) -> tuple[float, float] | None:
    """Return the dollars for an input and for an output token that best explain the requests' costs."""
    rows = rows.where((rows.batch.cost_usd > 0) & (rows.batch.input_tokens > 0))
    if len(rows) < _MIN_ROWS:
        return None
    tokens = np.column_stack(_tokens(rows))
    fitted, _, rank, _ = np.linalg.lstsq(tokens, rows.batch.cost_usd, rcond=1e-3)
    if rank == 2 and 0 < fitted[0] <= 1.01 * fitted[1]:
        return float(fitted[0]), float(fitted[1])
    each = float(rows.batch.cost_usd.sum() / (tokens @ (1, _OUTPUT_PRICE_FACTOR)).sum())
    return each, _OUTPUT_PRICE_FACTOR * each
