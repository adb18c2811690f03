"""Phrases that several findings share."""

import numpy as np

from inferslo.advice.diagnosis.case import Case
from inferslo.advice.diagnosis.demand import LongPrompts
from inferslo.advice.diagnosis.rows import logged, quantile
from inferslo.advice.evidence import Finding
from inferslo.advice.sample import Sampled
from inferslo.units import format_duration, format_share

_MIN_SLOWDOWN = 1.3


def times(factor: float) -> str:
    return f"{factor:.1f} times" if factor < 10 else f"{factor:,.0f} times"


def rate(per_second: float) -> str:
    return f"{per_second:.2g}" if per_second < 10 else f"{per_second:,.0f}"


def percent(share: float) -> str:
    return format_share(share, 0)


def brief(seconds: float) -> str:
    """Word a time that may be next to nothing, as a healthy queue's wait is."""
    return "under 1 ms" if seconds < 0.001 else format_duration(seconds)


def change(seconds: float, usual_seconds: float) -> str:
    return f"{format_duration(seconds)} (usually {brief(usual_seconds)})"


def missing_fields(case: Case, *fields: str) -> str:
    """Ask for those of these request-line fields that the log lacks; "" if it has them all."""
    batch = case.recent.batch
    rows = batch.ok if batch.ok.any() else np.ones(len(batch), dtype=np.bool_)
    missing = [name for name in fields if not logged(getattr(batch, name.replace("_ms", "_seconds"))[rows])]
    listed = " and ".join(filter(None, (", ".join(missing[:-1]), *missing[-1:])))
    return f"Log {listed} to find out why." if missing else ""


def prompts_finding(case: Case, prompts: LongPrompts, usual: Sampled | None) -> Finding:
    """Describe long prompts, and what they do to the short ones."""
    summary = f"{percent(prompts.share)} of prompts have {prompts.from_tokens:,} tokens or more"
    evidence = {"long_prompt_ratio": prompts.share, "long_prompt_median_tokens": prompts.median_tokens}
    if usual is None:
        return case.finding(
            "long_prompts",
            f"{summary}, and they are the slow ones.",
            evidence,
            scope=prompts.sender,
            long_prompt_tokens=prompts.from_tokens,
        )
    summary += f" (usually {percent(prompts.usual_share)})."
    short, usual_short = (
        part.where(part.batch.input_tokens < prompts.from_tokens) for part in (case.current, usual)
    )
    latency, usual_latency = (
        quantile(part.batch.latency_seconds, part.weight) for part in (short, usual_short)
    )
    if latency >= _MIN_SLOWDOWN * usual_latency:
        summary += f" They hold up the short ones, which take {change(latency, usual_latency)}."
    elif latency >= 0 and usual_latency >= 0:
        summary += " Short ones are as fast as usual."
    evidence |= {
        "usual_long_prompt_ratio": prompts.usual_share,
        "short_prompt_latency_seconds": latency,
        "usual_short_prompt_latency_seconds": usual_latency,
    }
    return case.finding(
        "long_prompts", summary, evidence, scope=prompts.sender, long_prompt_tokens=prompts.from_tokens
    )
