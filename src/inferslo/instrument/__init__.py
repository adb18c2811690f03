"""Writes the request line, and applies advice, from inside an application. It loads none of the agent."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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

# Loaded on first use, because the agent imports this package's rules and needs none of these.
_MODULES = {
    "advice": ("Advice",),
    "advice_client": ("AdviceClient",),
    "fallbacks": ("Fallback",),
    "labels": ("degraded", "labelled"),
    "limits": ("Limits",),
    "measurement": ("Measurement", "measure"),
    "middleware": ("Middleware",),
    "outbox": ("dropped_lines", "flush"),
    "transport": ("Transport", "instrument_client"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                import_module(f"{__name__}.versions").warn_if_shadowed()
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
