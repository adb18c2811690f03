"""Spans that arrive over OTLP, as requests."""
