"""Spans for the requests that are worth a look, sent over OTLP."""
