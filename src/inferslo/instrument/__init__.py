"""Writes the request line from inside an application. It loads none of the agent."""

from inferslo.instrument.labels import labelled
from inferslo.instrument.measurement import Measurement, measure
from inferslo.instrument.middleware import Middleware
from inferslo.instrument.outbox import dropped_lines, flush
from inferslo.instrument.transport import Transport, instrument_client

__all__ = [
    "Measurement",
    "Middleware",
    "Transport",
    "dropped_lines",
    "flush",
    "instrument_client",
    "labelled",
    "measure",
]
