"""Writes the request line, and applies advice, from inside an application. It loads none of the agent."""

from inferslo.instrument.advice import Advice
from inferslo.instrument.advice_client import AdviceClient
from inferslo.instrument.fallbacks import Fallback
from inferslo.instrument.labels import degraded, labelled
from inferslo.instrument.limits import Limits
from inferslo.instrument.measurement import Measurement, measure
from inferslo.instrument.middleware import Middleware
from inferslo.instrument.outbox import dropped_lines, flush
from inferslo.instrument.transport import Transport, instrument_client

__all__ = [
    "Advice",
    "AdviceClient",
    "Fallback",
    "Limits",
    "Measurement",
    "Middleware",
    "Transport",
    "degraded",
    "dropped_lines",
    "flush",
    "instrument_client",
    "labelled",
    "measure",
]
