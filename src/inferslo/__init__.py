"""Exact SLO budgets and burn-rate alerts for AI inference."""

__version__ = "0.1.0"
